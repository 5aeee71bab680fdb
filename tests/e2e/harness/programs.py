import os
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


def program(name):
    """The path of a program that `./dev test` provides."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", f"{ROOT}/.cache/bin"]))
    assert path, f"{name} is missing: run ./dev install test"
    return path
