import cvxpy
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fccgan.latent.coding import LCC, Objective


@pytest.mark.parametrize("q", [2, 3])
@pytest.mark.parametrize(("dimensions", "bases", "scale"), [(2, 8, 1.0), (6, 16, 0.3), (30, 12, 0.1), (6, 16, 5.0)])
def test_codings_match_a_convex_solver(q, dimensions, bases, scale):
    points = 3 + scale * torch.randn(200, dimensions, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    lcc = LCC(bases, Objective(q, 1.5, 0.7)).fit(points)
    best = []
    for point in points[:12].numpy():
        weights, prices = cvxpy.Variable(bases), np.linalg.norm(lcc.bases.numpy() - point, axis=1) ** q
        cost = 3 * cvxpy.norm(point - weights @ lcc.bases.numpy()) + 0.7 * prices @ cvxpy.abs(weights)
        best.append(cvxpy.Problem(cvxpy.Minimize(cost), [cvxpy.sum(weights) == 1]).solve())
    ours = lcc.objective(points[:12], lcc.bases, lcc.encode(points[:12]))
    assert ours.numpy() == pytest.approx(best, rel=0.01)


@settings(max_examples=30)
@given(st.integers(1, 60), st.integers(1, 8), st.integers(1, 20), st.sampled_from([2, 3]), st.integers(1, 3))
def test_objective_never_rises_and_codings_sum_to_one(count, dimensions, bases, q, repeats):
    points = torch.randn(count, dimensions, generator=torch.Generator().manual_seed(count)).repeat(repeats, 1)
    lcc = LCC(bases, Objective(q)).fit(points)
    assert len(lcc.bases) == min(count, bases) and (np.diff(lcc.history) <= 1e-5).all()
    assert lcc.encode(points).sum(1).numpy() == pytest.approx(1, abs=1e-4)
