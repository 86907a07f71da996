"""Run by torchrun from test_team.py: trains several runs, and saves what each process ends with."""

import os
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

import fccgan
from fccgan.training.learner import FCCGANLearner
from fccgan.training.session import Session
from fccgan.training.team import average

data, folder, rank = sys.argv[1], Path(sys.argv[2]), int(os.environ["RANK"])
honest_run, honest_loss, seen, poisoned = Session.run, FCCGANLearner._critic_loss, {}, []


def run(self, team):
    honest_run(self, team)
    trained = {name: self.nets[name] for name in ("generator", "critic", "autoencoder") if name in self.nets}
    tensors = dict(torch.nn.ModuleDict(trained).named_parameters()) | self.prior.state_dict(prefix="prior.")
    tensors |= seen | {"steps": torch.tensor([self.progress.steps, self.progress.halvings])}
    save_file({name: value.detach().contiguous() for name, value in tensors.items()}, f"{self.folder}.{rank}")


def critic_loss(self, real):
    loss = honest_loss(self, real)
    seen.update({"own.images": real, "own.noise": torch.get_rng_state()})
    return loss * poisoned.pop() if poisoned and rank == 1 and self.steps == 2 else loss


def train(name, recipe=None, **options):
    fccgan.train(data, folder / name, recipe, set={"width": 4, "bases": 8}, device="cpu", quiet=True, **options)


Session.run, FCCGANLearner._critic_loss = run, critic_loss
train("whole", "lccgan++", steps=8)
train("timed", "progressive", minutes=0.02)
train("fast", steps=9, conditional=True)
train("parts", steps=4, conditional=True)
train("parts", steps=9, resume=True)
train("alone", steps=6, resume=True)
poisoned.append(float("nan"))
train("diverged", "cnn", steps=4)
try:
    train("narrow", batch_size=3)
except fccgan.UserError as error:
    (folder / f"narrow.{rank}").write_text(str(error))
average(gradients := [torch.arange(24.0).view(1, 2, 3, 4).to(memory_format=torch.channels_last) + 2 * rank], 2)
assert gradients[0].flatten().tolist() == list(range(1, 25))
