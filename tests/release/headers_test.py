"""The public headers, and the reference that lists them."""

import re
import subprocess
import unittest
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
FOLDERS = [TOP / "libfs/include", TOP / "customfs/kvfs/include"]
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wundef", "-Werror"]


def headers(pattern):
    return sorted(path for folder in FOLDERS for path in (folder / "arckfs").glob(pattern))


class Headers(unittest.TestCase):
    def compile_each(self, pattern, language, standards):
        for compiler in ["gcc", "clang"]:
            for standard in standards:
                options = [*WARNINGS, f"-std={standard}", *(f"-I{folder}" for folder in FOLDERS)]
                for header in headers(pattern):
                    done = subprocess.run(
                        [compiler, *options, "-fsyntax-only", "-x", language, "-"],
                        input=f"#include <arckfs/{header.name}>\n",
                        capture_output=True,
                        text=True,
                    )
                    self.assertEqual((done.returncode, done.stderr), (0, ""), done.args)

    def test_a_c_header_compiles_alone_in_any_dialect(self):
        self.compile_each("*.h", "c", ["c99", "c11", "gnu2x"])
        self.compile_each("*.h", "c++", ["c++11", "c++20"])

    def test_a_cpp_header_compiles_alone(self):
        self.compile_each("*.hpp", "c++", ["c++20"])

    def test_the_reference_has_just_the_functions_that_are_declared(self):
        declared = re.findall(
            r"^\w[\w *]* (arckfs_\w+)\(", "".join(path.read_text() for path in headers("*.h")), re.M
        )
        listed = re.findall(r"`(arckfs_\w+)\(", (TOP / "docs/api.md").read_text())
        self.assertGreater(len(declared), 80)
        self.assertEqual(set(listed), set(declared))
