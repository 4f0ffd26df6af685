import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import succeeds
from hypothesis import settings

from bids_app.cli.simulation import simulate_dataset
from sttk_nipype.errors import InputError
from sttk_nipype.methods import DEFAULT_METHODS
from sttk_nipype.preprocessing.programs import get_program_versions

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

REAL_DATASETS = (
    *("adhd200_tables", "bids_examples.tar.gz", "fieldmap", "fmriprep_25.tar.xz", "fmriprep_confounds"),
    *("haxby", "heads", "pipeline_names", "studyforrest"),
)


def fail_skip_in_ci(report):
    """CI installs every prerequisite, so a skip there means that something went untested."""
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        report.outcome, report.longrepr = "failed", f"No test may be skipped where CI is set. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_skip_in_ci((yield))


@pytest.fixture(scope="session")
def real_data():
    if "STTK_TEST_DATA" not in os.environ:
        pytest.skip("STTK_TEST_DATA is not set to the directory of real data")
    directory = Path(os.environ["STTK_TEST_DATA"])
    if missing := [name for name in REAL_DATASETS if not (directory / name).exists()]:
        pytest.skip(f"STTK_TEST_DATA={directory} lacks {', '.join(missing)}")
    return directory


@pytest.fixture(scope="session")
def niimath():
    """Skip unless the programs that preprocess raw input are installed."""
    try:
        get_program_versions()
    except InputError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def template_dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("template") / "bids"
    simulate_dataset(root, ["control", "patient"] * 6, lengths=(70, 80))
    return root


@pytest.fixture(scope="session")
def template_output(template_dataset):
    output = template_dataset.with_name("out")
    succeeds(template_dataset, output, "group")
    return output


@pytest.fixture(scope="session")
def full_output(template_dataset):
    """The default methods and the reports, on two sites whose names a page must not run."""
    people = pd.read_csv(template_dataset / "participants.tsv", sep="\t")
    people["site"] = np.repeat(["<script>alert(1)</script>", "=1+1 $x^$"], 6)
    people["group"] = people["group"].replace("patient", "<b>ill</b>")
    people["mean_fd"] = [0.9, *np.linspace(0.1, 0.12, 11)]
    people.loc[12] = ["sub-99", "control", 30, "F", "elsewhere", 0.1]
    labels, output = template_dataset.with_name("labels.csv"), template_dataset.with_name("full")
    people.to_csv(labels, index=False)
    options = ["--labels", labels, "--methods", *DEFAULT_METHODS, "--folds", 3, "--permutations", 4]
    succeeds(template_dataset, output, "group", *options, reports=True)
    return output


@pytest.fixture
def dataset(template_dataset, tmp_path):
    """Twelve simulated participants, free to change."""
    return Path(shutil.copytree(template_dataset, tmp_path / "bids"))


@pytest.fixture
def output(template_output, tmp_path):
    """The finished analysis of ``dataset``, free to change."""
    return Path(shutil.copytree(template_output, tmp_path / "out"))


@pytest.fixture
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
