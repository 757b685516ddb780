"""Many processes share a pool; and on a full one, the call that would exceed the limit fails."""

import re

from harness import CommandTest, needs_root

PYTHON = "/usr/bin/python3"

# Each child appends a line to a log that it has inherited, and stays until its parent's input ends.
START = """
import errno, os, sys
log = os.open("/arckfs/log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
os.set_inheritable(log, True)
STAY = ["sh", "-c", f"echo x >&{log}; read -r _"]

def fork():
    if os.fork() == 0:
        os.write(log, b"x\\n")
        os.read(0, 1)
        os._exit(0)

def spawn():
    os.posix_spawn("/bin/sh", STAY, os.environ)

def fill(start, most=1 << 20):
    count = 0
    try:
        while count < most:
            start()
            count += 1
    except OSError as error:
        assert error.errno == errno.EAGAIN, error
    return count

def await_lines(count):
    while os.fstat(log).st_size < 2 * count:
        assert os.waitpid(-1, os.WNOHANG)[0] == 0
        os.sched_yield()
"""
LIMIT = r"the pool has its limit of (\d+) clients, since .* ulimit -f"


class Capacity(CommandTest):
    def setUp(self):
        super().setUp()
        self.pool = self.make_pool()

    def run_python(self, script, limited=True):
        """A limit on the size of the verifier's shared memory makes a pool that is soon full."""
        command = [*self.command, "run", "--pool", self.pool, "--", PYTHON, "-Ic", START + script]
        limit = "ulimit -f 131072 && " if limited else ""
        return self.spawn("bash", "-c", limit + 'exec "$@"', "bash", *command)

    def fill_pool(self):
        process = self.run_python("print(fill(fork), flush=True); os.read(0, 1)")
        return process, int(process.stdout.readline()) + 1

    def test_up_to_1500_processes_append_to_one_log(self):
        script = """
count = fill(fork, 1500)
await_lines(count)
print(count, flush=True)
os.read(0, 1)"""
        process = self.run_python(script, limited=False)
        count = int(process.stdout.readline())
        self.assertEqual(self.status(self.pool)["clients"], count + 1)
        errors = self.finish(process)[1]
        self.assertGreater(count, 700)
        self.assertRegex(errors, r"\A\Z" if count == 1500 else r"limit of \d+ clients\n\Z")

    def test_fork_and_spawn_fail_at_the_limit_and_every_child_is_served(self):
        for net in "1", "loader":
            for start in "fork", "spawn":
                with self.subTest(net=net, start=start):
                    self.environment["ARCKFS_NET"] = net
                    script = f"""
os.ftruncate(log, 0)
count = fill({start})
await_lines(count)
while more := fill({start}):  # a child counts twice for a moment
    count += more
    await_lines(count)
print(count, flush=True)
os.read(0, 1)"""
                    process = self.run_python(script)
                    count = process.stdout.readline()
                    _, errors = self.finish(process)
                    line = f"arckfs: /arckfs: cannot start another process: {LIMIT}.*\n"
                    self.assertTrue(refusal := re.fullmatch(line, errors), errors)
                    self.assertEqual(int(count) + 1, int(refusal[1]))
                    self.wait_until(lambda: self.status(self.pool)["clients"] == 0)

    def test_parents_that_race_for_the_last_places_make_no_child_that_is_lost(self):
        script = """
counts, counted = os.pipe()
gate, opener = os.pipe()
for _ in range(8):
    if os.fork() == 0:
        os.read(gate, 1)
        os.write(counted, bytes([fill(fork)]))
        os.read(0, 1)
        os._exit(0)
os.write(opener, bytes(8))
await_lines(sum(os.read(counts, 1)[0] for _ in range(8)))
print(flush=True)"""
        process = self.run_python(script)
        self.assertEqual(process.stdout.readline(), "\n")
        for line in self.finish(process)[1].splitlines():
            self.assertRegex(line, f"cannot start another process: {LIMIT}")

    def test_a_death_makes_room_at_once(self):
        script = """
victim = os.fork() or os.read(0, 1) or os._exit(0)
fill(fork)
for _ in range(20):
    os.kill(victim, 9)
    os.waitpid(victim, 0)
    victim = os.fork() or os.read(0, 1) or os._exit(0)
print(flush=True)"""
        process = self.run_python(script)
        self.assertEqual(process.stdout.readline(), "\n")
        self.finish(process)

    def test_a_process_can_exec_on_a_full_pool(self):
        script = """
fill(fork)
os.execv("/bin/sh", ["sh", "-c", f"echo kept >&{log} && exec grep -c kept /arckfs/log"])"""
        process = self.run_python(script)
        self.assertEqual(process.stdout.readline(), "1\n")
        self.finish(process)

    def test_a_program_that_first_uses_a_full_pool_is_told_so(self):
        script = """
import errno, os, sys
results, result = os.pipe()
error = 0
while error == 0:
    if os.fork() == 0:
        try:
            os.stat("/arckfs")
        except OSError as failure:
            error = failure.errno
        os.write(result, bytes([error]))
        os.read(0, 1)
        os._exit(0)
    error = os.read(results, 1)[0]
print(errno.errorcode[error], flush=True)"""
        command = [*self.command, "run", "--pool", self.pool, "--", PYTHON, "-Ic", script]
        process = self.spawn("bash", "-c", 'ulimit -f 131072 && exec "$@"', "bash", *command)
        self.assertEqual(process.stdout.readline(), "EUSERS\n")
        self.assertRegex(self.finish(process)[1], rf"\Aarckfs: /arckfs: .*{LIMIT}.*\n\Z")

    def inspect_full_pool(self):
        process, clients = self.fill_pool()
        self.wait_until(lambda: self.status(self.pool)["clients"] == clients)
        self.refused(125, LIMIT, "run", "--pool", self.pool, "--", "true")
        self.finish(self.start("top", self.pool, "--once", "--interval", "0.1"))
        self.refused(1, r"in use by process .* and \d+ more", "stop", self.pool)
        self.finish(process)

    def test_a_full_pool_can_be_inspected(self):
        self.inspect_full_pool()

    @needs_root
    def test_an_ordinary_user_can_inspect_a_full_pool(self):
        self.become_ordinary_user()
        self.pool = self.make_pool("own")
        self.inspect_full_pool()
