"""Each of the paper's methods against a slow, literal statement of it."""

import tracemalloc

import numpy as np
import pytest
from scipy.linalg import orth
from scipy.ndimage import gaussian_filter
from sklearn.model_selection import cross_val_score

from sttk_nipype import InputError, STTKClassifier, TensorKernel, select_timepoints, shifted_cp, volume_energy
from sttk_nipype.formats.features import FeatureFiles, load_features, save_features
from sttk_nipype.methods import factor_kernel, get_method
from sttk_nipype.scans.cleaning import read_cleaned
from sttk_nipype.scans.images import Image
from sttk_nipype.settings import FeatureSettings

SHAPE = (7, 8, 6, 14)
PAPER_METHODS = ["sttk", "sttk-nonte", "sttk-permt", "s-dusk", "st-dusk", "fk", "skl"]


def run(seed):
    """Return a run whose brain, gain and mean image are its own."""
    rng = np.random.default_rng(seed)
    data = rng.uniform(1, 9) * (gaussian_filter(rng.standard_normal(SHAPE), 0.8) + rng.uniform(2, 3, (*SHAPE[:3], 1)))
    data[: seed % 2 + 1], data[:, -1], data[rng.random(SHAPE[:3]) < 0.1] = 0, 0, 0
    return data


RUNS = [run(seed) for seed in range(5)]


def demeaned(data):
    return data - data.mean(axis=3, keepdims=True)


def unfoldings(tensor):
    return [np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1) for mode in range(4)]


def literal_cp_kernel(x, y, sigma, max_delay):
    def components(tensor):
        model = shifted_cp(tensor / np.linalg.norm(tensor), 2, max_delay=max_delay)
        for r, weight in enumerate(model.weights):
            vectors = [factor[:, r] for factor in model.factors]
            if tensor.shape[3] == 1:
                vectors = [vectors[0], vectors[1], vectors[2] * vectors[3]]
            yield [vector * weight ** (1 / len(vectors)) for vector in vectors]

    def product(p, q):
        return np.prod([np.exp(-((u - v) ** 2).sum() / (2 * sigma**2)) for u, v in zip(p, q, strict=True)])

    return sum(product(p, q) for p in components(x) for q in components(y))


def literal_fk(x, y, sigma):
    value = 1
    for first, second in zip(unfoldings(demeaned(x)), unfoldings(demeaned(y)), strict=True):
        v, w = orth(first.T, 1e-6), orth(second.T, 1e-6)
        value *= np.exp(-(np.linalg.norm(v @ v.T - w @ w.T) ** 2) / (2 * sigma**2))
    return value


def literal_skl(x, y, sigma):
    def normals(tensor):
        for samples in unfoldings(tensor / np.linalg.norm(tensor)):
            variances, directions = np.linalg.eigh(np.cov(samples, bias=True))
            variances[:-2] = variances[:-2].mean()
            yield samples.mean(axis=1), directions @ np.diag(variances) @ directions.T

    def kl(p, q):
        inverse, offset = np.linalg.inv(q[1]), p[0] - q[0]
        log_ratio = np.linalg.slogdet(q[1])[1] - np.linalg.slogdet(p[1])[1]
        return (np.trace(inverse @ p[1]) + offset @ inverse @ offset - len(offset) + log_ratio) / 2

    return np.prod(
        [np.exp(-(kl(p, q) + kl(q, p)) / 2 / (2 * sigma**2)) for p, q in zip(normals(x), normals(y), strict=True)]
    )


LITERAL = {
    "sttk-nonte": lambda x, y, sigma: literal_cp_kernel(demeaned(x), demeaned(y), sigma, 4),
    "st-dusk": lambda x, y, sigma: literal_cp_kernel(demeaned(x), demeaned(y), sigma, 0),
    "s-dusk": lambda x, y, sigma: literal_cp_kernel(x.mean(3, keepdims=True), y.mean(3, keepdims=True), sigma, 0),
    "fk": literal_fk,
    "skl": lambda x, y, sigma: literal_skl(demeaned(x), demeaned(y), sigma),
}


@pytest.mark.parametrize("name", LITERAL)
def test_equals_its_formula(monkeypatch, name):
    monkeypatch.setattr(factor_kernel, "_BLOCK_VOLUMES", 2 * SHAPE[3])
    sigma = 4 if name == "fk" else 1
    expected = [[LITERAL[name](x, y, sigma) for y in RUNS] for x in RUNS]
    fitted = TensorKernel(name, rank=2, sigma=sigma).fit(RUNS)
    np.testing.assert_allclose(fitted.transform(RUNS[1:]), expected[1:], rtol=2e-3)
    features = [get_method(name).run_features(read_cleaned(Image(each)), fitted.settings_) for each in RUNS]
    np.testing.assert_allclose(get_method(name).kernels(features, None, [fitted.parameters_])[0], expected, rtol=2e-3)


def test_skl_equals_its_formula_where_the_means_matter():
    expected = [[literal_skl(x, y, 32) for y in RUNS] for x in RUNS]
    np.testing.assert_allclose(
        TensorKernel("skl", rank=2, sigma=32, keep_mean=True).fit_transform(RUNS), expected, rtol=1e-3
    )


def test_permt_is_sttk_on_volumes_that_each_run_and_seed_shuffles_its_own_way():
    method, scans = get_method("sttk-permt"), [read_cleaned(Image(data)) for data in RUNS]

    def order(scan, seed=0):
        return method.extract(scan, FeatureSettings(timepoints=14, random_seed=seed)).volumes

    assert len({tuple(order(scan, seed)) for scan in scans for seed in (0, 1)}) == 10
    tensors = []
    for data, scan in zip(RUNS, scans, strict=True):
        assert sorted(order(scan)) == list(range(14))
        shuffled = demeaned(data)[..., order(scan)]
        tensors.append(shuffled[..., select_timepoints(*volume_energy(shuffled), 8)])
    expected = [[literal_cp_kernel(x, y, 1, 4) for y in tensors] for x in tensors]
    np.testing.assert_allclose(
        TensorKernel("sttk-permt", rank=2, timepoints=8).fit_transform(RUNS), expected, rtol=2e-3
    )


@pytest.mark.parametrize("name", PAPER_METHODS)
def test_finds_a_difference_that_it_can_see_and_not_one_that_it_cannot(name):
    """s-dusk sees the mean image alone, and the others the fluctuations alone."""
    labels, course = np.arange(30) % 2, np.sin(np.arange(14) * 0.9)
    blobs = np.zeros((2, *SHAPE[:3], 1))
    blobs[0, 2:4, 1:4, 1:3] = blobs[1, 4:6, 3:6, 3:5] = 12

    def area(pattern):
        rng = np.random.default_rng(0)
        scans = [100 + rng.standard_normal(SHAPE) + blobs[label] * pattern * rng.uniform(0.8, 1.2) for label in labels]
        return cross_val_score(STTKClassifier(name, rank=(1, 2), timepoints=8), scans, labels, scoring="roc_auc").mean()

    in_mean, in_fluctuations = area(1), area(course - course.mean())
    seen, unseen = (in_mean, in_fluctuations) if name == "s-dusk" else (in_fluctuations, in_mean)
    assert seen > 0.95 and unseen < 0.8


@pytest.mark.parametrize(
    ("name", "scans", "reason"),
    [("fk", [RUNS[0], RUNS[1][..., :9]], "9 to 14 volumes"), ("s-dusk", [demeaned(RUNS[0])], "demeaned")],
)
def test_an_estimator_says_why_a_method_does_not_apply(name, scans, reason):
    with pytest.raises(InputError, match=reason):
        TensorKernel(name).fit(scans)


def test_fk_does_not_hold_the_cohort(tmp_path, monkeypatch):
    monkeypatch.setattr(factor_kernel, "_BLOCK_BYTES", 400_000)
    # The recently read files take a fixed 200 MB, which this small cohort would fit into.
    monkeypatch.setattr("sttk_nipype.formats.features._recent_features", lambda path, *_: load_features(path))
    method, rng, paths = get_method("fk"), np.random.default_rng(0), [tmp_path / f"{n}.npz" for n in range(24)]
    for path in paths:
        scan = read_cleaned(Image(rng.standard_normal((10, 10, 10, 50))))
        save_features(path, method.features(scan, None, FeatureSettings()))
    tracemalloc.start()
    method.kernels(FeatureFiles(paths), None, [{"sigma": 8}])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.45 * sum(path.stat().st_size for path in paths)
