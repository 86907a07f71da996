"""Replayed steps are the eager ones, and a capture that fails costs only speed. With a GPU, these run on it too."""

import pytest
import torch
from fastai.callback.core import Callback

import fccgan
from fccgan.data import batches
from fccgan.recipes import get_recipe
from fccgan.run.tensors import read_tensors, under
from fccgan.training import replay, session
from fccgan.training.assemble import build_networks, recipe_learner
from fccgan.training.callbacks import fit_within

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


@pytest.fixture
def checkpoint(small, tmp_path, monkeypatch):
    """Trains eagerly or by replay, and returns the checkpoint's tensors and notes."""
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)

    def train(replayed, device, recipe, steps, conditional=False, **settings):
        monkeypatch.setattr(session, "REPLAYED_ON", {device} if replayed else set())
        monkeypatch.setattr(batches, "room", lambda device: 2**30 * replayed)
        settings = {"width": 4, "bases": 8, "batch_size": 8} | settings
        options = {"steps": steps, "device": device, "conditional": conditional, "set": settings, "quiet": True}
        return read_tensors(
            fccgan.train(small, tmp_path / str(replayed), recipe, **options).folder / "checkpoint.safetensors"
        )

    return train


def assert_same(first, second, device):
    if device == "cpu":
        return torch.testing.assert_close(first, second, rtol=0, atol=0)
    # A GPU takes a replayed rate as a float32, and some of its gradients are summed in no fixed order.
    gaps = [(first[name] - second[name]).flatten().float() for name in first if name.startswith("nets.generator.")]
    assert torch.cat(gaps).abs().median() < 1e-4
    torch.testing.assert_close(under("random.", first), under("random.", second))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("recipe", "steps", "settings"),
    [
        ("fast", 10, {"conditional": True, "augment_after": 0}),
        ("fcc-p", 10, {"augment": True, "augment_after": 0.1, "augment_share": 0.5}),  # from step 2
        ("fcc-p", 10, {"lr_decay": 0.1, "optimizer": "sgd"}),
        ("lccgan++", 10, {}),
        ("resnet", 3, {"critic_steps": 2, "drift": 0.1}),
        ("stackgan-v2", 3, {}),
    ],
)
def test_replay_gives_the_eager_run(checkpoint, capsys, monkeypatch, device, recipe, steps, settings):
    launched, honest = [], replay.Recording.__call__
    monkeypatch.setattr(
        replay.Recording, "__call__", lambda self, rows: (launched.append(len(rows[0])), honest(self, rows))[1]
    )
    eager, replayed = (checkpoint(flag, device, recipe, steps, **settings)[0] for flag in (False, True))
    assert "could not be captured" not in capsys.readouterr().err and sum(launched) == steps - 1
    assert (4 in launched) == (steps == 10 and recipe != "fast")  # its average needs every early step
    assert_same(eager, replayed, device)


def test_the_comparison_for_gpus_tells_runs_apart(checkpoint):
    first, again = (checkpoint(flag, "cpu", "fast", 3)[0] for flag in (False, True))
    assert_same(first, dict(reversed(again.items())), "cuda")  # a file's tensors are read in no fixed order
    with pytest.raises(AssertionError):
        assert_same(
            first, {name: value + 1e-3 if "generator" in name else value for name, value in again.items()}, "cuda"
        )


def test_groups_of_steps_keep_the_average_and_the_looks(checkpoint, capsys, monkeypatch):
    monkeypatch.setattr(session, "is_due", lambda step, images: step % 55 == 0)
    (eager, notes), (replayed, own) = (checkpoint(flag, "cpu", "fast", 123) for flag in (False, True))
    assert_same(eager, replayed, "cpu")
    assert [row["step"] for row in own["history"]] == [55, 110] and "captured" not in capsys.readouterr().err
    assert own["history"][1]["critic_loss"] == pytest.approx(notes["history"][1]["critic_loss"], rel=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_a_failed_capture_leaves_the_eager_run(checkpoint, capsys, monkeypatch, device):
    def capture(work, device, honest=replay.capture):
        honest(lambda: work().sum().item(), device)()  # a read, which no CUDA graph can hold
        raise RuntimeError("not permitted when stream is capturing")

    monkeypatch.setattr(replay, "capture", capture)
    assert_same(*(checkpoint(flag, device, "fcc-p", 6)[0] for flag in (False, True)), device)
    (line,) = capsys.readouterr().err.splitlines()
    assert "could not be captured" in line and "captur" in line.partition(": ")[2]


class Scale(Callback):
    def after_loss(self):
        self.learn.loss_grad = self.loss_grad * (1 + abs(self.loss.item()))


@pytest.mark.parametrize(("traced", "cause"), [(False, "scale acts within a step"), (True, "_local_scalar_dense")])
def test_a_step_that_python_steers_is_not_replayed(sample, capsys, monkeypatch, traced, cause):
    monkeypatch.setattr(Scale, "traced", traced, raising=False)

    def weights(*callbacks):
        torch.manual_seed(0)
        recipe = get_recipe("cnn", width=2)
        networks = build_networks(recipe, (28, 28, 1))
        learn = recipe_learner(recipe, batches.Batches(sample, 4), *networks, device="cpu", default_cbs=False)
        fit_within(learn, lambda: learn.steps / 4, [Scale(), *callbacks])
        return learn.model.state_dict()

    assert_same(weights(), weights(replay.Replay()), "cpu")
    assert cause in capsys.readouterr().err
