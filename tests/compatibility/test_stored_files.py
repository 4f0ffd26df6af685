"""What each release stored opens with the values that it holds. freeze.py made the archives."""

import json
import re
import shutil
import tarfile
import tomllib
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bids_app.outputs.preview import load_preview
from bids_app.outputs.record import read_record
from sttk_nipype import load_factors, load_model
from sttk_nipype.formats.features import load_features
from sttk_nipype.formats.kernels import load_kernels
from sttk_nipype.formats.registrations import load_registration, load_views
from sttk_nipype.interfaces import ComputeKernel, CrossValidate, Predict

from . import cohort
from .examples import read_tsv, run_command

FORMAT_VERSIONS = {
    "0.1.0": dict.fromkeys(["factors", "model", "kernels", "registration", "preview", "provenance", "record"], 1)
    | {"settings": 1},
    "0.2.0": dict.fromkeys(["factors", "model", "kernels", "registration", "preview", "provenance", "record"], 2)
    | {"settings": 1, "fingerprints": 1, "alignment": 1},
}
CP_METHODS = ["sttk", "sttk-nonte", "sttk-permt", "s-dusk", "st-dusk"]
IMAGE_METHODS = [*CP_METHODS, "sttk-net", "connectome", "fk", "skl"]
MODELS = ["sttk", "sttk-net", "connectome", "atlas", "st-dusk", "skl", "three-classes", "denoised"]
LATER_MODELS = ["number", "ensemble", "prior"]
for_every_release = pytest.mark.parametrize("release", FORMAT_VERSIONS)
since_0_2_0 = pytest.mark.parametrize("release", list(FORMAT_VERSIONS)[1:])


@pytest.fixture(scope="module")
def extracted(tmp_path_factory):
    """A directory for each release, with its outputs and the scans that they were made from."""
    root = tmp_path_factory.mktemp("releases")
    cohort.write_inputs(root / "inputs")
    for release in FORMAT_VERSIONS:
        shutil.copytree(root / "inputs", root / release)
        with tarfile.open(Path(__file__).with_name(release) / "outputs.tar.xz") as archive:
            archive.extractall(root / release, filter="data")
    return root


@pytest.fixture
def stored(extracted, release):
    return extracted / release


@pytest.fixture
def study(stored, tmp_path, monkeypatch):
    """A copy of ``stored`` as the working directory."""
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def read_npz(path):
    """Return the metadata and the arrays, without the product's readers."""
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("metadata").item()), arrays


def find_kernel_files(stored):
    """Return each method's kernels at the analyses' own settings, not those of --sensitivity."""
    metadata = {path: read_npz(path)[0] for path in sorted(stored.glob("out/work/cache/kernels-*.npz"))}
    return {entry["method"]: path for path, entry in metadata.items() if entry["settings"].get("timepoints", 20) == 20}


def assert_same_json(actual, expected):
    assert json.loads(json.dumps(actual)) == expected


def assert_same_bits(mask, packed):
    np.testing.assert_array_equal(np.packbits(mask), packed)


def assert_released_predictions(actual, model_file):
    expected = read_tsv(model_file.with_name("predictions.tsv")).filter(regex="^(predicted|score|probability)")
    pd.testing.assert_frame_equal(actual[expected.columns], expected, check_dtype=False, rtol=1e-3, atol=1e-3)


@for_every_release
def test_archive_holds_every_format_of_the_release(stored, release):
    versions = {(entry["format"], entry["version"]) for entry, _ in map(read_npz, stored.rglob("*.npz"))}
    analysis = stored / "out/group/hiv"
    versions |= {
        ("sttk-settings", tomllib.loads((analysis / "settings.toml").read_text())["format_version"]),
        ("sttk-provenance", json.loads((analysis / "provenance.json").read_text())["FormatVersion"]),
        ("sttk-record", json.loads((stored / "out/code/record.json").read_text())["version"]),
    }
    assert versions == {(f"sttk-{name}", version) for name, version in FORMAT_VERSIONS[release].items()}


@for_every_release
@pytest.mark.parametrize("method", IMAGE_METHODS)
def test_factors_keep_their_values(stored, method):
    (path,) = stored.glob(f"out/sub-01/func/*_desc-{method.replace('-', '')}_factors.npz")
    metadata, arrays = read_npz(path)
    features = load_features(path)
    for name in metadata.keys() - {"format", "version", "grid"}:
        assert_same_json(getattr(features, name), metadata[name])
    assert_same_json(asdict(features.grid), metadata["grid"])
    if metadata["version"] > 1:
        assert_same_bits(features.brain, arrays.pop("run.brain"))
        np.testing.assert_array_equal(features.fingerprint, arrays.pop("run.fingerprint"))
    np.testing.assert_equal(features.arrays, arrays)

    factors = load_factors(path)
    if method not in CP_METHODS:
        np.testing.assert_equal(dict(factors), arrays)
        return
    assert list(factors) == [1, 2]
    np.testing.assert_array_equal(np.concatenate([factors[1].weights, factors[2].weights]), arrays["weights"])
    for mode, name in enumerate("abcd"[: len(factors[1].factors)]):
        np.testing.assert_array_equal(np.hstack([factors[1].factors[mode], factors[2].factors[mode]]), arrays[name])


@for_every_release
def test_registration_keeps_its_values(stored):
    metadata, arrays = read_npz(stored / "registration.npz")
    registration = load_registration(stored / "registration.npz")
    actual = {"image": registration.image.voxels, "matrix": registration.matrix, "warp": registration.warp}
    np.testing.assert_equal(actual, arrays)
    assert_same_json(asdict(registration.image.grid), metadata["grid"])
    assert_same_json({name: getattr(registration.quality, name) for name in metadata["quality"]}, metadata["quality"])


@for_every_release
def test_previews_keep_their_values(stored):
    paths = sorted(stored.glob("*out/sub-01/func/*_preview.npz"))
    assert paths
    for path in paths:
        metadata, arrays = read_npz(path)
        preview = load_preview(path)
        assert preview.raw == path.is_relative_to(stored / "raw-out")
        assert_same_json(asdict(preview.grid), metadata["grid"])
        assert_same_bits(preview.mask, arrays.pop("mask"))
        np.testing.assert_equal({name: getattr(preview, name) for name in arrays}, arrays)


@since_0_2_0
def test_alignment_keeps_its_values_and_its_page_is_drawn(study):
    (path,) = study.glob("raw-out/sub-01/func/*_alignment.npz")
    actual = {f"{name}_{index}": plane for name, view in load_views(path).items() for index, plane in enumerate(view)}
    np.testing.assert_equal(actual, read_npz(path)[1])
    run_command("sttk raw raw-out participant --reports-only")
    (quality,) = study.glob("raw-out/sub-01/func/*_qc.json")
    match = json.loads(path.with_suffix(".json").read_text())["Registration"]["RegistrationMatch"]
    page = Path("raw-out/sub-01.html").read_text()
    assert "Excluded" in json.loads(quality.read_text()) and "This run is excluded" in page
    assert f"{match:.2f}" in re.sub("<.*?>", " ", page, flags=re.DOTALL)


@for_every_release
def test_kernels_keep_their_values(stored):
    for method, path in find_kernel_files(stored).items():
        metadata, arrays = read_npz(path)
        stack = load_kernels(path)
        for name in metadata.keys() - {"format", "version", "brains", "runs"}:
            assert_same_json(getattr(stack, name), metadata[name])
        if "brains" in arrays:
            assert_same_bits(stack.brains, arrays.pop("brains"))
        if "runs" in metadata:
            assert stack.people.runs.paths == metadata["runs"]["files"]
        np.testing.assert_equal({name: stack.summary[name] for name in arrays}, arrays, err_msg=method)


@for_every_release
def test_stored_factors_give_the_stored_kernels(stored, tmp_path):
    files = sorted(stored.glob("out/sub-*/func/*_desc-sttk_factors.npz"))
    node = ComputeKernel(factors_files=files, participants=[path.name.split("_")[0] for path in files])
    actual = load_kernels(node.run(cwd=str(tmp_path)).outputs.kernel_file).summary["kernels"]
    np.testing.assert_allclose(actual, read_npz(find_kernel_files(stored)["sttk"])[1]["kernels"], 1e-4, 1e-6)


@for_every_release
def test_stored_kernels_give_the_stored_aucs(stored, tmp_path):
    files = {}
    for method, path in find_kernel_files(stored).items():
        metadata, arrays = read_npz(path)
        metadata.pop("runs", None)  # The archive lacks most of these files, and equal coverage needs none.
        files[method] = tmp_path / path.name
        np.savez(files[method], metadata=json.dumps(metadata), **arrays)
    labels = read_tsv(stored / "bids/participants.tsv").set_index("participant_id")["group"].to_dict()
    node = CrossValidate(kernel_files=[files[method] for method in IMAGE_METHODS], labels=labels, folds=3, repeats=2)
    actual = read_tsv(node.run(cwd=str(tmp_path)).outputs.metrics_file).set_index("method")["auc"]
    expected = read_tsv(stored / "out/group/hiv/metrics.tsv").query("protocol == 'nested'").set_index("method")["auc"]
    pd.testing.assert_series_equal(actual[IMAGE_METHODS], expected[IMAGE_METHODS], atol=1e-6)


@pytest.mark.parametrize(
    ("release", "name"),
    [(release, name) for release in FORMAT_VERSIONS for name in MODELS + LATER_MODELS * (release != "0.1.0")],
)
def test_model_keeps_its_values_and_its_predictions(stored, name):
    path = stored / "models" / name / "model.npz"
    metadata, arrays = read_npz(path)
    model = load_model(path)
    assert (model.classes, model.space, model.about) == (metadata["classes"], metadata["space"], metadata["about"])
    assert_same_json(asdict(model.cleaning), metadata["cleaning"])
    np.testing.assert_array_equal(model.intercepts, arrays["intercepts"])
    for index, member in enumerate(model.members):
        if f"gaps{index}" in arrays:
            assert_same_bits(member.gaps, arrays[f"gaps{index}"])
    if "screen.brain" in arrays:
        assert_same_bits(model.screen.brain, arrays["screen.brain"])
        assert_same_bits(model.screen.compared, arrays["screen.compared"])
        assert model.screen.limits == metadata["screen"]

    new = stored / ("new-confounds" if name == "denoised" else "new")
    people = read_tsv(new / "participants.tsv").set_index("participant_id")
    predictions = model.predict(
        sorted(new.rglob("*_bold.nii.gz")),
        masks=sorted(new.rglob("*_mask.nii.gz")),
        confounds=sorted(new.rglob("*_timeseries.tsv")) or None,
        participants=list(people.index),
        covariates=people[["age"]].to_dict("index"),
    )
    assert_released_predictions(predictions, path)
    assert predictions["in_training_set"].tolist() == [False] * 4


@for_every_release
def test_model_recognises_its_training_scans(stored):
    """Under another ID, so that only the signatures (0.1.0) or the fingerprints can match."""
    scans = [next(stored.glob(f"{person}/func/*_bold.nii.gz")) for person in ("bids/sub-01", "new/sub-21")]
    masks = [next(scan.parent.glob("*_mask.nii.gz")) for scan in scans]
    predictions = load_model(stored / "models/sttk/model.npz").predict(scans, masks=masks, participants=["a", "b"])
    assert predictions["in_training_set"].tolist() == [True, False]


@since_0_2_0
def test_fingerprints_keep_their_values(stored):
    metadata, arrays = read_npz(stored / "models/prior/fingerprints.npz")
    trainees = load_model(stored / "models/prior/model.npz").trainees
    assert trainees.id_digests == metadata["ids"]
    assert list(map(len, trainees.fingerprints)) == metadata["lengths"]
    np.testing.assert_array_equal(np.vstack(trainees.fingerprints), arrays["fingerprints"])


@for_every_release
def test_command_gives_released_predictions(study):
    model = Path("models/denoised/model.npz")
    run_command(f"sttk new-confounds out predict --model {model} --analysis-name again --skip-reports --nprocs 1")
    assert_released_predictions(read_tsv("out/predict/again/predictions.tsv"), model)


@for_every_release
def test_stored_factors_give_released_predictions(stored, tmp_path):
    model = stored / "models/sttk/model.npz"
    node = Predict(model_file=model, factors_files=sorted(stored.glob("out/predict/new/sub-*/func/*_factors.npz")))
    assert_released_predictions(read_tsv(node.run(cwd=str(tmp_path)).outputs.predictions_file), model)


@for_every_release
@pytest.mark.parametrize(
    ("dataset", "level", "name", "person"), [("bids", "group", "hiv", "01"), ("new", "predict", "new", "21")]
)
def test_pages_are_drawn_from_stored_results(study, dataset, level, name, person):
    directory = study / "out" / level / name
    results = {path: path.read_bytes() for path in directory.glob("*.*") if path.suffix in (".tsv", ".npz", ".toml")}
    versions = json.loads((directory / "provenance.json").read_text())["Versions"]
    for page in study.rglob("*.html"):
        page.unlink()
    run_command(f"sttk {dataset} out {level} --reports-only --analysis-name {name} --participant-label {person}")
    report = (directory / "report.html").read_text()
    assert all(f"{library} {version}" in report for library, version in versions.items())
    if level == "group":
        values = read_tsv(directory / "metrics.tsv").query("protocol == 'nested'")["auc"]
    else:
        values = read_tsv(directory / "predictions.tsv")["score"].abs()
    text = re.sub(r"(?s)<(svg|style|script)\b.*?</\1>|<.*?>", " ", report)
    assert [value for value in values if f"{value:.2f}" not in text] == []
    assert list(study.rglob(f"sub-{person}.html"))
    assert results == {path: path.read_bytes() for path in results}


@for_every_release
def test_record_keeps_its_options(stored):
    content = json.loads((stored / "out/code/record.json").read_text())
    (expected,) = content.get("participant_options") or [content["options"]]
    assert expected["ranks"] == [1, 2]
    assert read_record(stored / "out").calls[-1] == expected


@for_every_release
def test_stored_settings_repeat_their_analysis(study):
    """In the release's own output directory."""
    settings = Path("models/atlas/settings.toml")
    settings.write_text(settings.read_text().replace('"/study/', f'"{study}/'))
    run_command(f"sttk bids out group --config-file {settings} --analysis-name again --skip-reports --nprocs 1")
    expected = tomllib.loads(settings.read_text()) | {"analysis_name": "again"}
    actual = tomllib.loads(Path("out/group/again/settings.toml").read_text())
    assert {name: actual[name] for name in expected} == expected
    metrics = read_tsv("out/group/again/metrics.tsv").set_index("method")
    assert metrics.loc["connectome", "auc"] == read_npz("models/atlas/model.npz")[0]["about"]["auc"]
    run_command("sttk bids out group --config-file out/group/hiv/settings.toml --dry-run")
    run_command(
        "sttk new out predict --config-file out/predict/new/settings.toml --model models/sttk/model.npz --dry-run"
    )
