"""The scanner, the sequence, the date and the noise level as covariates, and the screening of other columns."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import edit_json, succeeds, table
from studies import BRAIN, cleaned, image_of, named, tiny_run, write_study
from test_phenotypes import found_in

from bids_app.inputs.acquisition import combine_runs
from bids_app.inputs.labels import with_known_outcomes, with_labels
from bids_app.inputs.selection import select_runs
from bids_app.options.labels import LabelOptions
from bids_app.options.selection import SelectionOptions
from sttk_nipype import clean_bold
from sttk_nipype.errors import InputError
from sttk_nipype.scans.cleaning import read_cleaned
from sttk_nipype.scans.images import Image

IDS = [f"sub-{number:02}" for number in range(12)]
MAKES = ["Siemens"] * 8 + ["Philips"] * 4


def write_dataset(root, entities=("task-rest",) * 12, **columns):
    found_in(root, [f"{participant}_{name}" for participant, name in zip(IDS, entities, strict=True)])
    write_participants(root, **columns)
    return root


def write_participants(root, **columns):
    participants = pd.DataFrame({"participant_id": IDS, "group": named(np.arange(12) % 2), **columns})
    participants.to_csv(root / "participants.tsv", sep="\t", index=False)


def write_sidecars(root, entities="task-rest", **fields):
    for index, participant in enumerate(IDS):
        path = root / participant / "func" / f"{participant}_{entities}_bold.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        edit_json(path, **{name: values[index] for name, values in fields.items()})


def read_cohort(root, dropped=(), **options):
    return with_labels(select_runs(SelectionOptions(bids_dir=root))[1], LabelOptions(**options), [root], dropped)


def get_acquisition(cohort):
    return pd.DataFrame([cohort.acquisition.get(run.stem, {}) for run in cohort.runs]).to_dict("list")


def test_fields_that_vary_are_covariates_unless_they_are_about_the_participant_or_unique(tmp_path):
    write_dataset(
        tmp_path, ["task-rest_dir-AP", "task-rest_dir-PA", "task-rest"] * 4, eyes=["open", "Closed", "closed"] * 4
    )
    write_sidecars(
        tmp_path,
        Manufacturer=MAKES,
        MagneticFieldStrength=[3, 3.0] * 6,
        EchoTime=np.linspace(0.025, 0.036, 12).tolist(),
        PartialFourier=[1] * 8 + [None] * 4,
        UnusualSetting=[["a", 1]] * 6 + [["b", 1]] * 6,
        ShimSetting=[[index, 5] for index in range(12)],
        PatientSex=list("MF") * 6,
        AcquisitionTime=["10:00:00", "11:00:00"] * 6,
    )
    acquisition = get_acquisition(read_cohort(tmp_path))
    assert list(acquisition) == ["Manufacturer", "EchoTime", "PartialFourier", "UnusualSetting", "dir", "eyes"]
    assert acquisition["Manufacturer"] == MAKES
    assert acquisition["EchoTime"] == pytest.approx(np.linspace(0.025, 0.036, 12))
    assert acquisition["PartialFourier"] == ["1"] * 8 + ["not stated"] * 4
    assert acquisition["dir"][:3] == ["AP", "PA", "not stated"]
    assert len(set(acquisition["eyes"])) == 2


@pytest.mark.parametrize("link", ["absolute", "relative", "uri", "chained", "parent", "labels", None])
def test_the_scanner_of_derivatives_is_read_from_the_raw_dataset(tmp_path, link):
    raw = tmp_path / "raw data"
    write_sidecars(raw, "task-rest_echo-1", Manufacturer=MAKES)
    write_participants(raw)
    root = write_dataset(raw / "derivatives/fmriprep" if link == "parent" else tmp_path / "fmriprep")
    (tmp_path / "between").mkdir()
    edit_json(tmp_path / "between/dataset_description.json", DatasetLinks={"raw": str(raw), "next": str(root)})
    links = {"absolute": str(raw), "relative": "../raw data", "uri": raw.as_uri(), "chained": "../between"}
    edit_json(root / "dataset_description.json", DatasetLinks={"raw": links.get(link, "https://example.org/raw")})
    cohort = read_cohort(root, labels=(raw / "participants.tsv",) if link == "labels" else ())
    assert get_acquisition(cohort) == ({"Manufacturer": MAKES} if link else {})
    assert any("scanner is unknown" in sentence for sentence in cohort.decisions) == (link is None)


def test_a_participant_without_a_sidecar_has_an_unknown_scanner(tmp_path):
    write_sidecars(write_dataset(tmp_path), Manufacturer=[None, *MAKES[1:]])
    acquisition = get_acquisition(read_cohort(tmp_path))
    assert pd.isna(acquisition["Manufacturer"][0]) and acquisition["has_sidecar"] == ["no"] + ["yes"] * 11


def test_runs_of_several_kinds_make_a_category_of_their_own():
    runs = [{"dir": "PA", "EchoTime": 0.02}, {"dir": "AP", "EchoTime": 0.04}]
    assert combine_runs(runs) == {"dir": "AP + PA", "EchoTime": 0.03}


@pytest.mark.parametrize("date_format", ["%Y-%m-%dT10:30:00", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%Y", "%Y%m%d"])
def test_a_scan_date_is_read_as_years(tmp_path, date_format):
    dates = pd.date_range("2019-03-20", periods=12, freq="70D")
    cohort = read_cohort(write_dataset(tmp_path, scan_date=dates.strftime(date_format)))
    years = [person.covariates["acq_time"] for person in cohort.people]
    assert years == pytest.approx(2019 + (dates - pd.Timestamp("2019-01-01")).days / 365.25, abs=0.005)


def test_an_ambiguous_date_is_refused_unless_it_is_dropped(tmp_path):
    write_dataset(tmp_path, scan_date=[f"01/{month:02}/2020" for month in range(1, 13)])
    with pytest.raises(InputError, match=r"participants.tsv, line 2: '01/01/2020'.*2024-01-31"):
        read_cohort(tmp_path)
    assert len(read_cohort(tmp_path, ["acq_time"]).included) == 12


def test_the_options_take_fields_entities_and_dates(tmp_path):
    write_sidecars(write_dataset(tmp_path), Manufacturer=MAKES, ReceiveCoilName=MAKES, SAR=list(range(12)))
    for index, participant in enumerate(IDS):
        row = f"func/{participant}_task-rest_bold.nii.gz\t2020-{index + 1:02}-15T09:00:00"
        (tmp_path / participant / f"{participant}_scans.tsv").write_text(f"filename\tacq_time\n{row}\n")
    cohort = read_cohort(tmp_path, where=("Manufacturer=Siemens", "acq_time>2020-02-20"))
    assert [person.id for person in cohort.included] == IDS[2:8]
    assert read_cohort(tmp_path, covariates=("SAR", "acq_time", "noise_level")).people[3].covariates["SAR"] == 3
    assert read_cohort(tmp_path, ["Manufacturer"]).dropped_aliases == ("ReceiveCoilName",)


def test_a_model_gets_a_field_that_it_regresses_out_although_that_is_constant(tmp_path):
    write_sidecars(write_dataset(tmp_path), Manufacturer=["GE"] * 12)
    cohort = select_runs(SelectionOptions(bids_dir=tmp_path))[1]
    cohort = with_known_outcomes(cohort, LabelOptions(), [tmp_path], required=["Manufacturer"])
    assert get_acquisition(cohort) == {"Manufacturer": ["GE"] * 12}


@pytest.mark.parametrize(("is_counterbalanced", "expected"), [(False, ("ses", "acq_time")), (True, ())])
def test_a_paired_design_is_adjusted_for_order_only_if_that_varies(tmp_path, is_counterbalanced, expected):
    found_in(tmp_path, [f"{participant}_ses-{visit}_task-rest" for participant in IDS for visit in (1, 2)])
    rows = [
        (
            participant,
            f"ses-{visit}",
            ["drug", "placebo"][(visit + index * is_counterbalanced) % 2],
            f"202{visit}-01-01",
        )
        for index, participant in enumerate(IDS)
        for visit in (1, 2)
    ]
    pd.DataFrame(rows, columns=["participant_id", "session_id", "group", "scan_date"]).to_csv(tmp_path / "t.csv")
    cohort = read_cohort(tmp_path, labels=(tmp_path / "t.csv",), within_participant=True, positive_class="drug")
    assert cohort.design_variables == expected and "ses" in get_acquisition(cohort)


@pytest.mark.parametrize(("noise_sd", "effect"), [(6, 0), (6, 2), (18, 0)])
def test_the_noise_level_is_that_of_the_thermal_noise_whatever_the_neural_amplitude(noise_sd, effect):
    added = np.random.default_rng(1).normal(0, np.sqrt(noise_sd**2 - 6**2), (*BRAIN.shape, 200))
    scan = cleaned(tiny_run(0, effect, length=200) + (added * BRAIN[..., None]).astype(np.float32))
    assert scan.quality()["NoiseLevel"] == pytest.approx(100 * noise_sd / 1000, rel=0.03)


def test_a_smoothed_and_filtered_run_has_no_noise_level():
    assert read_cleaned(Image(clean_bold(image_of(tiny_run(0)), smoothing=20))).quality()["NoiseLevel"] is None


@pytest.mark.parametrize("cause", ["Manufacturer", "noise_level", "education"])
def test_the_command_names_what_explains_a_cohort_without_a_disease(tmp_path, cause):
    rng = np.random.default_rng(0)
    labels = np.arange(60) % 2
    batch = labels ^ (np.arange(60) // 2 % 5 == 0)
    if cause == "noise_level":
        noise = 14 * rng.standard_normal((60, *BRAIN.shape, 70), np.float32) * BRAIN[..., None]
        runs = [tiny_run(seed) + batch[seed] * noise[seed] for seed in range(60)]
    else:
        runs = [tiny_run(seed, other=batch[seed]) for seed in range(60)]
    columns = {"education": 12 + 4 * batch + rng.integers(2, size=60)} if cause == "education" else {}
    paths = write_study(tmp_path / "bids", runs, group=named(labels), iq=rng.integers(80, 120, 60), **columns)
    for path, index in zip(paths, batch, strict=True):
        make = MAKES[-index] if cause == "Manufacturer" else "Siemens"
        path.with_suffix(".json").write_text(json.dumps({"Manufacturer": make}))
    call = succeeds(tmp_path / "bids", tmp_path / "out", "group", "--methods", "connectome", "--nprocs", 1)
    verdict, plain_low = table(tmp_path / "out", "metrics").loc[0, ["verdict", "auc_low"]]
    statuses = table(tmp_path / "out", "covariates").set_index("covariate")["status"]
    assert "iq" not in statuses
    if cause == "education":
        assert (verdict, statuses[cause]) == ("better than chance", "screened")
        assert "goes with the score: education." in " ".join(call.out.split("\n- ")[0].split())
    else:
        assert plain_low > 0.5 and statuses[cause] == "adjusted"
        assert verdict in (f"confounded by {cause}", "inconclusive")
