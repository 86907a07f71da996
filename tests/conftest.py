import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import fccgan
from fccgan.cli import main
from fccgan.data.images import load_images

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["FCCGAN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def sample(private_cache):
    return load_images()


@pytest.fixture(scope="session")
def small(sample, tmp_path_factory):
    """An .npz of 200 labelled images of 16 px."""
    path = tmp_path_factory.mktemp("data") / "small.npz"
    np.savez(path, images=load_images(sample.pixels[:200], 16).pixels, labels=sample.labels[:200])
    return path


@pytest.fixture(scope="session")
def trained(small, tmp_path_factory):
    """A tiny conditional run. Tests copy it before they change it."""
    return fccgan.train(small, tmp_path_factory.mktemp("run"), steps=30, set={"width": 4}, conditional=True, quiet=True)


@pytest.fixture
def pets(sample, tmp_path):
    """A folder of twelve PNGs in two class folders, whose sorted order is the sample's."""
    for index, image in enumerate(sample.pixels[:12]):
        folder = tmp_path / "pets" / ("cats" if index < 6 else "dogs")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(folder / f"{index:02}.png")
    return tmp_path / "pets"


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and returns its status, stdout and stderr."""

    def run(*arguments):
        capsys.readouterr()
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run


@pytest.fixture
def spawn():
    """Starts a command as a process of its own."""
    started = []

    def start(*arguments, prelude="", **options):
        code = f"{prelude}\nimport sys; from fccgan.cli import main; sys.exit(main())"
        command = [sys.executable, "-c", code, *map(str, arguments)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
