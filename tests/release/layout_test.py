"""Includes follow the table of folders in docs/design.md."""

import re
import unittest
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
UNRULED = ("tests", "build")


def allowed_by_folder():
    rows = re.findall(r"^\| `(\S+/)` \| .* \|(.*)\|$", (TOP / "docs/design.md").read_text(), re.M)
    return {folder: tuple(re.findall(r"`(\S+)`", cell)) for folder, cell in rows}


def sources():
    for top in TOP.iterdir():
        if top.is_dir() and not top.name.startswith((".", *UNRULED)):
            yield from (path for path in top.rglob("*") if re.search(r"\.(c|cc|h|hpp)$", path.name))


def folder_of(path, folders):
    return max((folder for folder in folders if path.startswith(folder)), key=len, default=None)


def includes(source):
    """The files of this tree that it names. The public headers are for everyone."""
    for name in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', source.read_text(), re.M):
        for path in [source.parent / name, TOP / name]:
            if path.is_file():
                yield str(path.resolve().relative_to(TOP))


class Layout(unittest.TestCase):
    def test_each_folder_includes_just_what_the_design_says(self):
        allowed = allowed_by_folder()
        used = {folder: set() for folder in allowed}
        for source in sources():
            folder = folder_of(str(source.relative_to(TOP)), allowed)
            self.assertIsNotNone(folder, f"{source} is in no folder of the table")
            for name in includes(source):
                theirs = folder_of(name, allowed)
                if theirs != folder:
                    used[folder].add(name if name in allowed[folder] else theirs)
        self.assertGreater(len(allowed), 10)
        for folder, names in allowed.items():
            with self.subTest(folder):
                self.assertEqual(used[folder], set(names))
