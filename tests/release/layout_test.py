"""The product's includes have no cycle between folders, and follow the table in docs/design.md.

A folder is the files directly in it, so a subfolder is a folder of its own.
"""

import graphlib
import os
import re
import tempfile
import unittest
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
SOURCE = re.compile(r"\.(c|cc|h|hpp|inc|S)$")
NOT_PRODUCT = re.compile(r"\.|tests/|build(-[^/]*)?/|bench/fio/")
OUTSIDERS = ("frontends/", "tools/", "customfs/")
WAYS_INTO_LIBFS = ("libfs/include/", "libfs/internal.h")


def folder_of(file):
    """Public headers count as their `include/`."""
    return re.sub(r"(?<=/include/)arckfs/$", "", f"{os.path.dirname(file)}/")


class Tree:
    """Each rule returns a line for everything that breaks it."""

    def __init__(self, top):
        self.top = top
        folders = (path for path in top.iterdir() if not NOT_PRODUCT.match(f"{path.name}/"))
        names = (str(path.relative_to(top)) for folder in folders for path in folder.rglob("*"))
        self.sources = {
            name for name in names if SOURCE.search(name) and not NOT_PRODUCT.match(name)
        }
        self.folders = set(map(folder_of, self.sources))
        self.includes = [
            (source, header)
            for source in sorted(self.sources)
            for header in self.included_by(source)
            if folder_of(source) != folder_of(header)
        ]
        section = (top / "docs/design.md").read_text().partition("## Folders\n")[2].split("\n#")[0]
        cells = re.findall(r"^\| ((?:`\S+/`(?:, )?)+) \|", section, re.MULTILINE)
        self.listed = re.findall(r"`(\S+?)`", " ".join(cells))

    def included_by(self, source):
        """The files of this tree that it names, looked for as the compiler does."""
        public = sorted(folder for folder in self.folders if folder.endswith("/include/"))
        text = (self.top / source).read_text()
        for mark, name in re.findall(r'^\s*#\s*include\s*(["<])(.*?)[">]', text, re.MULTILINE):
            beside = [os.path.dirname(source)] if mark == '"' else []
            paths = (os.path.normpath(os.path.join(at, name)) for at in [*beside, "", *public])
            if found := next((path for path in paths if (self.top / path).is_file()), None):
                yield found

    def cycles(self):
        """Names one, with an include for each of its steps."""
        steps = {(folder_of(a), folder_of(b)): f"{a} includes {b}" for a, b in self.includes}
        graph = graphlib.TopologicalSorter()
        for folder, included in steps:
            graph.add(included, folder)
        try:
            graph.prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1]
            return sorted(steps[step] for step in zip(cycle, cycle[1:], strict=False))
        return []

    def faults_of_table(self):
        twice = {folder for folder in self.listed if self.listed.count(folder) > 1}
        return [
            *(f"{folder} is not listed" for folder in sorted(self.folders - set(self.listed))),
            *(
                f"{folder} does not exist"
                for folder in self.listed
                if not (self.top / folder).is_dir()
            ),
            *(f"{folder} is listed twice" for folder in sorted(twice)),
        ]

    def includes_out_of_order(self):
        """A source in a folder that is not listed is left to faults_of_table()."""
        return [
            f"{source} includes {header}"
            for source, header in self.includes
            if folder_of(source) in self.listed
            and folder_of(header) not in self.listed[: self.listed.index(folder_of(source))]
        ]

    def ways_round_internal_h(self):
        return [
            f"{source} includes {header}"
            for source, header in self.includes
            if source.startswith(OUTSIDERS)
            and header.startswith("libfs/")
            and not header.startswith(WAYS_INTO_LIBFS)
        ]


class Layout(unittest.TestCase):
    def assert_none(self, faults):
        self.assertFalse(len(faults), "\n".join(["", *faults]))

    def test_folders_have_no_cycle(self):
        tree = Tree(TOP)
        self.assertGreater(len(tree.includes), 100)
        self.assert_none(tree.cycles())

    def test_the_table_lists_every_folder(self):
        self.assert_none(Tree(TOP).faults_of_table())

    def test_a_folder_includes_only_those_listed_before_it(self):
        self.assert_none(Tree(TOP).includes_out_of_order())

    def test_outsiders_enter_libfs_by_its_public_headers_and_internal_h(self):
        self.assert_none(Tree(TOP).ways_round_internal_h())


class Checker(unittest.TestCase):
    """Each rule fails on a made-up tree that breaks it."""

    ROWS = ["`libfs/include/`", "`libfs/a/`, `libfs/a/b/`", "`libfs/`", "`tools/`"]
    FILES = {
        "libfs/include/arckfs/api.h": "<stdint.h>",
        "libfs/a/a.h": "<arckfs/api.h>",
        "libfs/a/b/b.h": '"../a.h"',
        "libfs/internal.h": '"libfs/a/b/b.h"',
        "tools/main.cc": '"libfs/internal.h" <arckfs/api.h>',
        "tests/test.h": '"libfs/a/a.h"',
        "build-plain/made.h": '"libfs/a/a.h"',
    }

    def tree(self, more_files=None, rows=ROWS):
        top = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="arckfs-test-")))
        files = {
            name: "".join(f"#include {header}\n" for header in headers.split())
            for name, headers in (self.FILES | (more_files or {})).items()
        }
        table = "".join(f"| {row} | Not `this/` |\n" for row in rows)
        files["docs/design.md"] = f"## Folders\n\n{table}\n## Words\n\n| `other/` | table |\n"
        for name, text in files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(text)
        return Tree(top)

    def test_checker_passes_a_sound_tree(self):
        tree = self.tree()
        self.assertEqual(len(tree.includes), 5)
        self.assertEqual(tree.cycles() + tree.faults_of_table(), [])
        self.assertEqual(tree.includes_out_of_order() + tree.ways_round_internal_h(), [])

    def test_checker_finds_cycles_without_the_table(self):
        down, up = "libfs/a/a.cc includes libfs/a/b/b.h", "libfs/a/b/b.h includes libfs/a/a.h"
        self.assertEqual(self.tree({"libfs/a/a.cc": '"b/b.h"'}, []).cycles(), [down, up])
        self.assertEqual(
            self.tree({"libfs/a/a.S": "<libfs/internal.h>"}, []).cycles(),
            [
                "libfs/a/a.S includes libfs/internal.h",
                up,
                "libfs/internal.h includes libfs/a/b/b.h",
            ],
        )

    def test_checker_finds_faults_of_the_table(self):
        tree = self.tree({"tools/new/new.c": ""}, [*self.ROWS, "`gone/`, `tools/`"])
        self.assertEqual(
            tree.faults_of_table(),
            ["tools/new/ is not listed", "gone/ does not exist", "tools/ is listed twice"],
        )

    def test_checker_finds_includes_out_of_order(self):
        first, second, third, last = self.ROWS
        for tree, fault in [
            (
                self.tree(rows=[first, second, last, third]),
                "tools/main.cc includes libfs/internal.h",
            ),
            (
                self.tree(rows=[first, "`libfs/a/b/`, `libfs/a/`", third, last]),
                "libfs/a/b/b.h includes libfs/a/a.h",
            ),
            (self.tree({"tools/x.cc": '"tests/test.h"'}), "tools/x.cc includes tests/test.h"),
        ]:
            self.assertEqual(tree.includes_out_of_order(), [fault])

    def test_checker_finds_a_way_round_internal_h(self):
        for folder in OUTSIDERS:
            tree = self.tree({f"{folder}deep/x.cc": '"../../libfs/a/a.h"'})
            self.assertEqual(
                tree.ways_round_internal_h(), [f"{folder}deep/x.cc includes libfs/a/a.h"]
            )
