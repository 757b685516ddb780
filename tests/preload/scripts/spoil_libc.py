"""Puts in a new folder a copy of libc that works, but that the preload cannot rewrite."""

import re
import struct
import sys
from pathlib import Path

PT_GNU_EH_FRAME = 0x6474E550
BUILD_ID_NOTE = b"\3\0\0\0GNU\0"

loaded = re.search(r"/\S+/libc\.so\.6", Path("/proc/self/maps").read_text())
assert loaded
libc = bytearray(Path(loaded[0]).read_bytes())
(first,) = struct.unpack_from("Q", libc, 32)
size, count = struct.unpack_from("HH", libc, 54)
for segment in range(first, first + size * count, size):
    kind, _, offset = struct.unpack_from("IIQ", libc, segment)
    if kind == PT_GNU_EH_FRAME:
        libc[offset] += 1  # the version of the unwind index
libc[libc.index(BUILD_ID_NOTE) + len(BUILD_ID_NOTE)] ^= 1
Path(sys.argv[1]).mkdir()
Path(sys.argv[1], "libc.so.6").write_bytes(libc)
