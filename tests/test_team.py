"""Two CPU processes under torchrun."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from test_resume import progress, wait_for

import fccgan

TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node",
    "2",
    "--standalone",
    "--local-addr",
    "127.0.0.1",
]


def test_two_processes_train_one_run(small, tmp_path):
    fccgan.train(small, tmp_path / "alone", steps=3, set={"width": 4, "bases": 8}, device="cpu", quiet=True)
    done = subprocess.run(
        [*TORCHRUN, Path(__file__).with_name("team_worker.py"), small, tmp_path],
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    for name, steps in {"whole": 8, "timed": None, "fast": 9, "alone": 6, "diverged": 4}.items():
        first, second = (load_file(tmp_path / f"{name}.{rank}") for rank in (0, 1))
        assert not any(torch.equal(first.pop(own), second.pop(own)) for own in ("own.images", "own.noise"))
        torch.testing.assert_close(first, second, rtol=0, atol=0)
        assert first["steps"].tolist() == [steps or fccgan.load(tmp_path / name).manifest.steps, name == "diverged"]
    torch.testing.assert_close(*(load_file(tmp_path / f"{name}.1") for name in ("fast", "parts")), rtol=0, atol=0)
    assert done.stderr.count("Going back") == 1
    assert all("at most 1 processes" in (tmp_path / f"narrow.{rank}").read_text() for rank in (0, 1))
    assert not (tmp_path / "narrow").exists()
    alone = fccgan.train(out=tmp_path / "fast", steps=12, resume=True, quiet=True).manifest
    assert (alone.steps, alone.settings.batch_size) == (12, 32)


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGTERM")
def test_the_command_saves_when_torchrun_is_stopped(small, tmp_path):
    command = [*TORCHRUN, "-m", "fccgan", "train", small, "--out", tmp_path, "--device", "cpu", "--set", "width=4"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for(process, tmp_path, "gan")
        process.send_signal(signal.SIGTERM)
        error = process.communicate(timeout=60)[1]
    assert error.count("on 2 cpu processes") == error.count("To go on") == 1
    assert progress(tmp_path)["steps"] > 0
