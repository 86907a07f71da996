"""Every layer of the FCC-GAN paper's Tables 11 to 18, with the misprints mended as the networks' page lists."""

import pytest
import torch
from torch import nn

from fccgan.nets.pooling import PooledConv2d
from fccgan.recipes import get_recipe
from fccgan.run.networks import build_critic, build_generator

NAMES = {nn.BatchNorm1d: "BN", nn.BatchNorm2d: "BN", nn.ReLU: "ReLU", nn.LeakyReLU: "LReLU", nn.Tanh: "Tanh"}


def describe(network, values):
    """The layers in the tables' notation, with each map's side after an @."""
    words = []

    def note(layer, inputs, output):
        if isinstance(layer, nn.Linear):
            words.append(f"FC({output.shape[1]})")
        elif isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            kind = "CONVT" if isinstance(layer, nn.ConvTranspose2d) else "CONV"
            pool = "+POOL" if isinstance(layer, PooledConv2d) else ""
            words.append(f"{kind}({output.shape[1]},{layer.kernel_size[0]},{layer.stride[0]}){pool}@{output.shape[2]}")
        elif isinstance(layer, nn.Unflatten):
            words.append(f"R({output.shape[2]},{output.shape[3]},{output.shape[1]})")
        elif type(layer) in NAMES:
            assert getattr(layer, "negative_slope", 0.2) == 0.2
            words.append(NAMES[type(layer)])

    for layer in network.modules():
        layer.register_forward_hook(note)
    network(values)
    return " ".join(words)


# CONVT(c,k,1) of a 1×1 map is FC(c·k·k) and a reshape; CONV(1,k,1) of a k×k map is FC(1).
MAPPING, HEAD = "FC(64) ReLU FC(512) ReLU", "FC(512) LReLU FC(64) LReLU FC(16) LReLU FC(1)"
UP = {
    28: "CONVT(64,3,2)@7 BN ReLU CONVT(32,3,2)@14 BN ReLU CONVT({c},3,2)@28 Tanh",
    32: "CONVT(128,4,2)@8 BN ReLU CONVT(64,4,2)@16 BN ReLU CONVT({c},4,2)@32 Tanh",
    64: "CONVT(256,4,2)@8 BN ReLU CONVT(128,4,2)@16 BN ReLU CONVT(64,4,2)@32 BN ReLU CONVT({c},4,2)@64 Tanh",
    "deep": "CONV(256,3,1)@4 BN ReLU CONVT(128,4,2)@8 BN ReLU CONV(128,3,1)@8 BN ReLU CONVT(64,4,2)@16 BN ReLU "
    "CONV(64,3,1)@16 BN ReLU CONVT({c},4,2)@32 Tanh",
}
DOWN = {
    28: "CONV(32,3,2)@14 BN LReLU CONV(64,3,2)@7 BN LReLU CONV(128,3,2)@3 BN LReLU",
    32: "CONV(64,4,2)@16 BN LReLU CONV(128,4,2)@8 BN LReLU CONV(256,4,2)@4 BN LReLU",
    64: "CONV(64,4,2)@32 BN LReLU CONV(128,4,2)@16 BN LReLU CONV(256,4,2)@8 BN LReLU CONV(512,4,2)@4 BN LReLU",
    "deep": "CONV(64,3,1)@32 BN LReLU CONV(64,4,2)@16 BN LReLU CONV(128,3,1)@16 BN LReLU CONV(128,4,2)@8 BN LReLU "
    "CONV(256,3,1)@8 BN LReLU CONV(256,4,2)@4 BN LReLU",
}
START = {28: (1152, "R(3,3,128)"), 32: (4096, "R(4,4,256)"), 64: (8192, "R(4,4,512)")}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("table", [28, 32, 64, "deep"])
@pytest.mark.parametrize("name", ["cnn", "fcc-s", "fcc-p"])
def test_layers(name, table, channels):
    deep, size = table == "deep", 32 if table == "deep" else table
    recipe, shape = get_recipe(name, generator_deep=deep, critic_deep=deep), (size, size, channels)
    units, reshape = START[size]
    first = f"FC({units}) {reshape} BN ReLU" if name == "cnn" else f"{MAPPING} FC({units}) BN {reshape}"
    down = DOWN[table].replace(",2)@", ",1)+POOL@") if name == "fcc-p" else DOWN[table]
    assert (
        describe(build_generator(recipe, shape, 100), torch.randn(2, 100)) == f"{first} {UP[table].format(c=channels)}"
    )
    critic = describe(build_critic(recipe, shape), torch.randn(2, channels, size, size))
    assert critic == f"{down} {'FC(1)' if name == 'cnn' else HEAD}"
