"""Whole toolchains, for an ordinary user with no mount. The sources, the caches, HOME, TMPDIR and
all that is built and run are in the pool."""

import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from harness import LONG
from program import FETCHED, HERE, PYTHON, ProgramTest, scaled

# Starts in the folder that is its first argument. `quietly` shows a command's output if it fails.
PROLOGUE = """
cd "$1"
mkdir home tmp
export HOME=$PWD/home TMPDIR=$PWD/tmp
cp -r "$INPUTS/project" .
cd project
quietly() { "$@" >"$HOME/log" 2>&1 || { cat "$HOME/log" >&2; return 1; }; }
"""


class Builds(ProgramTest):
    mkfs_options = ["--size", scaled("640M", "2G"), "--mode", "666"]

    def setUp(self):
        super().setUp()
        # The build tree and the tools may be in a private home, and /dev/shm may forbid execution.
        self.inputs = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="arckfs-test-")))
        self.inputs.chmod(0o755)
        self.environment["INPUTS"] = str(self.inputs)
        self.environment["PATH"] = f"{self.inputs}/bin:/usr/bin:/bin"
        (self.inputs / "bin").mkdir()
        if os.geteuid() == 0:
            self.output("chmod", "777", "m")
            self.arckfs("stop", "pool")
            self.become_ordinary_user()

    def tearDown(self):
        self.assertFalse(self.m.exists(), "something has been written to the host")
        super().tearDown()

    def offer(self, path, name):
        """Lets the job's user read a file or a folder, as $INPUTS/name."""
        copy = ["cp", "-R", "--preserve=mode,timestamps", "-T", path, self.inputs / name]
        if subprocess.run([*copy, "--link", "-P"], capture_output=True).returncode != 0:
            subprocess.run([*copy, "--remove-destination"], check=True)

    def offer_fetched(self, name):
        if not (FETCHED / f"{name}.done").exists():
            failure = FETCHED / f"{name}.failed"
            reason = failure.read_text()[-300:] if failure.exists() else "scripts/test.sh does that"
            self.skipTest(f"the {name} have not been fetched: {reason}")
        self.offer(FETCHED / name, name)

    def offer_toolchain(self, *ask_for_root):
        """For a tool that is on the caller's own PATH, and can say where its files are."""
        if not shutil.which(ask_for_root[0]):
            self.skipTest(f"{ask_for_root[0]} is not installed")
        root = Path(subprocess.check_output(ask_for_root, text=True).strip())
        if not all(folder.stat().st_mode & 0o001 for folder in [root, *root.parents]):
            self.offer(root, "toolchain")
            root = self.inputs / "toolchain"
        self.environment["PATH"] = f"{root}/bin:{self.environment['PATH']}"

    def job(self, project, script, *, is_cheap=True):
        """Returns the lines that a script prints in the pool, in a copy of one of builds/. If it is
        cheap, it must print the same on the host's own file system."""
        self.offer(HERE / "builds" / project, "project")
        shell = ["bash", "-eo", "pipefail", "-c", PROLOGUE + script, "bash"]
        expected = None
        if is_cheap or LONG:
            can_execute = not os.statvfs(self.scratch).f_flag & os.ST_NOEXEC
            with tempfile.TemporaryDirectory(dir=self.scratch if can_execute else None) as plain:
                os.chmod(plain, 0o777)
                expected = self.finish(self.spawn(*shell, plain))[0]
        printed = self.output(*shell, self.m)
        if expected is not None:
            self.assertEqual(printed, expected)
        return printed.splitlines()

    def test_autoconf_configures_builds_checks_and_installs(self):
        for program in ["autoconf", "automake", "make", "cc"]:
            self.need(program)
        printed = self.job(
            "autoconf",
            f"""quietly autoreconf --install
            quietly ./configure --prefix="$HOME"
            quietly make -j2 {scaled("check", "distcheck")} install
            grep '^#define' config.h
            "$HOME/bin/greet" """,
        )
        self.assertIn("#define HAVE_MMAP 1", printed)
        self.assertIn("#define HAVE_WORKING_FORK 1", printed)
        self.assertEqual(printed[-1], "greet 1.0, where a long has 8 bytes")

    def test_cmake_builds_tests_and_installs_a_program_with_its_library(self):
        for program in ["cmake", "ninja", "cc"]:
            self.need(program)
        printed = self.job(
            "cmake",
            """quietly cmake -G Ninja -B build -DCMAKE_INSTALL_PREFIX="$HOME"
            quietly ninja -C build install
            ctest --test-dir build | grep 'tests passed'
            ninja -C build | tail -1
            rm -r build
            "$HOME/bin/ask" """,
        )
        passed = "100% tests passed, 0 tests failed out of 1"
        self.assertEqual(printed, [passed, "ninja: no work to do.", "42"])

    def test_cargo_runs_a_build_script_and_crates_that_make_their_own_calls(self):
        self.offer_toolchain("rustc", "--print", "sysroot")
        self.need("cargo")
        self.offer_fetched("crates")
        printed = self.job(
            "cargo",
            """cp -r "$INPUTS"/crates/{vendor,Cargo.lock} .
            mkdir .cargo
            cat >.cargo/config.toml <<<'
                source.crates-io.replace-with = "vendor"
                source.vendor.directory = "vendor"'
            cargo test --quiet --offline | grep -o '^test result: .* failed'
            cargo build --quiet --offline
            for _ in 1 2 3 4; do target/debug/counter & done
            wait
            cat count""",
            is_cheap=False,
        )
        self.assertEqual(printed, ["test result: ok. 2 passed; 0 failed", "400"])

    def test_go_tests_and_builds(self):
        self.offer_toolchain("go", "env", "GOROOT")
        self.environment |= {"GOPROXY": "off", "GOTOOLCHAIN": "local", "GOFLAGS": "-buildvcs=false"}
        self.environment["CGO_ENABLED"] = scaled("0", "1")
        printed = self.job(
            "go",
            f"""go test -v {scaled("-vet=off", "-race")} | grep -o '^--- [A-Z]*: [A-Za-z]*'
            go build
            ./notes saved text
            cat saved""",
            is_cheap=False,
        )
        tests = ["TestGoroutinesSaveAtOnce", "TestAChildReadsWhatWasSaved"]
        self.assertEqual(printed, [*(f"--- PASS: {test}" for test in tests), "text"])

    def test_npm_installs_esbuild_and_jest_and_runs_them(self):
        self.offer_toolchain("node", "--print", "path.resolve(process.execPath, '../..')")
        self.need("npm")
        self.offer_fetched("npm-packages")
        self.environment |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
        printed = self.job(
            "npm",
            """cp "$INPUTS/npm-packages/package-lock.json" .
            cp -r "$INPUTS/npm-packages/cache" "$HOME/.npm"
            quietly npm ci --no-audit
            quietly npm run build
            quietly npm test
            grep '^Tests:' "$HOME/log" """,
            is_cheap=False,
        )
        self.assertEqual(printed, ["Tests:       1 passed, 1 total"])

    def run_pytest(self, install):
        self.need_module("ensurepip")
        self.offer_fetched("wheels")
        printed = self.job(
            "python",
            f"""cp -r "$INPUTS/wheels" .
            {install} --quiet --no-index --find-links wheels numpy pytest
            quietly env/bin/pytest
            grep -o '[0-9]* passed' "$HOME/log" """,
            is_cheap=False,
        )
        self.assertEqual(printed, ["2 passed"])

    def test_pip_installs_numpy_and_pytest_in_a_venv(self):
        compiling = scaled("--no-compile", "--compile")
        self.run_pytest(f"{PYTHON} -m venv env\nenv/bin/pip install {compiling}")

    def test_uv_installs_numpy_and_pytest_in_a_venv(self):
        self.run_pytest(f"""{PYTHON} -m zipfile --extract wheels/uv-*.whl unpacked
            install unpacked/uv-*.data/scripts/uv .
            ./uv venv --quiet --offline --python {PYTHON} env
            ./uv pip install --offline --python env""")

    def test_static_busybox_runs_from_the_pool_and_works_in_it(self):
        if b"/ld-linux" in self.need("busybox").read_bytes():
            self.skipTest("needs busybox-static")
        printed = self.job(
            "musl",
            """mkdir bin
            cp "$(command -v busybox)" bin/
            bin/busybox --install -s bin
            PATH=$PWD/bin exec sh -ec '
                mkdir -p a/b; seq 1000 >a/b/numbers; ln -s b/numbers a/link
                sed -i s/1000/last/ a/b/numbers
                tar czf a.tgz a; rm -r a; tar xzf a.tgz
                find a | sort; tail -n 1 a/link
                (echo >>bin/busybox) 2>&1 | grep -o "Text file busy"'""",
        )
        self.assertEqual(printed, ["a", "a/b", "a/b/numbers", "a/link", "last", "Text file busy"])

    def test_a_musl_program_is_built_run_and_replaced(self):
        self.need("musl-gcc")
        printed = self.job(
            "musl",
            f"""for linking in -static -pie; do
                musl-gcc $linking -o built notes.c
                for _ in $(seq {scaled(10, 1000)}); do cp built notes; ./notes $linking; done | uniq
            done""",
        )
        self.assertEqual(printed, ["-static", "-pie"])

    def test_etcd_keeps_what_it_has_acknowledged_when_it_is_killed(self):
        self.environment["PATH"] += f":{FETCHED}/usr/bin"
        self.offer(self.need("etcd"), "bin/etcd")
        self.output("cp", self.inputs / "bin/etcd", "m/")
        with socket.create_server(("127.0.0.1", 0)) as one:
            with socket.create_server(("127.0.0.1", 0)) as two:
                client, peer = (f"http://127.0.0.1:{each.getsockname()[1]}" for each in [one, two])
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def ask(what, **fields):
            body = {name: base64.b64encode(text.encode()).decode() for name, text in fields.items()}
            with direct.open(f"{client}/v3/kv/{what}", json.dumps(body).encode()) as reply:
                return json.load(reply)

        def is_ready():
            try:
                return bool(ask("range", key="any"))
            except OSError:
                return False

        def start():
            options = ["--data-dir=m/data", "--logger=zap", "--log-level=error"]
            options += ["--heartbeat-interval=20", "--election-timeout=100"]
            options += [f"--{each}-client-urls={client}" for each in ["listen", "advertise"]]
            options += [f"--{each}-peer-urls={peer}" for each in ["listen", "initial-advertise"]]
            options += [f"--initial-cluster=default={peer}"]
            return self.serve("env", "m/etcd", *options, ready=is_ready, stop=signal.SIGKILL)

        server = start()
        values = {f"key{number:05}": str(number) * 100 for number in range(scaled(100, 20_000))}
        for key, value in values.items():
            ask("put", key=key, value=value)
        server.kill()
        server.wait()

        server = start()
        found = ask("range", key="key", range_end="kez")["kvs"]
        pairs = [(base64.b64decode(each["key"]), base64.b64decode(each["value"])) for each in found]
        self.assertEqual({key.decode(): value.decode() for key, value in pairs}, values)
        self.assertIn("db", self.output("ls", "m/data/member/snap").split())
        server.terminate()
        server.wait()
