"""Nothing that a call has finished changes because of another, and whatever is damaged is written again."""

import html
import json
import os
import re
import shutil
import tarfile
import time
from pathlib import Path

import pytest
from compatibility import cohort
from helpers import ROOT, assert_refused, bold_of, stamps, sttk, succeeds, table

from bids_app.cli.simulation import simulate_dataset
from bids_app.levels import run
from bids_app.outputs import analysis, cache
from bids_app.outputs.sharing import without_paths
from sttk_nipype.atomic import link_file
from sttk_nipype.formats.features import load_features
from sttk_nipype.hashing import stamp

SMALL = ["--methods", "sttk", "--ranks", 1, "--repeats", 1, "--folds", 2, "--nprocs", 1]


def group(dataset, output, *more, reports=False):
    return succeeds(dataset, output, "group", *SMALL, *more, quick=False, reports=reports)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def analyses(output, level="group"):
    return {path.parent.name for path in output.glob(f"{level}/*/provenance.json")}


def flip_a_digit(path):
    """Damage that keeps the size, the time and, in a text, the syntax."""
    status = path.stat()
    content = bytearray(path.read_bytes())
    digits = [match.start() for match in re.finditer(rb"[2-7]", content)]
    content[digits[len(digits) // 2] if digits else 0] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def nest(path):
    path.write_text("[" * 100_000)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("study") / "fmriprep"
    simulate_dataset(root, ["control", "patient"] * 4, lengths=(70,))
    return root


@pytest.fixture(scope="module")
def finished(study):
    group(study, study.with_name("out"), "--analysis-name", "first", reports=True)
    return study.with_name("out")


@pytest.fixture
def out(finished, tmp_path):
    """A copy that keeps the hard links."""
    copies = {}

    def copy(source, target):
        first = copies.setdefault(Path(source).stat().st_ino, target)
        return shutil.copy2(source, target) if first == target else os.link(first, target)

    return Path(shutil.copytree(finished, tmp_path / "out", copy_function=copy))


@pytest.fixture
def no_computing(monkeypatch):
    def forbid():
        monkeypatch.setattr(run, "run_workflow", lambda *unused: pytest.fail("a run was computed again"))

    return forbid


def test_other_cleaning_lives_beside_the_first_and_changes_nothing_of_it(study, out, no_computing):
    first = contents(out / "group/first")
    plain_name = next(out.glob("sub-01/func/*_desc-sttk_factors.npz"))
    for smoothing in (12, 8, 12):
        succeeds(study, out, "participant", *SMALL, "--smoothing", smoothing, "--participant-label", "01", reports=True)
        assert load_features(plain_name).cleaning["smoothing"] == smoothing
        assert f"maximum of {smoothing} mm" in (out / "sub-01.html").read_text()
        no_computing()
    assert contents(out / "group/first") == first
    assert b"maximum of 8 mm" in first[Path("participants/sub-01.html")]

    succeeds(study, out, "group", "--reports-only", "--participant-label", "01", quick=False, reports=True)
    assert "maximum of 8 mm" in (out / "group/first/participants/sub-01.html").read_text()
    assert "maximum of 12 mm" in (out / "sub-01.html").read_text()
    links = re.findall(r'href="([^"]*sub-0\d\.html)"', (out / "group/first/report.html").read_text())
    assert {(out / "group/first" / link).resolve().parent for link in links} == {out / "group/first/participants"}


def test_other_people_and_other_labels_get_other_names_and_the_index_lists_them(study, out, tmp_path):
    other = shutil.copytree(study, tmp_path / "fmriprep")
    group(study, out)
    (name,) = analyses(out) - {"first"}
    (out / "group" / name / "notes.txt").write_text("mine")
    before = contents(out / "group" / name)
    assert "up to date\n" in group(other, out).err and len(analyses(out)) == 2

    shutil.copy(bold_of(study, "01"), bold_of(other, "03"))
    shutil.copy(bold_of(study, "03"), bold_of(other, "01"))
    group(other, out)
    assert len(analyses(out)) == 3
    links = json.loads((out / "dataset_description.json").read_text())["DatasetLinks"]
    for person, root in (("01", other), ("02", study)):
        source = json.loads(next(out.glob(f"sub-{person}/func/*_qc.json")).read_text())["Sources"][0]
        assert links[source.split(":")[1]] == root.as_uri()
    labels = tmp_path / "<b>.tsv"
    for classes in ("AAAABBBB", "AABBAABB"):
        labels.write_text("participant_id\tgroup\n" + "".join(f"0{n}\t{c}\n" for n, c in enumerate(classes, 1)))
        group(study, out, "--labels", labels, "--positive-class", "A")
    assert len(analyses(out)) == 5 and contents(out / "group" / name) == before

    index = (out / "group/index.html").read_text()
    assert all(f'href="{each}/' in index for each in analyses(out))
    assert table(out, "metrics", name)["verdict"][0] in index
    assert "--labels" in index and html.escape(labels.name) in index and "--smoothing" not in index
    for page in [*out.glob("group/**/*.html"), *out.glob("*.html")]:
        assert str(tmp_path.parent) not in page.read_text(), page


def test_sentences_for_a_page_lose_their_folders():
    facts = {
        "Command": "sttk '/home/a b/bids' /out group",
        "Settings": {"labels": ["/secret/t.csv"], "where": ["a/b=1"]},
        "Decisions": ["From /home/a b/bids/participants.tsv and /secret/t.csv."],
    }
    shown = without_paths(facts)
    assert shown["Decisions"] == ["From bids/participants.tsv and t.csv."]
    assert shown["Settings"] == {"labels": ["t.csv"], "where": ["a/b=1"]}


def test_participant_calls_prepare_the_features_of_a_prior_model(study, finished, tmp_path):
    prior = ["--prior-model", finished / "group/first/model.npz", "--methods", "sttk", "--participant-label", "01"]
    succeeds(study, tmp_path, "participant", *prior, quick=False)
    assert load_features(next(tmp_path.glob("sub-01/func/*_factors.npz"))).settings["ranks"] == [1]
    assert "Taking over" not in succeeds(study, tmp_path, "group", "--dry-run", "--folds", 2, quick=False).err


def test_inputs_of_one_name_size_and_time_are_told_apart(tmp_path):
    paths = [tmp_path / name / "bold.nii" for name in "ab"]
    for path in paths:
        path.parent.mkdir()
        path.write_bytes(bytes(10**5) + path.parent.name.encode() * 10**6 + bytes(10**5))
        os.utime(path, (0, 0))
    assert stamp(paths[0]) != stamp(paths[1])


def test_stored_settings_with_a_change_make_another_analysis(study, out):
    first = contents(out / "group/first")
    repeat = [study, out, "group", "--config-file", out / "group/first/settings.toml"]
    assert "analysis is up to date" in succeeds(*repeat, quick=False).err
    succeeds(*repeat, "--random-seed", 1, quick=False)
    (second,) = analyses(out) - {"first"}
    assert second.startswith("patient-vs-control_") and contents(out / "group/first") == first
    assert "first" not in (out / "group" / second / "settings.toml").read_text()
    truncate(out / "group/first/provenance.json")
    succeeds(*repeat, quick=False)
    assert (out / "group/first/provenance.json").read_bytes().count(b"Seal") == 1


def test_a_name_that_is_given_again_moves_the_old_folder_aside(study, out):
    (out / "group/thesis").mkdir()
    (out / "group/thesis/chapter.tex").write_text("mine")
    assert str(out / "group/thesis_previous-1") in group(study, out, "--analysis-name", "thesis").err
    old = contents(out / "group/thesis")
    assert "thesis_previous-2" in group(study, out, "--analysis-name", "thesis", "--random-seed", 1).err
    assert contents(out / "group/thesis_previous-1") == {Path("chapter.tex"): b"mine"}
    assert contents(out / "group/thesis_previous-2") == old
    assert_refused(sttk(study, out, "group", "--analysis-name", "index.html"), 64, "lists the analyses")


def test_an_analysis_of_release_0_1_0_keeps_its_pages_and_its_features(tmp_path):
    with tarfile.open(ROOT / "tests/compatibility/0.1.0/outputs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    cohort.write_dataset(tmp_path / "bids", cohort.TRAINING)
    out = tmp_path / "out"
    page = (out / "sub-01.html").read_bytes()
    features = next(out.glob("sub-01/func/*_desc-sttk_factors.npz")).read_bytes()
    other = [tmp_path / "bids", out, "participant", *SMALL, "--smoothing", 12, "--participant-label", "01"]
    assert "left as they are" in succeeds(*other, reports=True).err
    assert (out / "sub-01.html").read_bytes() == page
    assert features in contents(out / "sub-01/func/variants").values()

    redraw = ["--reports-only", "--analysis-name", "sttk", "--participant-label", "01"]
    succeeds(tmp_path / "bids", out, "group", *redraw, quick=False, reports=True)
    assert (out / "group/sttk/participants/sub-01.html").read_bytes() == page
    assert "maximum of 12 mm" in (out / "sub-01.html").read_text()
    assert "cannot be read" not in (out / "group/index.html").read_text()


def test_predictions_are_kept_and_share_their_features(study, finished, tmp_path, no_computing):
    def predict(*more):
        options = ["--model", finished / "group/first/model.npz", "--participant-label", *more]
        return succeeds(study, tmp_path, "predict", *options, quick=False, reports=True)

    predict("01", "02", "--analysis-name", "p")
    folder = tmp_path / "predict/p"
    first = contents(folder)
    assert {"sub-01.html", "report.html"} < set(map(str, first)) and len(list(folder.rglob("*_factors.npz"))) == 2
    assert str(finished) not in (folder / "report.html").read_text()
    no_computing()
    truncate(folder / "predictions.tsv")
    predict("01", "02", "--analysis-name", "p")
    assert first.items() < contents(folder).items()
    assert "p_previous-1" in predict("01", "--analysis-name", "p").err
    assert first.items() < contents(tmp_path / "predict/p_previous-1").items() and not (folder / "sub-02").exists()


def test_damage_to_any_file_of_an_analysis_is_noticed(out):
    folder = out / "group/first"
    for name, content in contents(folder).items():
        for damage in (flip_a_digit, truncate, nest, Path.unlink):
            damage(folder / name)
            assert not (analysis.is_whole(folder, "provenance.json") and analysis.is_whole(folder, ".report.json"))
            (folder / name).write_bytes(content)
    assert analysis.is_whole(folder, "provenance.json") and analysis.is_whole(folder, ".report.json")


def test_every_kind_of_damaged_file_is_written_again(study, finished, out):
    """Each participant has one damaged file, so that no repair can hide a file that is overlooked."""
    of_runs = {
        "sub-01/func/*_factors.npz": flip_a_digit,
        "sub-02/func/*_factors.json": nest,
        "sub-03/func/*_qc.json": flip_a_digit,
        "sub-04/func/*_preview.npz": truncate,
        "sub-05/func/*_timeseries.tsv": flip_a_digit,
        "sub-06.html": truncate,
        "sub-07/variants/*.json": truncate,
        "sub-08/func/variants/*_factors_*.npz": Path.unlink,
    }
    of_all = ["dataset_description.json", "code/record.json", "logs/CITATION.md", "group/index.html"]
    of_analysis = [f"group/first/{name}" for name in ("model.npz", "metrics.tsv", "report.html")]
    for pattern, damage in (of_runs | dict.fromkeys(of_all + of_analysis, truncate)).items():
        damage(next(out.glob(pattern)))
    for path in out.glob("work/cache/kernels-*"):
        truncate(path)
    (out / "group/first/notes.txt").write_text("mine")
    edited = (out / "group/first/metrics.tsv").read_bytes()
    assert_refused(sttk(study, out, "group", "--reports-only", quick=False, reports=True), 65, "repeat the analysis")

    group(study, out, "--analysis-name", "first", reports=True)
    healed = contents(out)
    for pattern in [*of_runs, *of_all, *of_analysis]:
        name = next(finished.glob(pattern)).relative_to(finished)
        assert healed[name] == (finished / name).read_bytes(), name
    assert healed[Path("group/first/notes.txt")] == b"mine"
    assert healed[Path("group/first/changed/metrics.tsv")] == edited
    before = stamps(out)
    group(study, out, "--analysis-name", "first", reports=True)
    assert stamps(out) == before


def test_deleting_the_variants_keeps_the_latest_features(study, out, no_computing):
    for folder in list(out.rglob("variants")):
        shutil.rmtree(folder)
    no_computing()
    assert "analysis is up to date" in group(study, out, "--analysis-name", "first").err


def test_a_file_system_without_hard_links_gets_copies(tmp_path, monkeypatch):
    def refuse(*unused):
        raise PermissionError

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    (tmp_path / "a").write_text("a")
    link_file(tmp_path / "a", tmp_path / "b")
    assert contents(tmp_path) == {Path("a"): b"a", Path("b"): b"a"}


def test_the_cache_loses_what_was_used_longest_ago_and_nothing_that_a_job_uses(tmp_path):
    def entry(name, hours_ago):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(bytes(100_000))
        os.utime(tmp_path / Path(name).parts[0], (0, time.time() - 3600 * hours_ago))

    def left():
        return {path.name for path in tmp_path.iterdir() if not path.name.startswith("running")}

    newest, older, oldest = f"kernels-{'a' * 32}", f"kernels-{'b' * 32}", f"permutations-{'c' * 32}/1"
    for name, hours_ago in {newest: 1, oldest: 3, older: 2, "atlas-mine": 9}.items():
        entry(name, hours_ago)
    entry("running-killed", 24 * 8)
    cache.prune(tmp_path, 250_000)
    assert left() == {newest, older, "atlas-mine"}
    with cache.using_cache(tmp_path):
        (tmp_path / older).touch()
        cache.prune(tmp_path, 0)
        assert left() == {older, "atlas-mine"}
    cache.prune(tmp_path, 0)
    assert left() == {"atlas-mine"}


def test_damaged_compiled_code_is_removed(tmp_path):
    folder = tmp_path / "numba/svm"
    with cache.using_cache(tmp_path):
        folder.mkdir(parents=True)
        for name in ("a.nbi", "a.1.nbc"):
            (folder / name).write_text(json.dumps(name))
    truncate(folder / "a.1.nbc")
    with cache.using_cache(tmp_path):
        assert [path.name for path in folder.iterdir()] == ["a.nbi"]
