"""With the mount up, a descriptor that is sent over a socket moves to the mount."""

import sys

from harness import PoolTest

# The receiver starts before the file is opened, so it can have it only from the socket.
SENDER = """if 1:
    import os, socket, subprocess, sys
    near, far = socket.socketpair()
    receive = '''if 1:
        import os, socket
        file = socket.recv_fds(socket.socket(fileno=0), 1, 1)[1][0]
        os.write(file, b"receiver ")'''
    receiver = subprocess.Popen([*sys.argv[1:], sys.executable, "-c", receive], stdin=far)
    file = os.open("m/f", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.write(file, b"first ")
    socket.send_fds(near, [b"x"], [file])
    assert receiver.wait() == 0
    os.write(file, b"last")
"""

THEN_BY_AIO = """
    import ctypes, struct
    call, word = ctypes.CDLL(None).syscall, ctypes.c_long
    context, data, event = word(), ctypes.create_string_buffer(b"FIRST"), (word * 4)()
    block = struct.pack("QQHhIQQ24x", 0, 0, 1, 0, file, ctypes.addressof(data), 5)
    block = ctypes.create_string_buffer(block)
    assert call(206, 1, ctypes.byref(context)) == 0
    assert call(209, context, word(1), (word * 1)(ctypes.addressof(block))) == 1
    assert call(208, context, word(1), word(1), event, None) == 1
    assert (event[1], event[2]) == (ctypes.addressof(block), 5)
"""


class PassingTest(PoolTest):
    def written_by(self, *program):
        self.finish(self.preloaded(sys.executable, "-c", *program))
        return self.script("cat m/f")

    def test_any_receiver_shares_the_offset(self):
        self.mount()
        for way in [["env"], ["env", "ARCKFS_POOL="]]:
            self.assertEqual(self.written_by(SENDER, *way), "first receiver last")

    def test_io_submit_follows_a_file_that_has_moved(self):
        self.mount()
        self.assertEqual(self.written_by(SENDER + THEN_BY_AIO), "FIRST receiver last")
