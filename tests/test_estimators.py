import pickle
import subprocess
import sys

import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from helpers import code_blocks
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils import estimator_checks
from studies import described, tiny_run

from sttk_nipype import (
    InputError,
    STTKClassifier,
    STTKRegressor,
    TensorKernel,
    feature_cache,
    load_factors,
    select_timepoints,
    shifted_cp,
    sttk_kernel,
    volume_energy,
)
from sttk_nipype.evaluation import search
from sttk_nipype.formats.features import save_features
from sttk_nipype.methods import sttk

Y = np.array(["control", "patient"] * 10)


@pytest.fixture(scope="module")
def scans():
    return [tiny_run(seed, 2.0 * (label == "patient"), length=50 + seed % 3 * 5) for seed, label in enumerate(Y)]


@pytest.fixture
def factorised(monkeypatch):
    calls, original = [], sttk.shifted_cp_ranks
    monkeypatch.setattr(sttk, "shifted_cp_ranks", lambda *a, **k: calls.append(1) or original(*a, **k))
    feature_cache._cache.clear()
    return calls


def test_grid_search_over_a_pipeline_factorises_each_scan_once(scans, factorised):
    pipeline = make_pipeline(TensorKernel(rank=1, timepoints=10), SVC(kernel="precomputed"))
    found = GridSearchCV(pipeline, {"tensorkernel__sigma": [1, 2], "svc__C": [1, 8]}, scoring="roc_auc").fit(scans, Y)
    assert found.best_score_ > 0.85
    assert len(factorised) == len(scans)


def test_classifier_cross_validates_and_factorises_each_scan_once(scans, factorised):
    classifier = clone(STTKClassifier(rank=(1, 2), timepoints=10))
    assert cross_val_score(classifier, scans, Y, scoring="roc_auc").mean() > 0.85
    assert len(factorised) == len(scans)


def test_classifier_is_svc_on_the_kernel_but_for_its_threshold_and_scale(scans):
    ours = STTKClassifier(rank=2, sigma=1, C=4, timepoints=10).fit(scans[:15], Y[:15])
    svc = SVC(kernel="precomputed", C=4, class_weight="balanced")
    theirs = make_pipeline(TensorKernel(rank=2, timepoints=10), svc).fit(scans[:15], Y[:15])
    restored = pickle.loads(pickle.dumps(ours))
    assert np.corrcoef(restored.decision_function(scans), theirs.decision_function(scans))[0, 1] > 0.9999


def test_kernel_equals_the_functions_for_arrays_images_and_paths(scans, tmp_path):
    models = []
    for scan in scans[:3]:
        tensor = scan - scan.mean(axis=3, keepdims=True, dtype=float)
        models.append(shifted_cp(tensor[..., select_timepoints(*volume_energy(tensor), 10)], 2))
    images = [nb.Nifti1Image(scan, np.eye(4)).as_reoriented([[1, -1], [0, 1], [2, 1]]) for scan in scans[:3]]
    for number, image in enumerate(images):
        image.to_filename(tmp_path / f"{number}.nii.gz")
    for X in (scans[:3], images, sorted(tmp_path.iterdir())):
        kernel = TensorKernel(rank=2, timepoints=10).fit_transform(X)
        np.testing.assert_allclose(kernel, sttk_kernel(models, sigma=1), rtol=2e-3)


def test_a_changed_array_is_factorised_again_and_a_folder_outlives_the_process(scans, factorised, tmp_path):
    scan, kernel = scans[0].copy(), TensorKernel(rank=1, memory=tmp_path)
    kernel.fit([scan])
    feature_cache._cache.clear()
    kernel.transform([scan])
    assert len(factorised) == 1
    scan[5, 5, 5, 3] += 1
    kernel.transform([scan])
    assert len(factorised) == 2


def test_clear_errors(scans):
    with pytest.raises(NotFittedError):
        STTKClassifier().predict(scans)
    with pytest.raises(InputError, match="fewer than the 200"):
        STTKClassifier(timepoints=200).fit(scans, Y)
    with pytest.raises(InputError, match="scan 0 of X and scan 4 of X"):
        STTKClassifier("sttk-net", t_r=2).fit([*scans[:4], scans[0]], Y[:5])
    with pytest.raises(InputError, match="width is no parameter of sttk"):
        TensorKernel(rank=1, parameters={"width": 1}).fit(scans[:2])
    with pytest.raises(InputError, match="not on the grid"):
        TensorKernel(rank=1).fit(scans[:2]).transform([scans[0][1:]])


@pytest.mark.parametrize("change", [{"sigma": [0.5, 2]}, {"rank": (1, 2)}, {"parameters": {"sigma": [1, 2]}}])
def test_a_kernel_takes_one_value_of_each_parameter(scans, change):
    with pytest.raises(InputError, match="takes one value"):
        TensorKernel(**change).fit(scans[:2])


def test_covariates_travel_through_cross_validation_in_a_data_frame(scans):
    covariates = pd.DataFrame({"age": np.random.default_rng(0).uniform(20, 60, 20)})
    X = covariates.assign(image=scans)
    classifier = STTKClassifier("sttk-net", t_r=2, regress_out=["age"], power=2, C=1, folds=2)
    split = (np.arange(12), np.arange(12, 20))
    assert cross_val_score(classifier, X, Y, cv=[split], scoring="roc_auc", error_score="raise")[0] > 0.8
    expected = classifier.fit(scans[:12], Y[:12], covariates=covariates[:12]).decision_function(
        scans[12:], covariates[12:]
    )
    np.testing.assert_array_equal(classifier.fit(X[:12], Y[:12]).decision_function(X[12:]), expected)
    with pytest.raises(InputError, match=r"age.*data frame"):
        classifier.predict(scans[12:])


def test_the_manuals_data_frame_example_runs(template_output, monkeypatch):
    monkeypatch.chdir(template_output.parent)
    namespace = {}
    exec(code_blocks("docs/python.md", "scikit-learn", "python")[1], namespace)
    assert np.isfinite(namespace["areas"]).tolist() == [True, True]


def test_a_rare_class_is_found():
    ill = np.arange(44) % 4 == 0
    ill[32:] = True
    scans = [tiny_run(seed, 0.7 * own) for seed, own in enumerate(ill)]
    assert STTKClassifier("sttk-net", t_r=2).fit(scans[:32], ill[:32]).predict(scans[32:]).mean() > 0.8


def test_groups_stay_whole_in_the_inner_folds(scans, monkeypatch):
    groups = np.arange(20) % 10
    seen = []
    fit = search.grid_scores
    monkeypatch.setattr(search, "grid_scores", lambda *given: seen.append(given[2:4]) or fit(*given))
    STTKClassifier("sttk-net", t_r=2).fit(scans, Y, groups=groups)
    assert seen and not any(set(groups[train]) & set(groups[test]) for train, test in seen)


@pytest.mark.parametrize("state", [None, np.random.RandomState(0)])
def test_a_method_that_shuffles_takes_any_random_state(scans, state):
    fitted = STTKClassifier("sttk-permt", rank=1, sigma=1, random_state=state).fit(scans[:6], Y[:6])
    first = fitted.decision_function(scans[6:8])
    feature_cache._cache.clear()
    np.testing.assert_array_equal(fitted.decision_function(scans[6:8]), first)


def test_the_regressor_is_kernel_ridge_with_its_weights(scans):
    rng = np.random.default_rng(0)
    target = (Y == "patient") + rng.standard_normal(20)
    weights = rng.uniform(0.1, 3, 15) * (np.arange(15) > 1)
    ours = STTKRegressor(rank=1, sigma=1, C=2, timepoints=10).fit(scans[:15], target[:15], sample_weight=weights)
    kernel = TensorKernel(rank=1, timepoints=10).fit(scans[:15]).transform(scans) + 1e6  # An unpenalised intercept.
    theirs = KernelRidge(1 / 2, kernel="precomputed").fit(kernel[:15], target[:15], weights)
    np.testing.assert_allclose(ours.predict(scans[15:]), theirs.predict(kernel[15:]), atol=2e-3)


def test_a_scan_without_weight_does_not_count_and_probabilities_follow_the_score(scans):
    classifier = STTKClassifier("sttk-net", t_r=2)
    expected = clone(classifier).fit(scans[:14], Y[:14]).decision_function(scans[16:])
    classifier.fit(scans[:16], [*Y[:14], *Y[15:13:-1]], sample_weight=[1] * 14 + [0] * 2)
    np.testing.assert_allclose(classifier.decision_function(scans[16:]), expected, atol=0.01)
    chances = classifier.predict_proba(scans[16:])
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert np.array_equal(chances[:, 1].argsort(), expected.argsort()) and np.ptp(chances[:, 1]) > 0.3


def test_factor_files_are_not_computed_again(tmp_path, factorised):
    files = [tmp_path / f"{seed}_factors.npz" for seed in range(3)]
    for seed, file in enumerate(files):
        save_features(file, described("sttk", seed))
    factorised.clear()
    expected = sttk_kernel([load_factors(file)[2] for file in files], sigma=1)
    np.testing.assert_allclose(TensorKernel(rank=2).fit_transform(files), expected, 1e-6)
    assert not factorised
    with pytest.raises(InputError, match=r"holds the ranks \[1, 2\]"):
        TensorKernel(rank=3).fit(files)
    with pytest.raises(InputError, match=r"timepoints=9, but .*0_factors\.npz requires timepoints=14"):
        TensorKernel(rank=2, timepoints=9).fit(files)
    with pytest.raises(InputError, match="those of connectome are needed"):
        TensorKernel("connectome").fit(files)


# The other checks pass tables of numbers, and a scan has four dimensions.
API_CHECKS = [
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_no_attributes_set_in_init",
    "check_set_params",
    "check_parameters_default_constructible",
    "check_get_params_invariance",
    "check_valid_tag_types",
    "check_mixin_order",
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_estimator_tags_renamed",
    "check_estimators_unfitted",
]


@pytest.mark.parametrize("kind", [STTKClassifier, STTKRegressor, TensorKernel])
def test_scikit_learns_conventions(scans, kind):
    for name in API_CHECKS:
        getattr(estimator_checks, name)(kind.__name__, kind())
    estimator = kind("sttk-net", t_r=2)
    before = estimator.get_params()
    apply = getattr(estimator.fit(scans[:8], np.arange(8) % 2), "transform" if kind is TensorKernel else "predict")
    assert estimator.get_params() == before and all(name.endswith("_") for name in vars(estimator).keys() - before)
    together = apply(scans[8:11])
    np.testing.assert_allclose(apply(scans[10:8:-1]), together[:0:-1], atol=1e-5)
    estimator.fit(scans[:8], np.arange(8) % 2)
    np.testing.assert_array_equal(getattr(pickle.loads(pickle.dumps(estimator)), apply.__name__)(scans[8:11]), together)


def test_the_package_does_not_import_nipype():
    code = "import sys; from sttk_nipype import *; sys.exit('nipype' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_tells_faces_from_houses_in_real_voxels(real_data):
    from nilearn.signal import clean

    blocks, labels, runs = [], [], []
    for run, path in enumerate(sorted(real_data.glob("haxby/sub-1/func/*acq-1slice*_bold.nii.gz"))):
        data = nb.load(path).get_fdata()
        data = clean(data.reshape(-1, data.shape[3]).T, standardize="zscore_sample").T.reshape(data.shape)
        events = pd.read_csv(str(path).replace("bold.nii.gz", "events.tsv"), sep="\t")
        for event in events[events["trial_type"].isin(["face", "house"])].itertuples():
            blocks.append(data[..., round(event.onset / 2.5) :][..., :9])
            labels.append(event.trial_type)
            runs.append(run)
    classifier = STTKClassifier(timepoints=9, keep_mean=True)
    assert cross_val_score(classifier, blocks, labels, groups=runs, cv=LeaveOneGroupOut()).mean() >= 0.75
