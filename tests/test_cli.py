import json
import re
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import fccgan
from fccgan.recipes import RECIPES

TINY = {"width": 4, "bases": 8}
BACKBONES = ["resnet", "progressive", "stackgan-v1", "stackgan-v2"]


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [(name, {}) for name in RECIPES]
    + [(name, {"prior": "fitted", "reconstruction": 1, "augment": True}) for name in BACKBONES]
    + [(name, {"prior": "lcc"}) for name in BACKBONES]
    + [
        ("wgan", {"backbone": "fcc-p", "loss": "wasserstein-gp", "prior": "lcc++", "d": 8}),
        (
            "fcc-s",
            {"loss": "minimax", "optimizer": "sgd", "prior": "fitted", "critic_norm": "none", "generator_norm": "none"},
        ),
        ("fast", {"prior": "gaussian", "alpha": True, "precision": "bfloat16"}),
        ("fast", {"loss": "wasserstein-gp", "critic_fc": "16,8"}),
    ],
)
def test_every_recipe_trains_and_samples(small, tmp_path, recipe, settings):
    run = fccgan.train(small, tmp_path, recipe, "25x18", steps=3, batch_size=8, set=TINY | settings, quiet=True)
    images = fccgan.load(tmp_path).sample(70, seed=1)
    assert images.shape == (70, 18, 25, 4 if "alpha" in settings else 1) and images.dtype == np.uint8
    assert np.array_equal(run.sample(3, seed=1), images[:3]) and not np.array_equal(images[0], images[1])
    assert {path.suffix for path in tmp_path.glob("[!.]*")} == {".json", ".csv", ".safetensors", ".png", ".html"}


def test_train_info_and_sample(cli, pets, tmp_path):
    (pets / "broken.png").write_bytes(b"no")
    run = pets / "run"  # inside the data, whose fingerprint must not change
    status, out, error = cli("train", pets, "--out", run, "--recipe", "fcc-p", "--epochs", 2, "--batch-size", 4)
    assert (status, out, error.count("broken.png")) == (0, "", 1) and "28x28" in error
    assert cli("train", "--out", run, "--resume", "--steps", 8)[0] == 0
    facts = json.loads(cli("info", run, "--json")[1])
    assert [facts[key] for key in ("recipe", "steps", "height", "width", "channels")] == ["fcc-p", 8, 28, 28, 1]
    for name in "grid.png", "array.npz", "folder":
        assert cli("sample", run, "--out", tmp_path / name, "-n", 4, "--seed", 2)[0] == 0
    images = np.load(tmp_path / "array.npz")["images"]
    assert np.array_equal(images, fccgan.load(run).sample(4, seed=2))
    assert np.array_equal(images[..., 0], [Image.open(path) for path in sorted((tmp_path / "folder").iterdir())])
    assert np.array_equal(images[0, ..., 0], Image.open(tmp_path / "grid.png").crop((0, 0, 28, 28)))


def test_info_writes_what_training_sees(cli, pets, sample, tmp_path):
    facts = json.loads(cli("info", pets, "--json", "--out", tmp_path / "seen.npz")[1])
    assert facts == {"images": 12, "height": 28, "width": 28, "channels": 1, "classes": ["cats", "dogs"], "skipped": []}
    assert np.array_equal(np.load(tmp_path / "seen.npz")["images"], sample.pixels[:12])


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train missing --out new", "missing does not exist"),
        ("train empty --out new", "no images"),
        ("train pets --out new --recipe nope", "Unknown recipe"),
        ("train pets --out new --set nope=1", "Unknown setting"),
        ("train pets --out new --set lr", "KEY=VALUE"),
        ("train pets --out new --size 8", "16 to 256"),
        ("train pets --out new --steps 0", "above 0"),
        ("train pets --out new --steps 1 --minutes 1", "one budget"),
        ("train pets --out new --device tpu", "not available"),
        ("train pets --out new --resume", "not a run"),
        ("train pets/cats --out new --conditional", "two classes"),
        ("train pets/cats/00.png --out new", "two different images"),
        ("train pets --out new --recipe lccgan --set d=30", "d=30"),
        ("train pets --out pets", "not empty"),
        ("train pets --out run", "already holds a run"),
        ("train pets --out run --resume", "data has changed"),
        ("train --out run --resume --recipe cnn", "cannot become"),
        ("train pets", "--out"),
        ("sample pets --out new.png", "not a run"),
        ("sample run --out pets/cats/00.png", "already exists"),
        ("sample run --out run/samples.png", "already exists"),
        ("sample run --out pets", "already exists"),
        ("sample run --out new.jpg", "endings"),
        ("sample run --out new.png -n 0", "above 0"),
        ("sample run --out new.png --label hat", "Unknown label"),
        ("sample run --out new.png --near missing.png", "missing.png"),
        ("info pets --out pets", "already exists"),
        ("export run --out run/generator.safetensors", "endings"),
        ("evaluate run --against pets -n 3", "at least 6"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(cli, pets, trained, tmp_path, monkeypatch, command, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    shutil.copytree(trained.folder, "run")

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("[!.]*")}

    before = contents()
    status, out, error = cli(*command.split())
    assert (status, out, error.count("\n")) == (2, "", 1) and cause in error and contents() == before


@pytest.mark.parametrize("recipe", ["fast", "fcc-p", "dcgan"])
@pytest.mark.parametrize("count", [2, 17])
def test_very_few_images_train(sample, tmp_path, recipe, count):
    run = fccgan.train(sample.pixels[:count], tmp_path, recipe, steps=3, batch_size=16, set=TINY, quiet=True)
    assert run.manifest.steps == 3


def test_identical_images_get_a_message(sample, tmp_path):
    with pytest.raises(fccgan.UserError, match="different images"):
        fccgan.train(sample.pixels[[0] * 50], tmp_path)


def test_a_budget_in_minutes_covers_every_stage(small, tmp_path):
    state = torch.get_rng_state()
    run = fccgan.train(small, tmp_path, "lccgan", minutes=0.03, set=TINY, quiet=True)
    stages = {line.split(",")[0] for line in (tmp_path / "history.csv").read_text().splitlines()[1:]}
    assert stages == {"embedding", "gan"} and run.manifest.train_seconds >= 1.8
    assert torch.equal(state, torch.get_rng_state())


def test_collapse_is_reported(cli, small, tmp_path):
    status, _, error = cli(
        "train", small, "--out", tmp_path, "--recipe", "cnn", "--steps", 2, "--set", "generator_norm=none"
    )
    assert status == 0 and "Collapsed" in error and "Collapsed" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("recipe", ["fast", "fcc-p", "lccgan", *BACKBONES])
def test_uses_of_a_generator(cli, pets, tmp_path, recipe):
    run = fccgan.train(pets, tmp_path / "run", recipe, steps=3, set=TINY, conditional=recipe != "fcc-p", quiet=True)
    first, second = pets / "cats/00.png", pets / "dogs/06.png"
    for command, *arguments, name in [
        ("interpolate", "--images", first, second, "--frames", 4, "loop.gif"),
        ("interpolate", "--seeds", 1, 2, "strip.png"),
        ("project", first, second, "pairs.npz"),
        ("sample", "--near", first, "near.png"),
        ("export", "model.onnx"),
    ]:
        assert cli(command, run.folder, *arguments, "--out", tmp_path / name)[0] == 0
    assert Image.open(tmp_path / "loop.gif").info["loop"] == 0 and Image.open(tmp_path / "strip.png").size == (238, 28)
    assert np.array_equal(np.load(tmp_path / "pairs.npz")["images"][2, ..., 0], Image.open(second))
    assert run.sample(64, truncation=0.2).std(0).mean() < run.sample(64).std(0).mean()

    model, label = onnxruntime.InferenceSession(tmp_path / "model.onnx"), "dogs" if run.manifest.classes else None
    for count in 1, 9:
        inputs = {"noise": next(run.sampler.noise(count))[:count].numpy()} | (
            {"label": np.ones(count, np.int64)} if label else {}
        )
        assert np.abs(model.run(None, inputs)[0].astype(int) - run.sample(count, label=label)).max() <= 1
    assert b"fccgan/" not in (tmp_path / "model.onnx").read_bytes()


def test_fine_tuning_with_classes_keeps_the_lcc_bases(pets, tmp_path):
    first = fccgan.train(pets, tmp_path / "first", "lccgan", steps=1, set=TINY, quiet=True)
    (first.folder / "checkpoint.safetensors").unlink()
    second = fccgan.train(pets, tmp_path / "second", steps=1, conditional=True, from_run=first.folder, quiet=True)
    assert torch.equal(second.sampler.prior.inner.bases, first.sampler.prior.bases)


def test_fine_tuning_starts_from_the_weights(trained, pets, tmp_path):
    tuned = fccgan.train(pets, tmp_path / "tuned", steps=1, conditional=True, from_run=trained.folder, quiet=True)
    old, new = (list(run.sampler.generator.parameters())[-2] for run in (trained, tuned))
    assert tuned.shape == trained.shape and tuned.manifest.classes == ["cats", "dogs"]
    assert torch.cosine_similarity(old.flatten(), new.flatten(), 0) > 0.95


@pytest.mark.parametrize(
    ("command", "spared"),
    [("--help", "torch"), ("recipes", "torch"), ("info {run}", "torch"), ("sample {run} --out {out}", "fastai")],
)
def test_light_commands_import_little(trained, tmp_path, command, spared):
    arguments = command.format(run=trained.folder, out=tmp_path / "out.png").split()
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fccgan", *arguments], capture_output=True, text=True
    )
    imported = re.findall(r"\| +(\w+)", result.stderr)
    assert result.returncode == 0 and "fccgan" in imported and spared not in imported
