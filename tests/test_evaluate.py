import json
import socket

import numpy as np
import pytest
import timm
import torch
import torch_fidelity
from scipy.ndimage import gaussian_filter
from timm.models._hub import save_for_hf
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

import fccgan
from fccgan.data.images import load_images
from fccgan.metrics.features import Extractor, as_rgb
from fccgan.metrics.judge import Judge


@pytest.mark.parametrize("features", ["classifier", "dinov2"])
def test_faults_move_the_right_scores(sample, features):
    count = 500 if features == "classifier" else 100
    real = load_images(list(zip(sample.pixels[:2000], sample.labels, strict=False)))
    judge, unseen = Judge(real, features, count), sample.pixels[2000 : 2000 + count]
    same = judge(unseen)
    dropped = judge(sample.pixels[2000:][np.isin(sample.labels[2000:], [1, 5])][:count])
    noisy = judge((unseen + np.random.default_rng(0).normal(0, 90, unseen.shape)).clip(0, 255).astype(np.uint8))
    blurred = judge(gaussian_filter(unseen, (0, 2.5, 2.5, 0)))
    assert same["precision"] > 0.75 and same["recall"] > 0.75 and same["copied"] < 0.02
    for worse in dropped, noisy, blurred:
        assert (
            worse["fd"] > 1.5 * same["fd"] and worse["kid"] > abs(same["kid"]) and worse["coverage"] < same["coverage"]
        )
    assert dropped["recall"] < same["recall"] - 0.2 and dropped["precision"] > 0.7
    assert noisy["density"] < same["density"] and blurred["recall"] < same["recall"]
    assert judge(real.pixels[:count])["authenticity"] == 0
    if features == "classifier":
        assert dropped["is"] < same["is"] / 2 and same["intra_fd"] < (noisy["intra_fd"] or np.inf)
    else:
        assert same["is"] is None


def test_json_protocol_and_uint8_samples(cli, trained, small, tmp_path):
    arguments = "--against", small, "--features", "classifier", "-n", 40, "--json"
    status, out, _ = cli("evaluate", trained.folder, *arguments)
    scores = json.loads(out)
    assert status == 0 and all(
        np.isfinite(scores[key]) for key in ("fd", "kid", "precision", "recall", "density", "coverage", "is")
    )
    assert {"features", "weights_sha256", "resize", "generated", "real", "seed", "accuracy", "note"} <= scores[
        "protocol"
    ].keys()
    trained.sample(40, out=tmp_path / "samples.npz")
    assert json.loads(cli("evaluate", tmp_path / "samples.npz", *arguments)[1]) == scores


def test_sizes_and_channels_take_one_road(small):
    pixels = load_images(small).pixels
    same = fccgan.evaluate(pixels, small, "classifier")
    larger = fccgan.evaluate(pixels.repeat(2, 1).repeat(2, 2).repeat(3, 3), small, "classifier")
    assert same["fd"] < 1e-3 and larger["protocol"] == same["protocol"] and larger["copied"] > 0.9


def test_real_features_are_cached_by_content(small, monkeypatch):
    images = load_images(small)
    pairs = list(zip(images.pixels.copy(), images.labels, strict=True))
    first, calls, extract = Judge(load_images(pairs), "classifier", 30), [], Extractor.__call__
    monkeypatch.setattr(Extractor, "__call__", lambda *arguments: calls.append(1) or extract(*arguments))
    assert torch.equal(Judge(load_images(pairs), "classifier", 30).features, first.features) and not calls
    pairs[0][0][0, 0] += 1
    Judge(load_images(pairs), "classifier", 30)
    assert calls == [1]


def test_inception_is_wired_like_torch_fidelity(sample, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        torch.save({}, path := tmp_path / "inception.pth")
        network = FeatureExtractorInceptionV3("inception", ["2048"], path)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    torch.save(network.state_dict(), path)
    fake, real = sample.pixels[:10], sample.pixels[10:20]

    class Stack(torch.utils.data.TensorDataset):
        def __getitem__(self, index):
            return self.tensors[0][index]

    theirs = torch_fidelity.calculate_metrics(
        input1=Stack(as_rgb(fake)),
        input2=Stack(as_rgb(real)),
        cuda=False,
        fid=True,
        isc=True,
        rng_seed=0,
        feature_extractor_weights_path=str(path),
        cache=False,
        verbose=False,
        save_cpu_ram=True,
    )
    ours = fccgan.evaluate(fake, real, str(path))
    assert ours["protocol"]["features"] == "inception"
    assert [ours["fd"], ours["is"]] == pytest.approx(
        [theirs["frechet_inception_distance"], theirs["inception_score_mean"]], rel=1e-3
    )


def test_timm_model_from_a_folder(small, tmp_path):
    save_for_hf(timm.create_model("test_resnet"), tmp_path / "model", safe_serialization=True)
    assert fccgan.evaluate(small, small, str(tmp_path / "model"), n=12)["is"] >= 1


def test_failed_download_is_one_line(cli, small, tmp_path, monkeypatch):
    def offline(*arguments, **options):
        raise socket.gaierror("Name or service not known")

    monkeypatch.setattr(torch.hub, "load_state_dict_from_url", offline)
    status, out, error = cli("evaluate", small, "--against", small, "--features", "inception")
    assert (
        (status, out, error.count("\n")) == (2, "", 1) and "'inception'" in error and "--features classifier" in error
    )


def test_weights_that_would_run_code_are_refused(small, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weight": Trap()}, tmp_path / "weights.pth")
    with pytest.raises(fccgan.UserError):
        fccgan.evaluate(small, small, str(tmp_path / "weights.pth"))
    assert not (tmp_path / "ran").exists()
