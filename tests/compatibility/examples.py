"""Run the examples of a frozen manual on simulated input, and summarise what they produce.

freeze.py stores the release's summaries, and test_manual_examples.py compares today's with them.
"""

import json
import re
import runpy
import shlex
import shutil
import tomllib
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

from . import cohort

FAST_OPTIONS = {"--methods": "sttk", "--ranks": "1", "--folds": "3", "--repeats": "1"}
PLACEHOLDERS = {
    "BIDS_DIR --pattern PATTERN --input-type TYPE": "imported --pattern {subject}/swra* --input-type preprocessed",
    "SOURCE_DIR": "FunImgARWS",
    "BIDS_DIR": "bids",
    "NEW_DIR": "new",
    "sttk-demo OUTPUT_DIR": "sttk-demo demo --dry-run",  # The demo has a test of its own.
    "OUTPUT_DIR": "out",
    "NAME": "main",
    "--permutations 999": "--permutations 2",
    "simple_gsr": "simple_gsr --low-pass 0",  # The simulated runs are too short for both.
}


def read_tsv(path):
    return pd.read_csv(path, sep="\t")


def write_tsv(path, table):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, sep="\t", index=False)


def run_command(line):
    """Run a command of the imported sttk-nipype in this process."""
    program, *arguments = shlex.split(line, comments=True)
    project = Path(import_module("bids_app").__file__).parents[1] / "pyproject.toml"
    module, function = tomllib.loads(project.read_text())["project"]["scripts"][program].split(":")
    status = getattr(import_module(module), function)(arguments)
    assert status == 0, f"exit status {status}: {line}"


def shorten_command(line):
    """Fill in the placeholders, and add options that save time wherever the example leaves them open."""
    line = line.split("#")[0]
    for placeholder, value in PLACEHOLDERS.items():
        line = line.replace(placeholder, value)
    if not line.startswith("sttk "):
        return line
    if not re.search("predict|--config-file|--prior-model", line):  # These take their options from a file.
        line += "".join(f" {flag} {value}" for flag, value in FAST_OPTIONS.items() if flag not in line)
    elif "--prior-model" in line:
        line += " --methods sttk --folds 3 --repeats 1"
    return f"{line} --skip-reports --nprocs 1"


def summarise_analysis(directory):
    """Return who was analysed with which label, and the figures that no covariate adjusts."""
    if directory.parent.name == "predict":
        predictions = read_tsv(directory / "predictions.tsv").set_index("participant_id")
        return {"predicted": predictions["predicted"].to_dict(), "scores": predictions["score"].to_dict()}
    people = read_tsv(directory / "cohort.tsv")
    people = people[people["reason"].isna()]
    metrics = read_tsv(directory / "metrics.tsv").query("method not in ('confounds', 'selected')")
    return {
        "cohort": " ".join(people["participant_id"].str.removeprefix("sub-") + ":" + people["label"].map(str)),
        "metrics": metrics.set_index(metrics["method"] + " " + metrics["protocol"])
        .filter(items=["auc", "r"])
        .dropna()
        .to_dict(),
    }


def run_shell_example(path):
    """Return a summary of each analysis, prediction or imported dataset that the commands write."""
    summaries = []
    for line in path.read_text().replace("\\\n", "").splitlines():
        if not line.startswith("sttk"):  # The README's lines that install and activate.
            continue
        before = set(Path().glob("*/*/*/provenance.json"))
        line = shorten_command(line)
        run_command(line)
        written = sorted(set(Path().glob("*/*/*/provenance.json")) - before)
        summaries += [summarise_analysis(provenance.parent) for provenance in written]
        if line.startswith("sttk-import"):
            summaries.append({"images": sorted(path.name for path in Path(line.split()[2]).rglob("*_bold.nii*"))})
    return summaries


def run_python_example(path):
    """Return the values that the example computes."""
    names = runpy.run_path(str(path), run_name="__main__")
    if "search" in names:
        return {"areas": names["areas"].tolist(), "best_score": names["search"].best_score_}
    if "at_rank_two" in names:
        return {"predicted": names["predicted"].tolist(), "weights": names["at_rank_two"].weights.tolist()}
    if "model" in names:
        return names["table"][["predicted", "score", "in_training_set"]].to_dict("list")
    metrics = read_tsv(next(Path("work").rglob("metrics.tsv")))
    return metrics.set_index("method").loc[["sttk", "sttk-net"], "auc"].to_dict()


def write_study(examples, sites=("North", "South"), count=16):
    """Write the dataset and the tables that most pages assume. Some labels are swapped, so that AUCs differ."""
    cohort.write_dataset(Path("bids"), range(1, count + 1), confounds=True)
    people = read_tsv("bids/participants.tsv")
    index = np.arange(count)
    people["group"] = people["group"].where(index % 7 != 3, people["group"].shift())
    people["site"] = np.array(sites)[index // 2 % len(sites)]
    people["sex"] = np.where(index % 8 == 5, "F", "M")
    people["education"] = 9 + 5 * index % 11
    people["handedness"] = np.where(index % 3, "right", "left")
    people["household"] = index // 2
    people["moca"] = 18 + 3 * index % 13 + 0.1 * index
    for name in ("bids/participants.tsv", "labels.tsv", "replication.tsv"):
        write_tsv(name, people)


def write_model():
    run_command(shorten_command("sttk bids out group --analysis-name main --ranks 1 2"))


def write_prior_model(path, options=""):
    cohort.write_dataset(Path("other"), range(31, 43), confounds=True)
    run_command(shorten_command(f"sttk other other-out group --analysis-name prior {options}"))
    Path(path).parent.mkdir(exist_ok=True)
    shutil.copy("other-out/group/prior/model.npz", path)


def write_sessions(root, sessions, person_format="sub-{:02}", count=6):
    """Write a dataset in which each person has two sessions, and return a table of them."""
    rows = []
    for number in range(1, count + 1):
        person = person_format.format(number)
        for index, session in enumerate(sessions):
            stem = f"{root}/{person}/ses-{session}/func/{person}_ses-{session}_task-rest"
            voxels = cohort.simulate_run(number + index * (count + 1))
            cohort.write_image(f"{stem}_space-{cohort.SPACE}_desc-preproc_bold.nii.gz", voxels)
            rows.append({"participant_id": person, "session_id": f"ses-{session}"})
    return pd.DataFrame(rows)


def write_usage_input(examples):
    write_study(examples, count=12)
    write_model()
    cohort.write_dataset(Path("new"), cohort.NEW, confounds=True)
    write_spm_input(examples)
    write_tsv("labels.tsv", read_tsv("bids/participants.tsv"))


def write_tutorial_input(examples):
    write_study(examples)
    Path("bids/participants.tsv").unlink()
    Path("bids").rename("fmriprep")
    cohort.set_pipeline(Path("fmriprep"), "fMRIPrep")
    shutil.copy(examples / "tutorial_2-look-at-the-scans_2.csv", "exclude.csv")


def write_questions_input(examples):
    write_study(examples)
    write_model()
    write_prior_model("consortium/model.npz")
    cohort.write_dataset(Path("replication"), cohort.NEW, confounds=True)
    shutil.copy("replication/participants.tsv", "replication.tsv")
    write_sessions("trial", ("pre", "post"))


def write_paired_input(examples):
    visits = write_sessions("bids", ("pre", "post"))
    write_tsv("visits.tsv", visits.assign(group=["drug", "placebo", "placebo", "drug"] * 3))


def write_prior_input(examples):
    write_study(examples, count=12)
    write_model()
    cohort.write_dataset(Path("new"), cohort.NEW, confounds=True)
    write_prior_model("abide.npz", "--classes ASD=patient Control=control")
    Path("other").rename("abide-fmriprep")
    pd.DataFrame({"SUB_ID": range(31, 43), "DX_GROUP": [2, 1] * 6}).to_csv("Phenotypic_V1_0b.csv", index=False)


def write_python_input(examples):
    write_study(examples, count=12)
    run_command(shorten_command("sttk bids out group --analysis-name main --ranks 1 2 --denoise-strategy none"))
    # The library of 0.2.0 ignored the confounds beside a run. test_companions.py tests that they are now used.
    for path in Path("bids").glob("sub-*/func/*_timeseries.tsv"):
        path.unlink()


def write_pipeline_output(root, pipeline, endings, examples):
    """Write a run for each of ``endings``, which are the entities that the pipeline adds to a name."""
    for number in cohort.TRAINING:
        stem = f"{root}/sub-{number:02}/func/sub-{number:02}_task-rest_space-{cohort.SPACE}"
        for index, ending in enumerate(endings):
            cohort.write_image(f"{stem}_{ending}_bold.nii.gz", cohort.simulate_run(number + 25 * index))
    cohort.set_pipeline(Path(root), pipeline)
    write_tsv("bids/participants.tsv", cohort.describe_people(cohort.TRAINING))
    Path("strategy.json").write_text(json.dumps({"bold": {"reg": "aCompCor"}}))


def write_adhd200_tables(directory_format):
    for site, numbers in (("NYU", range(1, 7)), ("KKI", range(7, 13))):
        people = pd.DataFrame({"ScanDir ID": numbers, "DX": [0, 1, 0, 2, 0, 3], "QC_Rest_1": [1, 1, 1, 1, 1, 0]})
        people.to_csv(Path(directory_format.format(site), f"{site}_phenotypic.csv"), index=False)


def write_adhd200_input(examples):
    for site, numbers, entities, subtype in (
        ("NYU", range(1, 7), "task-rest_run-1", "Combined"),
        ("KKI", range(7, 13), "task-rest_run-1", "Inattentive"),
        ("WashU", range(13, 17), "task-reststudy2", "Hyperactive/Impulsive"),
    ):
        for number in numbers:
            stem = f"adhd200/{site}/sub-{number:07}/func/sub-{number:07}_{entities}_space-{cohort.SPACE}"
            cohort.write_image(f"{stem}_desc-preproc_bold.nii.gz", cohort.simulate_run(number))
        diagnoses = ["Typically Developing Children", f"ADHD-{subtype}"] * (len(numbers) // 2)
        people = pd.DataFrame({"participant_id": [f"sub-{number:07}" for number in numbers], "dx": diagnoses})
        write_tsv(f"adhd200/{site}/participants.tsv", people)
    write_adhd200_tables(".")


def write_athena_input(examples):
    for number in cohort.TRAINING:
        path = f"athena/{'NYU' if number < 7 else 'KKI'}/{number:07}/sfnwmrda{number:07}_session_1_rest_1.nii.gz"
        cohort.write_image(path, cohort.simulate_run(number))
    write_adhd200_tables("athena/{}")


def write_adni_input(examples):
    visits = write_sessions("adni", ("M000", "M012"), "sub-ADNI002S{:04}", count=12)
    visits["diagnosis"] = ["CN", "AD", "AD", "AD"] * 6
    for person, rows in visits.groupby("participant_id"):
        write_tsv(f"adni/{person}/{person}_sessions.tsv", rows.drop(columns="participant_id"))
    merged = {
        "PTID": np.repeat([f"002_S_{number:04}" for number in cohort.TRAINING], 2),
        "VISCODE": ["bl", "m12"] * 12,
        "DX": visits["diagnosis"].replace("AD", "Dementia"),
    }
    pd.DataFrame(merged).to_csv("ADNIMERGE.csv", index=False)


def write_spreadsheet_input(examples):
    cohort.write_dataset(Path("hiv"), cohort.TRAINING)
    read_tsv("hiv/participants.tsv").to_excel("labels.xlsx", index=False)
    Path("hiv/participants.tsv").unlink()


def write_spm_input(examples):
    names = [f"Sub_{number:03}" for number in cohort.TRAINING]
    for number, name in enumerate(names, 1):
        cohort.write_image(f"FunImgARWS/{name}/swrarest.nii", cohort.simulate_run(number))
    pd.DataFrame({"Subject": names, "Group": ["Control", "HIV"] * 6}).to_excel("labels.xlsx", index=False)


CPAC_ENDINGS = ["reg-36Parameter_desc-preproc", "reg-aCompCor_desc-preproc"]
# The examples whose names match a pattern run in the page's order, in one directory that the function fills.
SCENARIOS = {
    "README|usage": write_usage_input,
    "tutorial": write_tutorial_input,
    "questions": write_questions_input,
    "models": write_prior_input,
    "outputs": partial(write_study, count=12),
    "python": write_python_input,
    "tables_(?!paired)": partial(write_study, sites=("NYU", "KKI", "OHSU"), count=18),
    "tables_paired": write_paired_input,
    "datasets_fmriprep": partial(write_pipeline_output, "derivatives/fmriprep", "fMRIPrep", ["desc-preproc"]),
    "datasets_xcp-d": partial(write_pipeline_output, "derivatives/xcp_d", "xcp_d", ["desc-denoised"]),
    "datasets_c-pac": partial(write_pipeline_output, "cpac/output/pipeline_default", "C-PAC", CPAC_ENDINGS),
    "datasets_adhd-200-in-bids": write_adhd200_input,
    "datasets_adhd-200-athena": write_athena_input,
    "datasets_adni": write_adni_input,
    "datasets_your-own-cohort_1": write_spreadsheet_input,
    "datasets_your-own-cohort_2": write_spm_input,
}


def run_scenario(examples, pattern, names):
    """Run those of ``names`` that match ``pattern`` in the working directory, and return their summaries."""
    SCENARIOS[pattern](examples)
    runners = {".sh": run_shell_example, ".py": run_python_example}
    paths = [examples / name for name in names if re.match(pattern, name)]
    return {path.name: runners[path.suffix](path) for path in paths if path.suffix in runners}
