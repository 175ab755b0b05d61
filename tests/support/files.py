"""Looks into folders that live processes are changing, where `Path.glob` would raise."""

import contextlib
import glob
import os
from pathlib import Path


def matching(folder, pattern):
    names = glob.iglob(pattern, root_dir=folder, recursive=True, include_hidden=True)
    return [Path(folder, name) for name in names]


def holding(folder, text):
    """The files that hold this text."""
    found = []
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with contextlib.suppress(FileNotFoundError):
                if path.is_file() and not path.is_symlink() and text.encode() in path.read_bytes():
                    found.append(path)
    return found
