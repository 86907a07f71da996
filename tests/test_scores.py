"""Our scores against torch-fidelity's, and against their definitions, on the same features."""

import pytest
import torch
from torch_fidelity import metric_fid, metric_isc, metric_kid, metric_prc

from fccgan.metrics.scores import frechet_distance, inception_score, intra_class_distance, pair_scores


@pytest.mark.parametrize(("count", "dimensions"), [(2100, 16), (40, 128), (300, 64)])
def test_agreement(count, dimensions):
    torch.manual_seed(0)
    mixing = torch.randn(8, dimensions)
    fake, real = (0.3 + 1.2 * torch.randn(count, 8)).matmul(mixing).relu(), torch.randn(count, 8).matmul(mixing).relu()
    ours = pair_scores(fake, real)
    statistics = map(metric_fid.fid_features_to_statistics, (fake, real))
    fd = metric_fid.fid_statistics_to_metric(*statistics, False)["frechet_inception_distance"]
    kid = metric_kid.kid_features_to_metric(fake.double(), real.double(), kid_subsets=1, kid_subset_size=count)
    balls = metric_prc.prc_features_to_metric(fake, real)
    assert frechet_distance(fake, real) == pytest.approx(fd, rel=1e-4)
    assert ours["kid"] == pytest.approx(kid["kernel_inception_distance_mean"], rel=1e-3)
    assert [ours["precision"], ours["recall"]] == pytest.approx([balls["precision"], balls["recall"]], abs=1e-3)
    assert inception_score(fake, seed=2020) == pytest.approx(
        metric_isc.isc_features_to_metric(fake)["inception_score_mean"]
    )

    inside = torch.cdist(fake, real) < torch.cdist(real, real).kthvalue(6).values
    assert ours["density"] == pytest.approx(int(inside.sum()) / (5 * count), abs=1e-3)
    assert ours["coverage"] == pytest.approx(int(inside.any(0).sum()) / count, abs=1e-3)


def test_kid_of_gaussians_has_its_closed_form():
    # In one dimension, (xy + 1)³ weighs the differences of the first three moments by 3, 3 and 1.
    torch.manual_seed(0)
    assert pair_scores(1 + torch.randn(8000, 1), torch.randn(6000, 1))["kid"] == pytest.approx(3 + 3 + 16, rel=0.1)


def test_a_missing_class_has_no_distance():
    real, labels = torch.randn(40, 3), torch.arange(40) % 2
    assert intra_class_distance(real[::2] + 1, labels[::2], real, labels) == {0: pytest.approx(3), 1: None}
