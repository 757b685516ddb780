"""Build tools, interpreters, a file server's load, and programs that the preload cannot enter."""

import json

from program import HERE, PYTHON, ProgramTest, pool_of, scaled


class Tools(ProgramTest):
    mkfs_options = pool_of("160M")

    def test_make_builds_in_parallel_and_its_output_runs(self):
        self.need("make")
        self.need("cc")
        self.mount()
        parts = scaled(12, 200)
        make = f"make --no-print-directory -j8 -C m/project PARTS={parts}"
        total = parts * (parts + 1) // 2
        self.output("cp", "-r", HERE / "project", "m/")
        self.assertEqual(self.script(f"{make} -s; {make} -q; m/project/sum"), f"{total}\n")

        # make goes by the times: it must rebuild all that includes the header, and nothing else.
        commands = self.script(f"echo '#define FACTOR 3' > m/project/factor.h; {make}")
        self.assertEqual(commands.count(" -c part.c "), parts)
        self.assertNotIn("main.c", commands)
        self.assertEqual(self.script(f"{make} -q; m/project/sum"), f"{3 * total}\n")

    def test_a_python_venv_is_made_and_imported_from(self):
        self.need_module("ensurepip")
        self.output(PYTHON, "-m", "venv", "m/env")
        checked = self.output("env", "m/env/bin/python", HERE / "clients/venv_check.py")
        self.assertEqual(checked, f"{self.m}/env\n")

        # pip is a script, and the loader opens an extension.
        self.assertIn(f" from {self.m}/env/lib/", self.output("m/env/bin/pip", "--version"))
        where = "import _bz2; print(_bz2.__file__)"
        found = self.script(f"""cp "$({PYTHON} -c '{where}')" m/env/
            PYTHONPATH=m/env m/env/bin/python -c '{where}'""")
        self.assertIn(f"{self.m}/env/_bz2.", found)

    def test_dbench_gets_every_result_that_its_trace_expects(self):
        self.need("dbench")
        self.output("mkdir", "m/share")
        report = self.output("dbench", "-D", "m/share", "-t", scaled("1", "60"), scaled("2", "8"))
        self.assertNotRegex(report, r"ERROR|\[\d+\] |\(\d+\) ")  # how it complains
        for operation in ["NTCreateX", "Rename", "Unlink", "WriteX", "ReadX", "LockX", "Flush"]:
            self.assertRegex(report, rf"\n {operation} +[1-9]")

    def read_while_open(self, reader):
        """What `reader` prints after each of two writes, by a shell that keeps the file open."""
        self.mount()
        return self.script(f"""exec 3> m/f
            echo '"one"' >&3; {reader} m/f 3>&-
            echo '"two"' >&3; {reader} m/f 3>&-""").split()

    def test_a_static_program_reads_a_file_that_is_still_open(self):
        if b"/ld-linux" in self.need("busybox").read_bytes():
            self.skipTest("needs busybox-static")
        self.assertEqual(self.read_while_open("busybox cat"), ['"one"', '"one"', '"two"'])

    def test_a_go_program_reads_a_file_that_is_still_open(self):
        self.assertIn(b"Go buildinf:", self.need("gojq").read_bytes())
        seen = self.read_while_open("gojq --compact-output --slurp .")
        self.assertEqual([json.loads(line) for line in seen], [["one"], ["one", "two"]])

    def test_a_running_program_cannot_be_written_by_preload_or_mount(self):
        self.mount()
        # The mount hears late that this is closed.
        self.assertEqual(self.unpreloaded("cp", "/bin/cat", "m/cat").returncode, 0)
        running = self.preloaded("env", "m/cat")
        self.assertEqual(self.ask(running, "started"), "started")
        for write in ["cp /bin/true m/cat", f"{PYTHON} -c \"import os; os.truncate('m/cat', 0)\""]:
            self.assertIn("Text file busy", self.unpreloaded("sh", "-c", write).stderr)
            self.assertIn("Text file busy", self.finish(self.preloaded("sh", "-c", write), 1)[1])
        self.finish(running)

        with open(self.m / "cat", "ab"):
            self.assertIn("Text file busy", self.finish(self.preloaded("env", "m/cat"), 126)[1])
        self.assertEqual(self.script("echo again | m/cat"), "again\n")
