"""Run by a venv's interpreter: compares pip with its wheel, imports it, and prints the prefix."""

import sys
import sysconfig
import zipfile
from pathlib import Path

from pip._vendor.packaging import version

installed = Path(sysconfig.get_path("purelib"))
(wheel,) = Path(sysconfig.get_config_var("WHEEL_PKG_DIR")).glob("pip-*.whl")
with zipfile.ZipFile(wheel) as archive:
    modules = [name for name in archive.namelist() if name.endswith(".py")]
    assert len(modules) > 100
    for name in modules:
        assert (installed / name).read_bytes() == archive.read(name), name
assert Path(version.__file__).is_relative_to(installed), version.__file__
assert version.Version("1.10") > version.Version("1.9")
print(sys.prefix)
