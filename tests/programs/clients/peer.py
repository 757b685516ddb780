"""`peer.py PATH` or `peer.py PATH LIBRARY POOL`: opens a file, by libc or by libarckfs.

Each line of its input is a call of a function below. It answers with the result, or an errno."""

import ctypes
import errno
import mmap
import os
import sys


class ByLibc:
    def __init__(self, path):
        self.file = os.open(path, os.O_RDWR)

    def map(self):
        self.mapping = mmap.mmap(self.file, 0)

    def load(self, offset):
        return self.mapping[offset]

    def store(self, offset, byte):
        self.mapping[offset] = byte

    def pread(self, offset):
        return os.pread(self.file, 1, offset)[0]

    def pwrite(self, offset, byte):
        assert os.pwrite(self.file, bytes([byte]), offset) == 1


class ByLibrary:
    def __init__(self, path, library, pool):
        self.library = ctypes.CDLL(library)
        attached, root, self.file = (ctypes.c_void_p() for _ in range(3))
        assert self.library.arckfs_attach(os.fsencode(pool), None, ctypes.byref(attached)) == 0
        assert self.library.arckfs_root(attached, ctypes.byref(root)) == 0
        opened = ctypes.byref(self.file)
        assert self.library.arckfs_open(root, os.fsencode(path), os.O_RDWR, 0, opened) == 0

    def transfer(self, call, offset, byte):
        buffer = ctypes.c_ubyte(byte)
        assert call(self.file, ctypes.byref(buffer), ctypes.c_size_t(1), ctypes.c_long(offset)) == 1
        return buffer.value

    def pread(self, offset):
        return self.transfer(self.library.arckfs_pread, offset, 0)

    def pwrite(self, offset, byte):
        self.transfer(self.library.arckfs_pwrite, offset, byte)


peer = (ByLibc if len(sys.argv) == 2 else ByLibrary)(*sys.argv[1:])
for line in sys.stdin:
    name, *arguments = line.split()
    try:
        result = getattr(peer, name)(*map(int, arguments))
    except OSError as error:
        result = errno.errorcode[error.errno]
    print("ok" if result is None else result, flush=True)
