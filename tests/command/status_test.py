"""`arckfs status` in its three forms. tests/library/admin/ has it meet holders that are stuck."""

import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from harness import BUILD, MIB, CommandTest

PYTHON = "/usr/bin/python3"  # Debian's, which has Debian's modules
PARSE = """
import json, sys
from prometheus_client.parser import text_string_to_metric_families as parse
print(json.dumps([[f.type, *sample[:3]] for f in parse(sys.stdin.read()) for sample in f.samples]))
"""


class Status(CommandTest):
    def vandalise(self, directory):
        vandal = [BUILD / "bin/arckfs-vandal", self.scratch / "pool", directory]
        subprocess.run(vandal, check=True, env=self.environment, stdout=subprocess.DEVNULL)

    def kill_verifier(self, status):
        ending = os.pidfd_open(status["daemon_pid"])
        self.addCleanup(os.close, ending)
        signal.pidfd_send_signal(ending, signal.SIGKILL)
        select.select([ending], [], [])

    def test_each_device_has_its_space(self):
        self.arckfs("mkfs", "pool", "--size", "32M", "--add", "second")
        self.arckfs("grow", "pool", "--size", "48M")
        before = self.status("pool")
        self.arckfs("run", "--pool", "pool", "--", "sh", "-c", "head -c 60M /dev/zero >/arckfs/f")
        self.arckfs("stop", "pool")
        for status in [self.status("pool", "--no-start"), self.status("pool")]:
            devices = status["devices"]
            self.assertEqual([Path(each["path"]).name for each in devices], ["pool", "second"])
            for key in ["bytes_total", "bytes_free"]:
                self.assertEqual(sum(each[key] for each in devices), status[key])
            for old, new in zip(before["devices"], devices, strict=True):
                self.assertLess(new["bytes_free"], old["bytes_free"] - 10 * MIB)
        self.assertRegex(self.arckfs("status", "pool"), r"NODE  DEVICE\n.*MiB .* pool\n.*/second\n")

    def test_recent_rollbacks_have_their_rule_and_path(self):
        names = [f"{number}\n" for number in range(18)]
        paths = [f"/arckfs/{name}/x" for name in names]
        self.arckfs("run", "--pool", self.make_pool(), "--", "mkdir", "-p", *paths)
        for name in names:
            self.vandalise(name)
        self.arckfs("run", "--pool", "pool", "--", "rm", "-r", "/arckfs/16\n")
        self.arckfs("stop", "pool")
        expected = [None if number == 16 else rf"/{number}\n" for number in range(17, 1, -1)]
        for status in [self.status("pool", "--no-start"), self.status("pool")]:
            rollbacks = status["recent_rollbacks"]
            self.assertEqual([each["path"] for each in rollbacks], expected)
            self.assertLess(abs(rollbacks[0]["time"] - time.time()), 600)
            self.assertLessEqual(status["last_rollback"].items(), rollbacks[0].items())
        self.assertRegex(self.arckfs("status", "pool"), r"I1: invalid name  /17\\n\n")

    def test_a_stopped_pool_is_read_and_left_as_it_is(self):
        holder = self.hold(self.make_pool())
        self.kill_verifier(self.status("pool"))
        self.assertEqual(self.status("pool", "--no-start")["clients"], 1)
        holder.kill()
        holder.wait()
        image = (self.scratch / "pool").read_bytes()
        status = self.status("pool", "--no-start")
        self.assertEqual((status["running"], status["unsettled_files"]), (False, 1))
        self.assertIn("will settle 1 file", self.arckfs("status", "pool", "--no-start"))
        self.assertIn(
            'arckfs_running{pool="pool"} 0\n', self.arckfs("status", "pool", "--prometheus")
        )
        self.assertTrue((self.scratch / "pool").read_bytes() == image)

    def test_a_verifier_that_does_not_answer_is_not_waited_for(self):
        self.hold(self.make_pool())
        healthy = self.status("pool")
        self.assertEqual((healthy["verifier"], healthy["evictions"]), ("up", 0))
        verifier = healthy["daemon_pid"]
        os.kill(verifier, signal.SIGSTOP)
        self.addCleanup(os.kill, verifier, signal.SIGCONT)
        hasty = ("status", "pool", "--timeout", "0.2")
        text, errors = self.finish(self.start(*hasty), 1)
        self.assertIn("The verifier is unresponsive", text)
        self.assertRegex(errors, r"\Aarckfs: pool: no answer in 0.2 s.*\n\Z")
        status = json.loads(self.finish(self.start(*hasty, "--json"), 1)[0])
        self.assertEqual(status.keys(), healthy.keys())
        self.assertEqual((status["verifier"], status["clients"]), ("unresponsive", None))
        metrics = self.arckfs(*hasty, "--prometheus")
        self.assertIn('arckfs_verifier_up{pool="pool"} 0\n', metrics)
        self.assertNotIn("arckfs_clients", metrics)

    def test_the_metrics_of_a_node_that_is_missing_say_that_the_verifier_is_down(self):
        node = "/dev/arckfs-dax999.0"
        metrics = self.arckfs("status", node, "--prometheus")
        self.assertIn(f'arckfs_verifier_up{{pool="{node}"}} 0\n', metrics)
        self.assertIn(f'arckfs_running{{pool="{node}"}} 0\n', metrics)

    def test_prometheus_parses_the_metrics(self):
        if self.spawn(PYTHON, "-c", "import prometheus_client").wait() != 0:
            self.skipTest("this needs python3-prometheus-client")
        name = self.make_pool('a"b\\\n')
        self.hold(name)
        text = self.arckfs("status", name, "--prometheus")
        status = self.status(name)
        values = {}
        parsed, _ = self.spawn(PYTHON, "-c", PARSE).communicate(text)
        for kind, metric, labels, value in json.loads(parsed):
            self.assertEqual(labels.pop("pool"), status["pool"])
            self.assertEqual(kind, "counter" if metric.endswith("_total") else "gauge")
            values[(metric.removeprefix("arckfs_"), *labels.values())] = value
        expected = {
            ("pool_info", "hosted", "volatile", "false"): 1,
            ("running",): 1,
            ("verifier_up",): 1,
            ("evictions_total",): 0,
            ("clients",): 1,
            ("leases", "write"): 1,
            ("waiting_clients", "lease"): 0,
            ("free_bytes",): status["bytes_free"],
            ("device_size_bytes", "1", ""): status["bytes_total"],
            ("verifications_total",): status["verifications"],
        }
        self.assertEqual({key: values.get(key) for key in expected}, expected)
        self.refused(2, "excludes", "status", name, "--json", "--prometheus")

    def test_a_pool_that_is_served_in_another_dev_shm_is_refused(self):
        self.limit_room("1m")  # which skips, if mounting is not permitted
        self.command = self.command[-1:]
        home = Path(tempfile.mkdtemp(prefix="arckfs-test-"))
        self.addCleanup(shutil.rmtree, home)
        pool = home / "pool"
        self.arckfs("mkfs", pool, "--size", "16M", "--persistence", "volatile")
        self.addCleanup(self.arckfs, "stop", pool)
        self.kill_verifier(self.status(pool))  # which leaves its control file here
        inside = f'exec 3>/arckfs/held; "$0" status --json {pool} | tr -d "\\n"; echo; read -r _; :'
        script = 'mount -t tmpfs tmpfs /dev/shm && exec "$0" run --pool "$1" -- sh -c "$2" "$0"'
        holder = self.spawn("unshare", "--mount", "sh", "-c", script, *self.command, pool, inside)
        status = json.loads(holder.stdout.readline())
        self.refused(1, "must share /dev/shm", "status", pool)
        self.kill_verifier(status)
        self.refused(1, "in another /dev/shm", "status", pool)
        holder.kill()
        holder.wait()
        self.assertEqual(self.arckfs("run", "--pool", pool, "--", "ls", "/arckfs"), "held\n")
