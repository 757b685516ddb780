"""Run by pytest, in a venv that has NumPy."""

import sys
from pathlib import Path

import numpy as np


def test_numpy_is_the_venvs_and_multiplies():
    assert Path(np.__file__).is_relative_to(sys.prefix)
    assert np.linalg.det(np.eye(100) @ np.diag([1.0] * 99 + [42.0])).round() == 42


def test_a_saved_array_is_mapped(tmp_path):
    path = tmp_path / "array.npy"
    np.save(path, np.arange(1 << 18))
    np.load(path, mmap_mode="c")[1] = -1
    np.load(path, mmap_mode="r+")[2] = -2
    assert np.load(path)[:4].tolist() == [0, 1, -2, 3]
