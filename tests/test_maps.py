import shutil
from dataclasses import replace

import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy import stats

from bids_app.inputs.region_names import region_names
from bids_app.reports.group.brain import brain_figures, brain_section
from bids_app.reports.pages import render
from bids_app.reports.results import Results
from sttk_nipype.atomic import write_json
from sttk_nipype.errors import InputError, NotApplicable
from sttk_nipype.evaluation.sample import Sample
from sttk_nipype.formats.features import save_features
from sttk_nipype.formats.tables import read_table, write_table
from sttk_nipype.interfaces.classification import ComputeKernel
from sttk_nipype.interfaces.maps import MapBrain
from sttk_nipype.maps.design import Design
from sttk_nipype.maps.inference import PERMUTATIONS, Regression, corrected_p, null_maxima
from sttk_nipype.maps.measures import measures_of
from sttk_nipype.maps.places import sites_of_change
from sttk_nipype.maps.results import brain_maps
from sttk_nipype.maps.robust_effects import compute_robust_effects
from sttk_nipype.methods import get_method
from sttk_nipype.methods.base import People
from sttk_nipype.methods.stack import participant_kernels
from sttk_nipype.scans.cleaning import clean_scan
from sttk_nipype.scans.images import Image
from sttk_nipype.settings import NO_CLEANING, FeatureSettings
from sttk_nipype.simulation import ORIGIN, SHAPE, VOXEL_SIZE, Network, simulate_networks

AFFINE = nb.affines.from_matvec(np.eye(3) * VOXEL_SIZE, ORIGIN)
# By their numbers in the atlas. The first two fluctuate together in patients, and the next two in controls.
CENTRES = {7: (-36, 18, 18), 20: (-36, -54, 18), 31: (36, 18, 18), 400: (36, -54, 18), 5: (0, -18, -36)}
NAMES = {7: "left front", 20: "left back", 31: "right front"}
LABELS = {f"{number:02}": ("control", "patient")[number % 2] for number in range(24)}


def sample_of(target, covariates=None, **design):
    table = pd.DataFrame(covariates or {}, range(len(target))).to_dict("index")
    numeric = np.asarray(target).dtype == float
    return Sample.of(range(len(target)), dict(enumerate(target)), numeric=numeric, covariates=table, **design)


def survives(values, sample, seed):
    design = Design.of(sample)
    values = values[design.rows].astype(np.float32)
    regression = Regression.of(values, design)
    maxima = null_maxima([regression], design, np.random.default_rng(seed))
    return (regression.compute_p_values(values, maxima) <= 0.05).any()


def classes(positive):
    return np.where(positive, "patient", "control").tolist()


def a_bent_confound(rng, effect):
    age = rng.uniform(-1, 1, 60)
    patient = age**2 + rng.normal(0, 0.25, 60) > 0.33
    values = rng.standard_normal((60, 100)) + 6 * age[:, None] ** 2
    return values + effect * patient[:, None], sample_of(classes(patient), {"age": age})


def a_confound_that_is_partly_unknown(rng, effect):
    patient = np.arange(80) % 2 == 0
    age = rng.normal(1.2 * patient)
    values = rng.standard_normal((80, 100)) + 3 * age[:, None] + effect * patient[:, None]
    return values, sample_of(classes(patient), {"age": np.where(rng.random(80) < 0.3, np.nan, age)})


def sites_with_unequal_classes(rng, effect):
    site = np.arange(48) % 4
    patient = rng.random(48) < 0.15 + 0.23 * site
    values = rng.standard_normal((48, 100)) + 2 * rng.standard_normal((4, 100))[site]
    return values + effect * patient[:, None], sample_of(classes(patient), {"site": site.astype(str)})


def concordant_twins(rng, effect):
    family = np.arange(48) // 2
    values = rng.standard_normal((24, 100))[family] + 0.3 * rng.standard_normal((48, 100))
    patient = family % 2 == 0
    return values + effect * patient[:, None], sample_of(classes(patient), families=dict(enumerate(family)))


def two_conditions_of_each_person(rng, effect):
    person = np.arange(32) // 2
    drug = np.arange(32) % 2 == 0
    values = 10 * rng.standard_normal((16, 100))[person] + rng.standard_normal((32, 100))
    return values + effect * drug[:, None], sample_of(classes(drug), persons=dict(enumerate(person.astype(str))))


def a_small_noisy_class(rng, effect):
    patient = np.arange(50) < 10
    values = rng.standard_normal((50, 100)) * (1 + patient[:, None])
    return values + effect * patient[:, None], sample_of(classes(patient))


def a_small_class_that_varies_more_in_some_tests(rng, effect):
    patient = np.arange(100) < 8
    values = rng.standard_normal((100, 400))
    values[patient, :30] *= 3
    return values + effect * patient[:, None], sample_of(classes(patient))


def motion_that_is_measured_with_error(rng, effect):
    patient = np.arange(300) % 2 == 0
    motion = rng.normal(1.0 * patient)
    values = rng.standard_normal((300, 100))
    values[:, :30] += 2 * motion[:, None]
    measured = np.exp(0.4 * rng.normal(motion, 0.8))
    return values + effect * patient[:, None], sample_of(classes(patient), {"motion": measured})


def a_number_that_follows_age(rng, effect):
    age, own = rng.standard_normal((2, 40))
    values = rng.standard_normal((40, 100)) + (2 * age + effect * own)[:, None]
    return values, sample_of(age + own, {"age": age})


def three_classes(rng, effect):
    label = np.arange(45) % 3
    return rng.standard_normal((45, 100)) + effect * (label == 1)[:, None], sample_of(label.astype(str).tolist())


@pytest.mark.parametrize(
    "cohort",
    [
        a_bent_confound,
        a_confound_that_is_partly_unknown,
        sites_with_unequal_classes,
        concordant_twins,
        two_conditions_of_each_person,
        a_small_noisy_class,
        a_small_class_that_varies_more_in_some_tests,
        motion_that_is_measured_with_error,
        a_number_that_follows_age,
        three_classes,
    ],
)
def test_null_cohorts_rarely_survive_and_a_real_difference_does(cohort):
    false = sum(survives(*cohort(np.random.default_rng(seed), 0), seed) for seed in range(20))
    assert false <= 4  # A rate of 5% exceeds this once in 400 draws. benchmarks/maps.py measures it finely.
    assert survives(*cohort(np.random.default_rng(0), 3), 0)


def test_effects_and_p_values_agree_with_least_squares_and_the_t_distribution():
    rng = np.random.default_rng(1)
    age, target = rng.standard_normal((2, 60))
    values = rng.standard_normal((60, 400)) + age[:, None]
    values[:, 0] += target
    design = Design.of(sample_of(target, {"age": age}))
    regression = Regression.of(values.astype(np.float32), design)
    model = regression.weights * np.column_stack([target, np.ones(60), age])
    slopes, squares, *_ = np.linalg.lstsq(model, regression.weights * values)
    t = slopes[0] / np.sqrt(squares / 57 * np.linalg.inv(model.T @ model)[0, 0])
    np.testing.assert_allclose(regression.effects[0], t / np.sqrt(t**2 + 57), atol=1e-4)

    maxima = null_maxima([regression], design, rng)
    critical = stats.t.isf((1 - 0.95 ** (1 / 400)) / 2, 57)
    assert corrected_p(critical / np.sqrt(critical**2 + 57), maxima) == pytest.approx(0.05, abs=0.025)
    assert corrected_p(regression.effects[0, 0], maxima) == 1 / (PERMUTATIONS + 1)


def test_robust_effects_of_two_classes_are_those_of_welchs_t():
    rng = np.random.default_rng(0)
    patient = np.arange(60) < 10
    values = rng.standard_normal((60, 20)) * (1 + 2 * patient[:, None]) + 2 * patient[:, None]
    effects = compute_robust_effects(values, np.ones((60, 1)), Design.of(sample_of(classes(patient))), 0)
    welch = stats.ttest_ind(values[patient], values[~patient], equal_var=False).statistic
    freedom = (1 / 10 + 1 / 50) ** 2 / (1 / (10**2 * 9) + 1 / (50**2 * 49))
    t_values = effects * np.sqrt(58 / (1 - effects**2))
    np.testing.assert_allclose(stats.t.sf(t_values, 58), stats.t.sf(np.abs(welch), freedom), rtol=1e-6)


def test_one_extreme_target_does_not_hide_an_effect():
    values, sample = a_number_that_follows_age(np.random.default_rng(0), 3)
    assert survives(values, replace(sample, target=np.r_[1000, sample.target[1:]]), 0)


@pytest.mark.parametrize(("size", "same_sign"), [(0, 0.5), (0.5, 1)])
def test_halves_agree_as_far_as_the_difference_is_real(size, same_sign):
    # In a half of 16 + 16 people, a difference of SD 0.5 has twice the variance of its error, which is 1/8.
    rng = np.random.default_rng(0)
    patient = np.arange(64) % 2 == 0
    values = rng.standard_normal((64, 3000)) + size * np.outer(patient, rng.standard_normal(3000))
    regression = Regression.of(values.astype(np.float32), Design.of(sample_of(classes(patient))))
    found = regression.agreement(rng)
    assert found[0] == pytest.approx(size**2 / (size**2 + 1 / 8), abs=0.06)
    assert found[1] == pytest.approx(same_sign, abs=0.15)


def test_no_test_is_made_of_too_few_people_or_of_a_class_that_is_a_site():
    with pytest.raises(NotApplicable, match="needs 16 participants"):
        Design.of(sample_of(classes(np.arange(20) % 2), held_out=range(6)))
    with pytest.raises(NotApplicable, match="covariates predict the target"):
        Design.of(sample_of(classes(np.arange(40) % 2), {"site": list("ab" * 20)}))


def test_a_changed_region_is_named_and_not_its_partners():
    star = np.array([[1, 2], [1, 3], [4, 1], [5, 6]])
    assert sites_of_change(star, np.ones(4)).index.tolist() == [1, 5, 6]


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    positions = nb.affines.apply_affine(AFFINE, np.moveaxis(np.indices(SHAPE), 0, -1))
    labels = sum(number * (np.linalg.norm(positions - centre, axis=-1) < 16) for number, centre in CENTRES.items())
    path = tmp_path_factory.mktemp("atlas") / "atlas-five_dseg.nii.gz"
    nb.Nifti1Image(labels.astype(np.int16), AFFINE).to_filename(path)
    return path


@pytest.fixture(scope="module")
def scans():
    found = []
    for number in range(len(LABELS)):
        centres = [CENTRES[region] for region in ((31, 400), (7, 20))[number % 2]]
        data, mask = simulate_networks(np.random.default_rng(number), 40, [Network(centres, 1.5)])
        found.append(clean_scan(Image(nb.Nifti1Image(data, AFFINE)), NO_CLEANING, mask=mask, t_r=2))
    return found


def features_of(scans, method, atlas=None):
    settings = FeatureSettings(timepoints=12, ranks=(2,), atlas=atlas)
    return [get_method(method).run_features(scan, settings) for scan in scans]


@pytest.fixture(scope="module")
def mapped(scans, atlas, tmp_path_factory):
    folder = tmp_path_factory.mktemp("maps")
    kernel_files = []
    for method in ("sttk", "sttk-net", "connectome", "s-dusk"):
        files = [folder / method / f"{person}.npz" for person in LABELS]
        for file, features in zip(files, features_of(scans, method, atlas), strict=True):
            save_features(file, features)
        kernel = ComputeKernel(factors_files=files, participants=list(LABELS)).run(cwd=folder / method)
        kernel_files.append(kernel.outputs.kernel_file)
    MapBrain(kernel_files=kernel_files, labels=LABELS, atlas=atlas, region_names=NAMES).run(cwd=folder)
    return folder


def test_planted_networks_are_named_on_their_sides_and_with_their_signs(mapped):
    regions = read_table(mapped / "regions.tsv")
    assert list(regions)[:7] == ["method", "x", "y", "z", "name", "effect", "p_corrected"]
    assert regions["image"].nunique() == 4
    for image, peaks in regions.groupby("image"):
        inside = peaks.dropna(subset="name")
        assert len(inside) >= 0.8 * len(peaks)
        assert set(inside["name"]) == {"left front", "left back", "right front", "region 400"}
        assert ((inside["x"] < 0) == (inside["effect"] > 0)).all()
        volume = nb.load(mapped / "maps" / image)
        voxels = nb.affines.apply_affine(np.linalg.inv(volume.affine), peaks[["x", "y", "z"]]).round().astype(int)
        np.testing.assert_allclose(volume.get_fdata()[tuple(voxels.T)], peaks["effect"], atol=1e-4)

    connections = read_table(mapped / "connections.tsv")
    assert set(connections[["method", "name_a", "name_b", "direction"]].itertuples(index=False, name=None)) == {
        (method, *connection)
        for method in ("sttk-net", "connectome")
        for connection in [
            ("left front", "left back", "stronger in patient"),
            ("right front", "region 400", "weaker in patient"),
        ]
    }
    assert "only from" in read_table(mapped / "maps.tsv").set_index("method").loc["s-dusk", "note"]


@pytest.mark.parametrize("space", ["MNI152NLin6Asym", "a study's own"])
def test_the_page_names_sides_colours_and_methods_and_keeps_names_as_text(mapped, tmp_path, space):
    folder = shutil.copytree(mapped, tmp_path / "analysis")
    write_json(folder / "provenance.json", {"Space": space, "Settings": {}})
    regions = read_table(folder / "regions.tsv").query("method == 'connectome'")
    write_table(folder / "regions.tsv", regions.replace("left back", "=<b>1</b>"))
    ((_, figure, caption),) = brain_figures(Results(folder))
    texts = {text.get_text() for text in figure.findobj(Text)}
    assert texts >= {"connectome: connections", "L", "R", "z=18", "stronger in patient", "weaker in patient"}
    assert "Red means stronger in patient" in caption
    page = render("brain.html", brain=brain_section(Results(folder)), figures={})
    assert ">=&lt;b&gt;1&lt;/b&gt; (−36, −54, 18)<" in page
    assert 'href="maps/connectome_connections.nii.gz"' in page
    assert "There is no map for s-dusk" in page

    write_table(folder / "regions.tsv", regions[:0])
    assert not list(brain_figures(Results(folder)))
    assert "None survives" in brain_section(Results(folder))["summary"]


def test_the_test_set_is_not_read_and_shuffled_labels_give_only_headings(scans):
    stack = participant_kernels(People.of(features_of(scans, "connectome"), list(LABELS)))
    tested = list(LABELS)[:4]
    flipped = LABELS | dict.fromkeys(tested, "patient")
    one, other = (brain_maps([stack], Sample.of(list(LABELS), each, held_out=tested)) for each in (LABELS, flipped))
    pd.testing.assert_frame_equal(one.tables["regions"], other.tables["regions"])
    assert len(one.tables["regions"])
    assert one.tables["maps"]["participants"].tolist() == [20]

    unrelated = {person: "ab"[number // 2 % 2] for number, person in enumerate(LABELS)}
    nothing = brain_maps([stack], Sample.of(list(LABELS), unrelated))
    assert nothing.tables["regions"].empty
    assert not nothing.images


@pytest.mark.parametrize("method", ["sttk-net", "connectome"])
def test_what_one_class_lacks_is_not_tested(scans, method):
    def cropped(scan):
        mask = scan.mask & (np.arange(SHAPE[2]) > 6)
        kept = mask.T[scan.mask.T]
        return replace(scan, uncleaned=scan.uncleaned[:, kept], mean=scan.mean[kept], mask=mask)

    runs = features_of([cropped(scan) if number % 2 else scan for number, scan in enumerate(scans[:8])], method)
    for measure in measures_of(participant_kernels(People.of(runs)), np.arange(8)):
        tested = np.isin(measure.layout.labels, measure.places)
        assert tested.any()
        assert not tested[:, :, :8].any()


@pytest.mark.parametrize(
    ("image", "table"),
    [
        ("aal.nii.gz", "aal.tsv"),
        ("tpl-X_res-02_atlas-A_dseg.nii.gz", "tpl-X_atlas-A_dseg.tsv"),
        ("a_dseg.nii", "dseg.tsv"),
    ],
)
def test_names_come_from_the_table_beside_the_atlas(tmp_path, image, table):
    (tmp_path / "tpl-X_atlas-B_dseg.tsv").write_text("index\tname\n7\tof another atlas\n")
    assert region_names(tmp_path / image) == {}
    (tmp_path / table).write_text("\ufeffname\tindex\tcolor\r\nPrécunéus\t7\t#fff\r\nn/a\t8\t#000\r\n12\t9\t#000\r\n")
    assert region_names(tmp_path / image) == {7: "Précunéus", 9: "12"}


@pytest.mark.parametrize(
    "text", ["index\tcolor\n1\tred\n", "index\tname\n1\ta\n1\tb\n", "index\tname\n1\ta\nx\tb\n", ""]
)
def test_a_bad_label_table_is_refused_by_name(tmp_path, text):
    (tmp_path / "a_dseg.tsv").write_text(text)
    with pytest.raises(InputError, match=r"a_dseg\.tsv"):
        region_names(tmp_path / "a_dseg.nii.gz")
