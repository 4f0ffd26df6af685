"""What is read from the tables of a study: keys, outcomes, covariates, conditions and exclusions."""

import json
import re
import zipfile
from dataclasses import replace

import openpyxl
import pytest

from bids_app.inputs.labels import with_known_outcomes, with_labels
from bids_app.inputs.quality import with_quality
from bids_app.inputs.selection import select_runs
from bids_app.options.labels import LabelOptions
from bids_app.options.selection import SelectionOptions
from sttk_nipype.errors import InputError

IDS = [f"sub-0{number}" for number in range(1, 7)]
GROUPS = ["control", "patient"] * 3


def found_in(root, names):
    """Return the cohort of a dataset whose images are empty files."""
    for name in names:
        folder = root.joinpath(*re.findall(r"(?:sub|ses)-[^_]+", name), "func")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}_space-MNI152NLin6Asym_desc-preproc_bold.nii.gz").touch()
    return select_runs(SelectionOptions(bids_dir=root))[1]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return found_in(tmp_path_factory.mktemp("plain"), [f"{who}_ses-1_task-rest" for who in IDS])


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    names = [f"{who}_ses-{visit}_task-rest_run-{run}" for who in IDS for visit in (1, 2) for run in (1, 2)]
    return found_in(tmp_path_factory.mktemp("visits"), names)


@pytest.fixture(scope="module")
def adni(tmp_path_factory):
    names = [f"sub-ADNI002S029{number}_ses-{visit}_task-rest" for number in range(4) for visit in ("M000", "M006")]
    return found_in(tmp_path_factory.mktemp("adni"), names)


def text_of(columns):
    columns = {"participant_id": IDS, "group": GROUPS} | columns
    columns = {name: cells.split("|") if isinstance(cells, str) else cells for name, cells in columns.items() if cells}
    return "\n".join("\t".join(map(str, row)) for row in [columns, *zip(*columns.values(), strict=True)])


@pytest.fixture
def read(tmp_path):
    """Read a table, given as its text or as columns beside the IDs and groups."""

    def read(cohort, table, reader=with_labels, **options):
        path = tmp_path / "labels.tsv"
        path.write_text(table if isinstance(table, str) else text_of(table), "utf-8-sig")
        return reader(cohort, LabelOptions(labels=(path,), **options), [cohort.runs[0].root])

    return read


def values(cohort, name):
    return [person.covariates.get(name) for person in cohort.included]


def kept(cohort):
    return [int(person.id[-1]) for person in cohort.included]


def reasons(cohort):
    return {person.id: person.reasons for person in cohort.people if person.reasons}


def runs_of(person):
    return [re.sub(r"\D", "", run.stem.split("_", 1)[1].split("_space")[0]) for run in person.runs]


@pytest.mark.parametrize(
    ("role", "headings", "cells", "expected"),
    [
        (
            "age",
            "Age (years)|AGE_AT_SCAN|AgeAtMRI|age_bl|age_w1|Age (day of scan)|Âge|Alter|edad|年龄|scan age|age, y",
            "8|9,5|89+",
            [8, 9.5, 89],
        ),
        (
            "age",
            "interview_age|age_months|Age (Months)|AgeInMonths|agemos|Alter in Monaten",
            "720|726|777",
            [60, 60.5, 64.75],
        ),
        ("age", "age_days", "730.5|-999|0", [2, None, 0]),
        ("age", "Age|age_range", "22-25|36+|20s", [23.5, 36, 25]),
        ("age", "age", "023Y|18 months|10y 3m", [23, 1.5, 10.25]),
        ("age", "age", "30|999|-1", [30, None, None]),
        ("age", "age", "70|99|>89", [70, 99, 89]),
        ("sex", "SEX|Gender|PTGENDER|sex_at_birth|M/F|Geschlecht|性别", "Male|f|unknown", ["M", "F", None]),
        ("sex", "Geschlecht", "m|w|d", ["M", "F", "other"]),
        ("sex", "sexe", "H|F|Femme", ["M", "F", "F"]),
        ("sex", "sexo", "H|M|H", ["H", "M", "H"]),
        ("sex", "sex", "1|2|-9999", ["1", "2", None]),
        ("sex", "Sex (1=female, 2=male)|sex [F=1; M=2]", "1|2|1.0", ["F", "M", "F"]),
        ("sex", "is_male", "1|0|True", ["M", "F", "M"]),
        ("site", "SITE_ID|site_id_l|Scan Site|centre|Standort|scanner", "NYU|nyu|KKI", ["nyu", "nyu", "KKI"]),
        (
            "motion",
            "func_mean_fd|MeanFD|FD_mean|mean FD (mm)|mean FD_Power|rsfmri_meanmotion",
            "0,125|-1|2e-1",
            [0.125, None, 0.2],
        ),
    ],
)
def test_covariates_as_studies_write_them(read, plain, role, headings, cells, expected):
    for heading in headings.split("|"):
        cohort = read(plain, {heading: cells.split("|") * 2})
        assert values(cohort, role) == expected * 2, heading
        assert cohort.sources[role] == heading and f"comes from the column {heading}" in " ".join(cohort.decisions)


def test_columns_that_only_look_like_covariates(read, plain):
    headings = [
        "age_at_onset",
        "mother_age",
        "Age (onset)",
        "FM",
        "stage",
        "image",
        "lesion_site",
        "family",
        "sexual_orientation",
    ]
    cohort = read(plain, dict.fromkeys(headings, "0|1|1|0|0|1"))
    assert cohort.sources == dict.fromkeys(["age", "sex", "site", "motion", "family", "acq_time", "scanner"])
    assert "The tables do not give age, sex, site, motion, family, acq_time." in cohort.decisions
    assert "age_at_onset" in cohort.decisions[-2]


def test_the_age_at_the_scan_is_preferred_and_groups_in_words_are_categories(read, plain):
    assert values(read(plain, {"age": [1] * 6, "age_at_scan": [2] * 6}), "age") == [2] * 6
    assert values(read(plain, {"age_group": ["young", "old"] * 3}), "age_group") == ["young", "old"] * 3


def test_codes_and_units_from_the_sidecar_and_the_study(read, plain, tmp_path):
    abide = {"participant_id": None, "group": None, "SUB_ID": range(1, 7), "DX_GROUP": [1, 2] * 3, "SEX": [1, 2] * 3}
    assert values(read(plain, abide, classes=("ASD=1", "TD=2")), "sex") == ["1", "2"] * 3
    abide["AGE_AT_SCAN"] = [9] * 6
    assert values(read(plain, abide, classes=("ASD=1", "TD=2")), "sex") == ["M", "F"] * 3
    assert values(read(plain, {"participant_id": None, "ScanDir ID": IDS, "Gender": [1, 0] * 3}), "sex") == list(
        "MFMFMF"
    )
    levels = {"Levels": {"1": "female", "2": {"Description": "male"}}}
    (tmp_path / "labels.json").write_text(json.dumps({"age": {"Units": "month"}, "sex": levels, "coil": levels}))
    cohort = read(plain, {"age": [18] * 6, "sex": [1, 2] * 3, "coil": [1, 2] * 3}, covariates=("coil",))
    assert cohort.people[1].covariates == {"age": 1.5, "sex": "M", "coil": "2"}


@pytest.mark.parametrize(
    ("heading", "cell", "good"),
    [("age", "twenty", 20), ("age", 240, 20), ("age", "1990-04-01", 20), ("sex", "femal", "M"), ("sex", 1, "M"),
     ("mean_fd", "high", 0.1), ("iq", "approx. 100", 100), ("iq", "1,200", 5)],
)  # fmt: skip
def test_an_unreadable_covariate_is_refused_unless_it_is_dropped(read, plain, heading, cell, good):
    table = {heading: [good, good, cell, good, good, good]}
    with pytest.raises(InputError, match=f"line 4: '{cell}' in the column {heading} cannot be read"):
        read(plain, table, covariates=(heading,))
    cohort = read(plain, table, lambda *given: with_labels(*given, dropped=[heading]), covariates=(heading,))
    assert len(cohort.included) == 6


def test_own_covariates_and_families(read, plain):
    table = {"Years of school": "12|9,5|99|n/a|16|-9", "CD4": "999|1500|20|3|4|5", "hand": "L|R|r|R|?|R"}
    table |= {"Family_ID": "0|0|1|1||2", "home": "a|b|a|b|c|c", "Age": [20] * 6}
    cohort = read(plain, table, covariates=("years_of_school", "cd4", "hand", "Age"))
    assert values(cohort, "years_of_school") == [12, 9.5, None, None, 16, None]
    assert values(cohort, "cd4")[0] == 999 and values(cohort, "hand") == ["L", "R", "R", "R", None, "R"]
    assert list(cohort.sources) == [
        "age",
        "sex",
        "site",
        "motion",
        "family",
        "acq_time",
        "years_of_school",
        "cd4",
        "hand",
        "scanner",
    ]
    assert [person.family for person in cohort.people] == ["0", "0", "1", "1", "", "2"]
    assert [person.family for person in read(plain, table, family_column="home").people] == list("ababcc")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("850|1,200|1,234.5", [850, 1200, 1234.5]),
        ("850,5|1.200|1 510", [850.5, 1200, 1510]),
        ("850|1.200|430", [850, 1200, 430]),
        ("0,5|1,200|850", [0.5, 1.2, 850]),
        ("2|1.200|\u22121.5e1", [2, 1.2, -15]),
    ],
)
def test_separators_in_numbers(read, plain, cells, expected):
    assert values(read(plain, {"cd4": cells.split("|") * 2}, covariates=("cd4",)), "cd4") == expected * 2


def test_totals_and_notes_below_a_table_are_no_people(read, plain):
    assert len(read(plain, text_of({}) + "\nTotal\t6\n\nSix were scanned in all").people) == 6


def test_what_is_predicted_is_never_a_covariate(read, plain):
    table = {"age": "20|21|22|23|24|n/a", "age_months": "240|252|264|276|288|300", "sex": "M|F|M|F|M|F"}
    cohort = read(plain, table, target_column="age")
    assert [person.target for person in cohort.included] == [20, 21, 22, 23, 24] and cohort.target_name == "age"
    assert reasons(cohort) == {"sub-06": ("no value of age",)} and cohort.people[0].covariates == {"sex": "M"}
    cohort = read(plain, table, target_column="age_months", where=("age>21",))
    assert cohort.included[0].target == 264 and (cohort.predicted_covariate, cohort.sources["age"]) == ("age", None)
    assert read(plain, table, label_column="sex", positive_class="F").people[0].covariates == {"age": 20}


@pytest.mark.parametrize("word", ["unknown", "?", "Excluded", "withdrawn", "patient?", "999", "#VALUE!", "n.a."])
def test_a_word_for_not_known_is_no_class_unless_it_is_asked_for(read, plain, word):
    table = {"group": [*GROUPS[:4], word, word]}
    assert reasons(read(plain, table)) == dict.fromkeys(IDS[4:], ("no label",))
    assert read(plain, table, classes=("control", word)).classes == sorted(["control", word])


@pytest.mark.parametrize("heading", ["SES", "visit", "wave", "run", "session", "id"])
def test_a_column_that_only_looks_like_a_key(read, plain, heading):
    cells = "a|b|c|d|e|f" if heading == "session" else "1|1|1|3|2|3"
    assert kept(read(plain, {heading: cells})) == [1, 2, 3, 4, 5, 6]


def test_a_visit_column_is_a_key_where_its_values_match(read, visits):
    rows = [f"{who},{visit},{group},{30 + visit}" for who, group in zip(IDS, GROUPS, strict=True) for visit in (1, 2)]
    cohort = read(visits, "\n".join(["ID,SES,Group,Age", *rows[1:]]))
    assert runs_of(cohort.people[0]) == ["21", "22"] and values(cohort, "age") == [32] + [31.5] * 5


def test_the_label_of_a_run(read, visits):
    rows = [f"{who},1,0{run},{group}" for who, group in zip(IDS, GROUPS, strict=True) for run in (1, 2)]
    cohort = read(visits, "\n".join(["subject,session,run,dx", "sub-01,1,1,n/a", *rows[1:]]))
    assert list(map(runs_of, cohort.people[:2])) == [["12"], ["11", "12"]]
    assert cohort.people[0].reasons[0] == f"{visits.runs[0].stem}: no label"


def test_adnimerge(read, adni):
    labels = [("CN", "MCI"), ("Dementia", "Dementia"), ("EMCI", "LMCI"), ("CN", "CN")]
    rows = [
        f"29{n},002_S_029{n},{v},{dx},Female" for n in range(4) for v, dx in zip(("bl", "m06"), labels[n], strict=True)
    ]
    text = "\n".join(["RID,PTID,VISCODE,DX,PTGENDER", *rows])
    cohort = read(adni, text, classes=("CN", "AD=Dementia"), where=("session=M000",))
    assert [person.label for person in cohort.included] == ["CN", "AD", "CN"] and values(cohort, "site") == ["002"] * 3
    assert "--classes leaves out these people: 1 with EMCI." in cohort.decisions
    with pytest.raises(InputError, match=r"^sub-ADNI002S0290 is CN .* and MCI .*--session-label.*--within-participant"):
        read(adni, text, classes=("CN", "AD=Dementia"))


def test_a_condition_chooses_among_the_rows_of_one_scan(read, plain):
    rows = [
        f"{who},{phase},{dx}" for who, group in zip(IDS, GROUPS, strict=True) for phase, dx in enumerate([group, "x"])
    ]
    assert [
        person.label for person in read(plain, "\n".join(["id,phase,dx", *rows]), where=("phase=0",)).people
    ] == GROUPS


def test_an_nda_table_and_ids_under_an_unusual_heading(read, plain):
    rows = [f"NDAR_INV{who[-1]}X\t{who[4:]}\t{group}\t120" for who, group in zip(IDS, GROUPS, strict=True)]
    described = "The global unique identifier\tSubject ID how it's defined in lab\tThe group\tAge in months"
    cohort = read(plain, "\n".join(["subjectkey\tsrc_subject_id\tgroup\tinterview_age", described, *rows]))
    assert len(cohort.people) == 6 and values(cohort, "age") == [10] * 6
    assert kept(read(plain, {"participant_id": None, "Kennung": IDS})) == [1, 2, 3, 4, 5, 6]


def test_the_datasets_own_tables(tmp_path):
    cohort = found_in(tmp_path, [f"{who}_ses-1_task-rest_run-{run}" for who in IDS[:2] for run in (1, 2)])
    (tmp_path / "participants.tsv").write_text("participant_id\nsub-01\nsub-02\n")
    (tmp_path / "phenotype").mkdir()
    (tmp_path / "phenotype/tests.tsv").write_text("participant_id\tiq\nsub-01\t90\nsub-02\t110\n")
    for who, group in zip(IDS[:2], GROUPS, strict=False):
        (tmp_path / who / f"{who}_sessions.tsv").write_text(f"session_id\tgroup\nses-1\t{group}\n")
        scans = [f"func/{who}_ses-1_task-rest_run-2_bold.nii.gz\tgood", f"anat/{who}_ses-1_T1w.nii.gz\tgood"]
        (tmp_path / who / "ses-1" / f"{who}_ses-1_scans.tsv").write_text("\n".join(["filename\trating", *scans]))
    cohort = with_labels(cohort, LabelOptions(covariates=("iq",), where=("rating=good",)), [tmp_path])
    assert [(person.label, runs_of(person)) for person in cohort.people] == [("control", ["12"]), ("patient", ["12"])]
    assert values(cohort, "iq") == [90, 110]


def test_a_workbook_is_read_as_it_is_seen(plain, tmp_path):
    book = openpyxl.Workbook()
    sheets = {
        "old": [("ID", "group"), *zip(IDS, GROUPS[::-1], strict=True)],
        "notes": [("Collected in 2026",)],
        "final": [("ID", "group"), *zip(IDS, ["control", None, None, "patient", None, None], strict=True)],
        "ages": [("ID", "age"), *zip(IDS, range(20, 26), strict=True)],
    }
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book["final"].merge_cells("B2:B4")
    book["final"].merge_cells("B5:B7")
    book.save(tmp_path / "two.xlsx")
    with pytest.raises(InputError, match="the sheets old, final each have a column group"):
        with_labels(plain, LabelOptions(labels=(tmp_path / "two.xlsx",)), [plain.runs[0].root])

    book["old"].sheet_state = "hidden"
    book.save(tmp_path / "one.xlsx")
    with zipfile.ZipFile(tmp_path / "one.xlsx") as right, zipfile.ZipFile(tmp_path / "small.xlsx", "w") as wrong:
        for name in right.namelist():
            wrong.writestr(name, re.sub(rb'<dimension ref="[^"]*"', b'<dimension ref="A1:A2"', right.read(name)))
    cohort = with_labels(plain, LabelOptions(labels=(tmp_path / "small.xlsx",)), [plain.runs[0].root])
    assert [person.label for person in cohort.people] == sorted(GROUPS) and values(cohort, "age") == [*range(20, 26)]


PEOPLE = {
    "Age (months)": "120|132|144|156|168|n/a",
    "Gender": "Male|Male|F|F|M|M",
    "SITE_ID": "NYU|NYU|KKI|KKI|New York, 2|New York, 2",
    "qc": "1|1.0|0||1|1",
    "family_id": "a|b|b|c|d|e",
    "moca": "22|23|25|26|28|30",
    "same": "3|3|3|3|3|3",
}


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (["sex=M"], [1, 2, 5, 6]),
        (["sex == female"], [3, 4]),
        (["site=nyu,KKI", "age>=11"], [2, 3, 4]),
        (['site="New York, 2"'], [5, 6]),
        (["Age (months)<140"], [1, 2]),
        (["qc!=0"], [1, 2, 5, 6]),
        (["qc=0,n/a"], [3, 4]),
        (["participant_id!=sub-01,2"], [3, 4, 5, 6]),
    ],
)
def test_where(read, plain, conditions, expected):
    assert kept(read(plain, PEOPLE, where=tuple(conditions))) == expected


def test_where_names_its_rule_and_reaches_single_runs(read, plain, visits):
    assert reasons(read(plain, PEOPLE, where=("qc = 1",))) == {
        "sub-03": ("does not meet --where qc=1",),
        "sub-04": ("has no value for --where qc=1",),
    }
    cohort = read(visits, {"QC_1": "1|1|0|1|1|1", "QC_2": "0|1|1|1|1|1"}, where=("QC_{run}=1", "session=ses-2"))
    assert list(map(runs_of, cohort.people[:3])) == [["21"], ["21", "22"], ["22"]]


def test_measured_motion_comes_before_the_tables(read, visits):
    people = [replace(each, runs=tuple(replace(run, raw=True) for run in each.runs)) for each in visits.people]
    table = {"mean_fd": "0.9|0.1|0.9|0.1|0.1|n/a"}
    cohort = read(replace(visits, people=people), table, where=("mean_fd<0.2", "usable_volumes>=50"))
    assert len(cohort.runs) == 24
    qualities = {run.stem: {"UsableVolumes": 50, "MeanFramewiseDisplacement": None} for run in cohort.runs}
    for run, motion in zip(cohort.people[0].runs, [0.1, 0.2, 0.3, 0.15], strict=True):
        qualities[run.stem]["MeanFramewiseDisplacement"] = motion
    qualities[cohort.people[1].runs[0].stem]["UsableVolumes"] = 49
    cohort = with_quality(cohort, qualities)
    assert kept(cohort) == [1, 2, 4, 5] and list(map(runs_of, cohort.people[:2])) == [["11", "22"], ["12", "21", "22"]]
    assert cohort.people[2].reasons == ("does not meet --where mean_fd<0.2",)
    assert kept(read(visits, table, where=("mean_fd<0.2",))) == [2, 4, 5]


@pytest.mark.parametrize(
    ("text", "first", "reason"),
    [
        ("sub-01\nsub-03\n", [], "listed in --exclude"),
        ("1\n3", [], "listed in --exclude"),
        (
            "participant_id\nsub-01_ses-2\nsub-01_ses-1_task-rest_run-02_bold.nii.gz\nsub-03",
            ["11"],
            "listed in --exclude",
        ),
        (
            'Subject;Session;Run;Reason\n01;ses-2;;\n01;1;1;\n01;1;3;\n03;;;"asleep; moved"',
            ["12"],
            "listed in --exclude (asleep, moved)",
        ),
    ],
)
def test_exclude(read, visits, tmp_path, text, first, reason):
    (tmp_path / "out.csv").write_text(text)
    cohort = read(visits, {}, exclude=tmp_path / "out.csv")
    assert runs_of(cohort.people[0]) == first and cohort.people[2].reasons == (reason,)
    assert len(cohort.runs) == 16 + len(first)


def test_a_test_set(read, plain):
    assert [person.tested for person in read(plain, PEOPLE, test_set="moca>=28").people] == [False] * 4 + [True] * 2


def test_within_participant(read, visits):
    rows = [f"{who},{visit},{name}" for who in IDS for visit, name in ((1, "placebo"), (2, "drug"))]
    text = "\n".join(["participant_id,session_id,group", *rows[:-1]])
    cohort = read(visits, text, within_participant=True, positive_class="drug")
    assert list(cohort.people[0].run_labels.values()) == ["placebo", "placebo", "drug", "drug"]
    assert cohort.classes == ["drug", "placebo"] and kept(cohort) == [1, 2, 3, 4, 5]
    assert "only one class" in cohort.people[5].reasons[-1]
    failed = cohort.without({run.stem: "failed" for run in cohort.people[0].runs[:2]})
    assert kept(with_quality(failed, {})) == [2, 3, 4, 5]
    by_name = read(visits, {}, within_participant=True, label_column="session", positive_class="2")
    assert list(by_name.people[5].run_labels.values()) == list("1122")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": ("agee<30",)}, r"no column .* 'agee' \(did you mean age\?\)"),
        ({"where": ("age",)}, "a condition is a column"),
        ({"where": ("18<age<30",)}, "a condition is a column"),
        ({"where": ("age<__import__('os')",)}, "must be followed by a number"),
        ({"where": ("site<3",)}, "site holds text"),
        ({"where": ("site=NYV",)}, "no run meets it. The values are KKI, NYU"),
        ({"where": ("sex=M", "sex=F")}, "together with the conditions before it"),
        ({"where": ("mean_fd<0.2",)}, "no confounds tables"),
        ({"test_set": "site=OHSU"}, "the test set is empty"),
        ({"test_set": "moca>0"}, "nobody is left to train on"),
        ({"test_set": "site=KKI"}, "splits the family b"),
        ({"test_set": "moca=22"}, "a test needs two classes"),
        ({"test_set": "run=1"}, "only some runs"),
        ({"test_set": "usable_volumes>9"}, "before any run is measured"),
        ({"target_column": "moca", "classes": ("a",)}, "--classes is for classes"),
        ({"target_column": "moca", "within_participant": True}, "--within-participant is for classes"),
        ({"target_column": "same"}, "nothing to predict"),
        ({"target_column": "group"}, "--label-column"),
        ({"target_column": "moca", "covariates": ("MoCA",)}, "cannot be a covariate"),
        ({"label_column": "moca"}, "--target-column moca"),
        ({"covariates": ("iq",)}, "--covariates: no column"),
        ({"family_column": "kin"}, "--family-column: no column"),
        ({"within_participant": True}, "nobody has runs of two classes"),
    ],
)
def test_impossible_requests(read, visits, options, message):
    with pytest.raises(InputError, match=message):
        read(visits, PEOPLE, **options)


def for_model(*given):
    return with_known_outcomes(*given, classes=["Control", "HIV"], covariates=["iq", "absent"])


def test_labels_for_a_model_exclude_nobody(read, plain):
    cohort = read(plain, {"group": "hiv|CONTROL|MCI||hiv|hiv", "iq": range(6)}, for_model)
    assert [person.label for person in cohort.included] == ["HIV", "Control", "", "", "HIV", "HIV"]
    assert values(cohort, "iq") == [0, 1, 2, 3, 4, 5]
    assert read(plain, {"group": ["hiv"] * 6}, for_model).classes == ["HIV"]
    assert read(plain, {}, for_model, classes=("hiv=patient", "control")).classes == ["Control", "HIV"]
    with pytest.raises(InputError, match=r'classes are Control, HIV.*--classes "HIV=patient"'):
        read(plain, {}, for_model)
    cohort = read(plain, {"moca": "20||22|23|24|25"}, lambda *given: with_known_outcomes(*given, column="MoCA"))
    assert [person.target for person in cohort.included] == [20, None, 22, 23, 24, 25]


def test_a_model_is_not_scored_on_visits_that_disagree(read, visits):
    with pytest.raises(InputError, match=r"sub-01 is HIV .* and MCI"):
        read(visits, "id,session,dx\n1,1,HIV\n1,2,MCI\n2,1,Control", for_model, classes=("HIV", "Control"))


def test_a_model_needs_no_tables_and_passes_over_labels_that_were_not_asked_for(plain, tmp_path):
    assert for_model(plain, LabelOptions(), [tmp_path]).runs == plain.runs
    (tmp_path / "participants.tsv").write_text(text_of({"age": range(6)}))
    cohort = for_model(plain, LabelOptions(), [tmp_path])
    assert cohort.runs == plain.runs and cohort.classes == [] and values(cohort, "age") == [0, 1, 2, 3, 4, 5]
