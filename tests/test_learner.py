"""The learner with a user's own networks, loaders and fastai callbacks."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from fastai.vision.all import (
    Adam,
    Callback,
    CSVLogger,
    DataBlock,
    EarlyStoppingCallback,
    ImageBlock,
    IndexSplitter,
    Normalize,
    ParamScheduler,
    ProgressCallback,
    SchedLin,
    TransformBlock,
    get_image_files,
)
from fastai.vision.gan import AdaptiveGANSwitcher, FixedGANSwitcher, GANLearner, generate_noise
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from fccgan.data.batches import Batches
from fccgan.data.images import load_images
from fccgan.metrics.judge import Judge
from fccgan.training.callbacks import Scores
from fccgan.training.learner import FCCGANLearner, SteadySwitcher


def networks(inputs=100, shape=(1, 16, 16)):
    values = int(np.prod(shape))
    generator = nn.Sequential(nn.Linear(inputs, values), nn.Tanh(), nn.Unflatten(1, shape))
    return generator, nn.Sequential(nn.Flatten(), nn.Linear(values, 1))


def loader(batches=6):
    return DataLoader(TensorDataset(torch.rand(4 * batches, 1, 16, 16), torch.zeros(4 * batches).long()), 4)


class Turns(Callback):
    name = "spy"

    def before_fit(self):
        self.seen, self.rates = "", []

    def before_step(self):
        self.before = [
            net[-1 if index else 0].weight.clone() for index, net in enumerate((self.generator, self.critic))
        ]

    def after_step(self):
        now = self.generator[0].weight, self.critic[-1].weight
        self.seen += "".join(name for name, a, b in zip("GC", self.before, now, strict=True) if not torch.equal(a, b))
        self.rates.append(self.opt.param_groups[0]["lr"])


@pytest.mark.parametrize(
    ("switcher", "expected"),
    [
        (None, "CG" * 12),
        (FixedGANSwitcher(3, 1), "CCCG" * 4),
        (FixedGANSwitcher(1, 2), "CGG" * 6),
        (SteadySwitcher(4), "CCCCG" * 3),
        (AdaptiveGANSwitcher(critic_thresh=-1), "C" * 12),
        (AdaptiveGANSwitcher(gen_thresh=-1), "C" + "G" * 12),
    ],
)
def test_switchers_move_one_network_at_a_time(switcher, expected):
    learn = FCCGANLearner(loader(), *networks(), switcher=switcher, cbs=[spy := Turns()])
    learn.fit(2)
    assert isinstance(learn, GANLearner) and spy.seen == expected and learn.steps == expected.count("G")


def test_logger_scheduler_and_early_stopping(tmp_path, capsys):
    learn = FCCGANLearner(loader(), *networks(), path=tmp_path)
    stop = EarlyStoppingCallback("gen_loss", min_delta=100, patience=2)
    learn.fit(10, cbs=[CSVLogger(), ParamScheduler({"lr": SchedLin(1e-3, 0)}), stop, spy := Turns()])
    log = pd.read_csv(tmp_path / "history.csv")
    assert len(log) == 3 and log[["gen_loss", "crit_loss"]].notna().all(axis=None)
    assert spy.rates[::2] == pytest.approx([1e-3 * (1 - batch / 60) for batch in range(18)])
    bar = capsys.readouterr().err
    assert all(word in bar for word in ("left", "generator", "critic"))


def test_fastai_datablock_optimiser_and_progress(pets):
    block = DataBlock(
        (TransformBlock, ImageBlock),
        get_x=partial(generate_noise, size=7),
        get_items=get_image_files,
        splitter=IndexSplitter([0, 1]),
        batch_tfms=Normalize.from_stats([0.5] * 3, [0.5] * 3),
    )
    learn = FCCGANLearner(block.dataloaders(pets, bs=5, num_workers=0), *networks(7, (3, 28, 28)), opt_func=Adam)
    learn.fit(2, cbs=[ProgressCallback(), spy := Turns()])
    assert spy.seen == "CG" * 4 and np.isfinite(learn.recorder.values).all()


def test_scores_are_logged(small, tmp_path):
    images = load_images(small)
    learn = FCCGANLearner(Batches(images, 50), *networks(), path=tmp_path)
    learn.fit(2, cbs=[Scores(Judge(images, "classifier", n=50)), CSVLogger()])
    log = pd.read_csv(tmp_path / "history.csv")
    assert (log["fd"] > 0).all() and log["recall"].between(0, 1).all()


def test_fresh_noise_runs_the_generator_for_each_update():
    for fresh, expected in (False, 6), (True, 12):
        generator, critic = networks()
        calls = []
        generator.register_forward_hook(lambda *_, calls=calls: calls.append(1))
        FCCGANLearner(loader(), generator, critic, fresh_noise=fresh).fit(1)
        assert len(calls) == expected
