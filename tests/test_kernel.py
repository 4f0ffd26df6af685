from dataclasses import replace

import numpy as np
import pytest
from helpers import planted_tensor

from sttk_nipype import shifted_cp, sttk_kernel
from sttk_nipype.numerics import kernels
from sttk_nipype.settings import SIGMAS

TENSORS = [planted_tensor(seed, (6, 7, 5, 16)) for seed in range(7)]
MODELS = [shifted_cp(tensor, 2 + seed % 2) for seed, tensor in enumerate(TENSORS)]


def equation_4_14(x, y, sigma):
    def component(index, r):
        vectors = [factor[:, r].copy() for factor in MODELS[index].factors]
        for spatial in vectors[:3]:
            if spatial[np.abs(spatial).argmax()] < 0:
                spatial *= -1
                vectors[3] *= -1
        weight = MODELS[index].weights[r] / np.linalg.norm(TENSORS[index])
        return [vector / np.linalg.norm(vector) * weight**0.25 for vector in vectors]

    total = 0
    for p in range(len(MODELS[x].weights)):
        for q in range(len(MODELS[y].weights)):
            pairs = zip(component(x, p), component(y, q), strict=True)
            total += np.prod([np.exp(-np.sum((u - v) ** 2) / (2 * sigma**2)) for u, v in pairs])
    return total


@pytest.mark.parametrize("block", [40, kernels._BLOCK_PAIRS])
@pytest.mark.parametrize("sigma", SIGMAS)
def test_equals_the_papers_equation_and_is_positive_semidefinite(monkeypatch, sigma, block):
    monkeypatch.setattr(kernels, "_BLOCK_PAIRS", block)
    expected = np.array([[equation_4_14(x, y, sigma) for y in range(7)] for x in range(7)])
    np.testing.assert_allclose(sttk_kernel(MODELS, sigma=sigma), expected, atol=1e-5)
    np.testing.assert_allclose(sttk_kernel(MODELS[:3], MODELS[2:], sigma=sigma), expected[:3, 2:], atol=1e-5)
    assert np.linalg.eigvalsh(sttk_kernel(MODELS + MODELS[:2], sigma=sigma)).min() > -1e-9


def test_ignores_order_sign_and_gain():
    model, signs = MODELS[1], [[-1, 1, 1], [-1, -1, 1], [1, 1, -1], [1, -1, -1]]
    flipped = replace(model, factors=tuple(f * sign for f, sign in zip(model.factors, signs, strict=True)))
    reordered = replace(model, weights=model.weights[::-1], factors=tuple(f[:, ::-1] for f in model.factors))
    rows = sttk_kernel([model, flipped, reordered, shifted_cp(731 * TENSORS[1], 3)], MODELS, sigma=1)
    np.testing.assert_allclose(rows, np.tile(rows[0], (4, 1)), rtol=1e-3)


def test_refuses_tensors_of_other_shapes():
    with pytest.raises(ValueError, match="differ in shape"):
        sttk_kernel([MODELS[0], shifted_cp(TENSORS[0][..., :9], 2)], sigma=1)
