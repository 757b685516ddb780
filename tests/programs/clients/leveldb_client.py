"""`leveldb_client.py PATH SEED CHANGES write|check`: makes seeded changes, or checks for them.

The writer says when it has finished, and then waits to be killed."""

import random
import sys

import plyvel

path, seed, count, action = sys.argv[1:]
choices = random.Random(int(seed))
# A small buffer, so that there are many tables, and compactions.
database = plyvel.DB(
    path, create_if_missing=action == "write", paranoid_checks=True, write_buffer_size=1 << 16
)
expected = {}
for number in range(int(count)):
    key = b"%d" % choices.randrange(int(count) // 2)
    value = choices.randbytes(choices.randrange(600))
    if number % 7 == 0:
        expected.pop(key, None)
    else:
        expected[key] = value
    if action == "write":
        if key in expected:
            database.put(key, value, sync=number % 100 == 0)
        else:
            database.delete(key)

assert dict(database.iterator(verify_checksums=True)) == expected
if action == "check":
    database.compact_range()
    assert dict(database.iterator(verify_checksums=True)) == expected
print("ok", flush=True)
sys.stdin.read()
