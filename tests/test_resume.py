"""Runs that are stopped, killed, moved, starved of disk or damaged."""

import json
import random
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import fccgan
from fccgan.run.tensors import read_tensors
from fccgan.training import assemble, session
from fccgan.training.learner import FCCGANLearner

SETTINGS = {"width": 4, "bases": 32}
FLAGS = [f"--set={key}={value}" for key, value in SETTINGS.items()]
OFTEN = "import fccgan.training.session as session; session.CHECKPOINT_SECONDS = 0.02"
SLOW_PRIOR = """
import time
for name in "fit_lcc_prior", "fit_linear_prior":
    setattr(session, name, lambda *a, fit=getattr(session, name), **k: (fit(*a, **k), time.sleep(0.6)))
"""


def progress(folder):
    path = folder / "checkpoint.safetensors"
    return read_tensors(path)[1] if path.exists() else {"stage": None, "steps": 0}


def wait_for(process, folder, stage, steps=0):
    while (now := progress(folder))["stage"] != stage or now["steps"] < steps:
        assert process.poll() is None, process.communicate()
        time.sleep(0.1)  # each look reads the whole checkpoint


def assert_same(first, second):
    for name in "checkpoint.safetensors", "generator.safetensors":
        torch.testing.assert_close(read_tensors(first / name)[0], read_tensors(second / name)[0], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("recipe", "steps", "stops"),
    [
        (
            "lccgan++",
            400,
            [
                ("embedding", 1, signal.SIGKILL),
                ("prior", 0, signal.SIGKILL),
                ("gan", 20, signal.SIGINT),
                ("gan", 140, signal.SIGKILL),
            ],
        ),
        ("lccgan", 400, [("embedding", 1, signal.SIGTERM), ("prior", 0, signal.SIGINT)]),
        ("fast", 600, [("prior", 0, signal.SIGKILL), ("gan", 30, signal.SIGTERM), ("gan", 270, signal.SIGKILL)]),
        ("wgan", 100, [("gan", 10, signal.SIGKILL)]),
        ("progressive", 200, [("gan", 50, signal.SIGKILL)]),
        ("stackgan-v1", 150, [("gan", 10, signal.SIGKILL), ("gan", 80, signal.SIGTERM)]),
    ],
)
def test_a_stopped_and_moved_run_ends_bit_for_bit(spawn, small, tmp_path, recipe, steps, stops):
    fccgan.train(small, tmp_path / "whole", recipe, steps=steps, batch_size=32, set=SETTINGS, device="cpu", quiet=True)
    folder, moments = tmp_path / "run", random.Random(recipe)
    arguments = [small, "--recipe", recipe, "--steps", steps, "--batch-size", 32, *FLAGS]
    for index, (stage, reached, number) in enumerate(stops):
        process = spawn("train", "--out", folder, "--device", "cpu", *arguments, prelude=OFTEN + SLOW_PRIOR)
        wait_for(process, folder, stage, reached)
        time.sleep(moments.uniform(0, 0.1))
        process.send_signal(number)
        error = process.communicate(timeout=30)[1]
        assert process.returncode == (-number if number == signal.SIGKILL else 128 + number), error
        assert "Traceback" not in error and (number == signal.SIGKILL or f"--out {folder} --resume" in error)
        folder, arguments = folder.rename(tmp_path / f"moved{index}"), ["--resume"]
    fccgan.train(out=folder, resume=True, device="cpu", quiet=True)
    assert_same(folder, tmp_path / "whole")


@pytest.mark.parametrize("recipe", ["fast", "fcc-p"])
def test_a_larger_budget_goes_on_exactly(small, tmp_path, recipe):
    options = {"recipe": recipe, "set": SETTINGS, "device": "cpu", "quiet": True}
    fccgan.train(small, tmp_path / "whole", steps=20, **options)
    fccgan.train(small, tmp_path / "parts", steps=7, **options)
    fccgan.train(small, tmp_path / "parts", steps=20, resume=True, **options)
    assert all(
        np.array_equal(*(fccgan.load(tmp_path / name).sample(8, seed) for name in ("whole", "parts")))
        for seed in (0, 1)
    )


def test_two_processes_cannot_write_one_run(spawn, cli, small, tmp_path):
    wait_for(spawn("train", small, "--out", tmp_path, *FLAGS), tmp_path, "gan")
    status, _, error = cli("train", "--out", tmp_path, "--resume")
    assert status == 2 and "Another process" in error


def test_a_full_disk_leaves_the_last_checkpoint(spawn, trained, tmp_path):
    folder = shutil.copytree(trained.folder, tmp_path / "run")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
    process = spawn("train", "--out", folder, "--resume", "--steps", 40, "--quiet", prelude=limit)
    error = process.communicate()[1]
    assert process.returncode == 1 and error.count("\n") == 1 and "disk space" in error
    assert_same(folder, trained.folder)
    assert fccgan.train(out=folder, resume=True, quiet=True).manifest.steps == 40


@pytest.mark.parametrize("failures", [1, 99])
def test_a_loss_that_is_not_finite_rolls_back(small, tmp_path, monkeypatch, failures):
    honest, left = FCCGANLearner._critic_loss, [failures]

    def poisoned(self, real):
        bad = self.steps == 5 and left[0] > 0
        left[0] -= bad
        return honest(self, real) * (float("nan") if bad else 1)

    monkeypatch.setattr(FCCGANLearner, "_critic_loss", poisoned)
    monkeypatch.setattr(session, "CHECKPOINT_SECONDS", 0)
    if failures == 1:
        fccgan.train(small, tmp_path, steps=10, set=SETTINGS, quiet=True)
    else:
        with pytest.raises(fccgan.UserError, match="whole at step 5"):
            fccgan.train(small, tmp_path, steps=10, set=SETTINGS, quiet=True)
    tensors, notes = read_tensors(tmp_path / "checkpoint.safetensors")
    assert notes["steps"] == (10 if failures == 1 else 5) and all(value.isfinite().all() for value in tensors.values())
    assert left[0] == max(0, failures - 4)


@pytest.mark.parametrize(
    "damage", [lambda content: content[: len(content) // 2], lambda content: content[:-9] + b"?" * 9, None]
)
@pytest.mark.parametrize("name", ["run.json", "generator.safetensors", "checkpoint.safetensors"])
def test_a_damaged_file_is_named(cli, trained, tmp_path, name, damage):
    path = shutil.copytree(trained.folder, tmp_path / "run") / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    resume = name.startswith("checkpoint")
    command = (
        ("train", "--out", path.parent, "--resume", "--quiet")
        if resume
        else ("sample", path.parent, "--out", tmp_path / "a.png")
    )
    status, _, error = cli(*command)
    assert status == 2 and error.count("\n") == 1 and name in error


@pytest.mark.parametrize("fixture", sorted(Path(__file__).parent.glob("runs/format-*")), ids=lambda path: path.name)
def test_runs_of_every_released_format_still_open(fixture, sample, tmp_path):
    folder = shutil.copytree(fixture, tmp_path / "run")
    expected = np.load(fixture / "expected.npz")["images"]
    assert np.abs(fccgan.load(folder, "cpu").sample(8).astype(int) - expected).max() <= 1
    steps = json.loads((folder / "run.json").read_text())["steps"] + 2
    pairs = list(zip(sample.pixels[:64, 6:22, 6:22], sample.labels[:64] % 2, strict=True))
    assert fccgan.train(pairs, folder, steps=steps, resume=True, quiet=True).manifest.steps == steps


def test_a_run_that_names_the_smooth_start_still_opens(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "runs/format-1-fast", tmp_path / "run")
    expected, content = fccgan.load(folder, "cpu").sample(8), json.loads((folder / "run.json").read_text())
    content["settings"]["smooth_start"] = True
    (folder / "run.json").write_text(json.dumps(content))
    assert np.array_equal(fccgan.load(folder, "cpu").sample(8), expected)


def test_augmentation_begins_on_time_in_a_resumed_run_too(small, tmp_path, monkeypatch):
    shares = []
    monkeypatch.setattr(assemble, "augment", lambda images, share: (shares.append(share), images)[1])
    settings = {"width": 4, "batch_size": 20, "augment_after": 0.5}  # five steps
    for steps, augmented in (3, 0), (7, 2), (8, 3):
        fccgan.train(small, tmp_path, steps=steps, set=settings, resume=steps > 3, quiet=True)
        assert shares == [0.8] * 3 * augmented  # the critic sees three batches in a step
