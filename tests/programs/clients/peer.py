"""`peer.py PATH r|r+` or `peer.py PATH LIBRARY POOL`: opens a file, by libc or by libarckfs.

Each line of its input is a call of a function below. It answers with the result, or an errno."""

import ctypes
import errno
import mmap
import os
import sys

HALF = 2048  # of a page
CELL = 8


class Peer:
    def load(self, offset):
        return self.mapping[offset]

    def store(self, offset, byte):
        self.mapping[offset] = byte


class ByLibc(Peer):
    def __init__(self, path, mode):
        self.file = os.open(path, os.O_RDWR if mode == "r+" else os.O_RDONLY)
        self.access = mmap.ACCESS_WRITE if mode == "r+" else mmap.ACCESS_READ

    def map(self):
        self.mapping = mmap.mmap(self.file, 0, access=self.access)

    def pread(self, offset):
        return os.pread(self.file, 1, offset)[0]

    def pwrite(self, offset, byte):
        assert os.pwrite(self.file, bytes([byte]), offset) == 1

    def count_by_pwrite(self, rounds):
        """Counts in each cell of the first half of the page."""
        for count in range(1, rounds + 1):
            for offset in range(0, HALF, CELL):
                assert os.pwrite(self.file, count.to_bytes(CELL, "little"), offset) == CELL
            assert os.pread(self.file, HALF, 0) == count.to_bytes(CELL, "little") * (HALF // CELL)

    def count_by_stores(self, rounds):
        """Counts in each cell of the second half until the first is done, and says how far."""
        cells = memoryview(self.mapping).cast("Q")
        count = 0
        while cells[HALF // CELL - 1] != rounds:
            for cell in range(HALF // CELL, 2 * HALF // CELL):
                assert cells[cell] == count, (cell, cells[cell], count)
                cells[cell] = count + 1
            count += 1
        return count


class ByLibrary(Peer):
    def __init__(self, path, library, pool):
        self.library = ctypes.CDLL(library)
        attached, root, self.file = (ctypes.c_void_p() for _ in range(3))
        assert self.library.arckfs_attach(os.fsencode(pool), None, ctypes.byref(attached)) == 0
        assert self.library.arckfs_root(attached, ctypes.byref(root)) == 0
        opened = ctypes.byref(self.file)
        assert self.library.arckfs_open(root, os.fsencode(path), os.O_RDWR, 0, opened) == 0

    def map(self):
        start, page = ctypes.c_void_p(), ctypes.c_size_t(2 * HALF)
        how = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, ctypes.c_long(0)
        assert self.library.arckfs_mmap(self.file, None, page, *how, ctypes.byref(start)) == 0
        self.mapping = ctypes.cast(start, ctypes.POINTER(ctypes.c_ubyte))

    def transfer(self, call, offset, byte):
        buffer = ctypes.c_ubyte(byte)
        assert call(self.file, ctypes.byref(buffer), ctypes.c_size_t(1), ctypes.c_long(offset)) == 1
        return buffer.value

    def pread(self, offset):
        return self.transfer(self.library.arckfs_pread, offset, 0)

    def pwrite(self, offset, byte):
        self.transfer(self.library.arckfs_pwrite, offset, byte)


peer = (ByLibc if len(sys.argv) == 3 else ByLibrary)(*sys.argv[1:])
for line in sys.stdin:
    name, *arguments = line.split()
    try:
        result = getattr(peer, name)(*map(int, arguments))
    except OSError as error:
        result = errno.errorcode[error.errno]
    print("ok" if result is None else result, flush=True)
