"""The package is what the notebooks export, and the commands in the docs work."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from nbdev.clean import clean_nb

from fccgan.experiments.catalogue import EXPERIMENTS

ROOT = Path(__file__).parent.parent


def modules(root):
    return {path.relative_to(root): path.read_text() for path in (root / "fccgan").rglob("*.py")}


def test_the_package_is_exactly_what_the_notebooks_export(tmp_path):
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    for name in "pyproject.toml", "settings.ini":
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=tmp_path, check=True)
    assert modules(tmp_path) == modules(ROOT)


def test_notebooks_are_clean():
    for path in ROOT.glob("nbs/**/[!.]*.ipynb"):
        clean_nb(cleaned := json.loads(path.read_text()))
        assert cleaned == json.loads(path.read_text()), f"Run nbdev-clean: {path}"


@pytest.mark.parametrize("page", ["README.md", "nbs/index.ipynb", "nbs/tutorials/01_your_images.ipynb"])
def test_documented_commands_run(cli, pets, tmp_path, monkeypatch, page):
    text = (ROOT / page).read_text()
    if page.endswith("ipynb"):
        text = "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"])
    monkeypatch.chdir(tmp_path)
    shutil.copy(pets / "cats/00.png", "photo.jpg")
    shutil.copytree(pets, "more-images")
    (pets / "cats").rename(pets / "daisy")
    pets.rename("my-images")
    commands = re.findall(r"^fccgan (.*)", text, re.MULTILINE)
    assert commands
    small_budgets = {"train": ["--steps", 2], "evaluate": ["-n", 12]}
    for command in commands:
        arguments = shlex.split(re.sub(r"--minutes \S+", "", command), comments=True)
        assert cli(*arguments, *small_budgets.get(arguments[0], []))[0] == 0, command


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_experiments_run_at_a_toy_budget(cli, small, tmp_path, name):
    toy = "--steps", 1, "--looks", 1, "--features", "classifier", "-n", 20, "--set", "width=2"
    assert cli("reproduce", name, "--data", small, "--out", tmp_path, "--size", 16, *toy)[0] == 0
    table = (tmp_path / "table.md").read_text()
    assert (
        "Shortened" in table and "not run" not in table and all(label in table for label in EXPERIMENTS[name].variants)
    )
    assert (tmp_path / "samples.png").exists() and (tmp_path / "curves.png").exists()
    assert (tmp_path / "neighbourhoods.png").exists() == name.startswith("lcc")
