"""The project's commands. Each makes the virtual environment .venv if it is missing, and runs inside it.

python tasks.py demo    train on the bundled sample for two minutes
python tasks.py test    everything that CI checks
python tasks.py gpu     test and time the GPU path, into nbs/results/gpu.json
python tasks.py docs    build the site into _docs/ (needs Quarto)
python tasks.py site    build the site, then check it and a report in Chromium
"""

import os
import shutil
import subprocess
import sys
import venv
from itertools import count
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BIN = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")


def run(*command: str, **variables: str) -> None:
    """Run a program of the environment, and stop if it fails."""
    print("+", *command, flush=True)
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    program = shutil.which(command[0], path=path) or command[0]
    if status := subprocess.call([program, *command[1:]], cwd=ROOT, env=os.environ | {"PATH": path} | variables):
        sys.exit(status)


def install(target: str) -> None:
    """Install the checkout, unless this very set of requirements is installed already."""
    stamp, wanted = BIN.parent / f"installed{target}", (ROOT / "settings.ini").read_bytes()
    if not BIN.exists():
        venv.create(BIN.parent, with_pip=True)
    if not stamp.exists() or stamp.read_bytes() != wanted:
        run("python", "-m", "pip", "install", "--quiet", "--editable", target)
        stamp.write_bytes(wanted)


def demo() -> None:
    install(".")
    names = (f"runs/demo{index or ''}" for index in count())
    run("fccgan", "train", "--out", next(name for name in names if not (ROOT / name).exists()))


def test() -> None:
    install(".[dev]")
    run("ruff", "check")
    run("ruff", "format", "--check")
    run("mypy")
    run("lint-imports", "--no-cache")
    one_thread = {"OMP_NUM_THREADS": "1"}  # one worker runs on each core
    run("nbdev-test", "--n-workers", "2", FCCGAN_CACHE=str(BIN.parent / "cache"), **one_thread)
    run("pytest", "--quiet", "--numprocesses=2", "--dist=worksteal", "--ignore=tests/test_site.py", **one_thread)


def gpu() -> None:
    install(".[dev]")
    run("pytest", "--quiet", "tests/test_replay.py", "-k", "cuda")
    run("fccgan", "benchmark", "gpu", "--out", "nbs/results/gpu.json")


def docs() -> None:
    if not shutil.which("quarto"):
        sys.exit("The site needs Quarto on the PATH: see quarto.org, or install conda-forge's quarto.")
    install(".[dev]")
    run("nbdev-docs")


def site() -> None:
    docs()
    run("pytest", "--quiet", "tests/test_site.py")


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (demo, test, gpu, docs, site)}
    if len(sys.argv) != 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    tasks[sys.argv[1]]()
