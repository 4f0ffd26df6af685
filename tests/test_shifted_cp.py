import numpy as np
import pytest
from helpers import planted_tensor
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from sttk_nipype import shifted_cp
from sttk_nipype.numerics import cp


def error(model, truth):
    return np.linalg.norm(model.to_tensor() - truth) / np.linalg.norm(truth)


def smooth_noise(seed, shape=(26, 28, 9, 30)):
    return gaussian_filter(np.random.default_rng(seed).standard_normal(shape), 1.5)


@pytest.mark.parametrize("whole_delays", [True, False])
def test_recovers_planted_models_that_plain_cp_cannot(whole_delays):
    tensors = [planted_tensor(seed, whole_delays=whole_delays) for seed in range(100)]
    assert np.mean([error(shifted_cp(tensor, 3), tensor) < 0.02 for tensor in tensors]) >= 0.95
    assert min(error(shifted_cp(tensor, 3, max_delay=0), tensor) for tensor in tensors[:20]) > 0.1


def test_recovers_planted_models_under_noise_of_equal_power():
    errors = []
    for seed in range(20):
        truth = planted_tensor(seed, (24, 26, 10, 40))
        noise = np.random.default_rng(seed).normal(0, truth.std(), truth.shape)
        errors.append(error(shifted_cp(truth + noise, 3), truth))
    assert np.mean(np.array(errors) < 0.06) >= 0.95


def test_delays_mean_what_the_model_says():
    delays, course = np.array([-2, -1, 0, 1, 2]), np.exp(-(((np.arange(32) - 12) / 3) ** 2))
    model = shifted_cp(np.ones((3, 4, 1, 1)) * np.array([np.roll(course, delay) for delay in delays]), 1)
    np.testing.assert_allclose(model.delays[:, 0], delays, atol=0.04)
    np.testing.assert_allclose(model.factors[3][:, 0], course / np.linalg.norm(course), atol=0.01)


@pytest.mark.parametrize("max_delay", [0, 4])
def test_no_sweep_raises_the_residual(monkeypatch, max_delay):
    # Watched inside the solver, since the result would hide a sweep that was undone.
    seen, sweep = [], cp.sweep

    def watched(*arguments):
        model, residual = sweep(*arguments)
        seen.append(residual)
        return model, residual

    monkeypatch.setattr(cp, "sweep", watched)
    tensor = smooth_noise(0)
    model = shifted_cp(tensor, 6, max_delay=max_delay, tol=0, max_sweeps=40)
    assert len(seen) > 20 and np.diff(seen).max() < 1e-6
    assert model.residuals[-1] == pytest.approx(error(model, tensor), abs=1e-5)


def test_same_factors_every_time_and_beside_other_ranks():
    tensor = smooth_noise(1)
    alone, together = shifted_cp(tensor, 4), cp.shifted_cp_ranks(tensor.copy(order="F"), range(1, 9))[4]
    for first, second in zip((*alone.factors, alone.delays), (*together.factors, together.delays), strict=True):
        np.testing.assert_array_equal(first, second)


@given(st.tuples(*[st.integers(1, 6)] * 4), st.integers(1, 8), st.sampled_from([1e-20, 1, 1e20]))
def test_any_shape_rank_and_gain_gives_a_sound_model(shape, rank, gain):
    tensor = np.pad(np.random.default_rng(0).standard_normal(shape), [(1, 0), (0, 2), (1, 1), (0, 0)]) * gain
    model = shifted_cp(tensor, rank)
    assert [factor.shape for factor in model.factors] == [(n, rank) for n in tensor.shape]
    assert error(model, tensor) == pytest.approx(model.residuals[-1], abs=5e-3)
    assert (np.diff(model.weights) <= 0).all() and np.ptp(model.delays, axis=0).max() <= 2 * cp.MAX_DELAY


@pytest.mark.parametrize("tensor", [np.zeros((2, 2, 2, 4)), np.full((2, 2, 2, 4), np.nan), np.ones((2, 2, 2))])
def test_refuses_what_it_cannot_factorise(tensor):
    with pytest.raises(ValueError, match="tensor"):
        shifted_cp(tensor, 1)
