"""The package works when installed outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def run(*command, **options):
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_package_trains_and_samples(tmp_path, route):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "fccgan", source / "fccgan", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "settings.ini", "setup.py", "pyproject.toml", "MANIFEST.in", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    if route == "wheel":  # built from the source distribution, so that is checked too
        run(sys.executable, "-m", "build", source)
        (target,) = source.glob("dist/*.whl")
    else:
        for command in "init", "add .", "-c user.name=test -c user.email=test@example.com commit -m test":
            run("git", *command.split(), cwd=source)
        target = f"git+{source.as_uri()}"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, target)
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert run(sys.executable, "-c", "import fccgan; print(fccgan.__file__)", **outside).startswith(str(site))
    run(site / "bin/fccgan", "train", "--out", "run", "--steps", 2, **outside)
    run(sys.executable, "-m", "fccgan", "sample", "run", "--out", "out.png", **outside)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
