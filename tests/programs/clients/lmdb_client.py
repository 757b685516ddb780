"""`lmdb_client.py PATH [writemap]`: keeps a database open, and answers each line of its input.

`add N` commits N more records; `check` reads them all. Both answer with how many there are."""

import random
import sys

import lmdb


def record(number):
    """Some are large enough for pages of their own."""
    choices = random.Random(number)
    return b"%08d" % number, choices.randbytes(choices.choice([10, 300, 9000]))


database = lmdb.open(sys.argv[1], map_size=1 << 30, writemap="writemap" in sys.argv[2:])
for line in sys.stdin:
    action, *arguments = line.split()
    with database.begin(write=action == "add") as transaction:
        count = transaction.stat()["entries"]
        if action == "add":
            for _ in range(int(arguments[0])):
                transaction.put(*record(count))
                count += 1
        else:
            assert list(transaction.cursor()) == [record(number) for number in range(count)]
    print(count, flush=True)
