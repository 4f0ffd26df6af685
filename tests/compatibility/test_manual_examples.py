"""The examples of the latest release's manual still run, and give what that release gave."""

import json
import re

import numpy as np
import pytest
from helpers import ROOT

from .examples import SCENARIOS, read_tsv, run_command, run_scenario, shorten_command

RELEASE = ROOT / "tests/compatibility/0.2.0"
EXAMPLES = RELEASE / "examples"
EXPECTED = json.loads((RELEASE / "expected.json").read_text())


def assert_close(actual, expected, location):
    """Compare nested dictionaries and lists, with a tolerance for numbers."""
    if isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), location
        for key, value in expected.items():
            assert_close(actual[key], value, f"{location}/{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, value in enumerate(expected):
            assert_close(actual[index], value, f"{location}/{index}")
    elif isinstance(expected, str | bool):
        assert actual == expected, location
    else:
        assert actual == pytest.approx(expected, rel=1e-3, abs=1e-3), location


def check_results_paragraph(directory):
    """The tutorial's paragraph names columns of metrics.tsv."""
    row = read_tsv(directory / "out/group/main/metrics.tsv").query("method == 'selected'").iloc[0].dropna()
    assert "of 15 participants" in (EXAMPLES / "tutorial_5-write-it-up_1.text").read_text().format(**row)


def check_files_for_r(directory):
    """Read the files that the example in R reads. One is of sttk-net, which the scenario leaves out."""
    command = (EXAMPLES / "questions_can-i-check-the-numbers-in-r_1.sh").read_text().strip()
    run_command(shorten_command(f"{command} --methods sttk-net"))
    (example,) = EXAMPLES.glob("*.r")
    scores, kernel = (read_tsv(directory / name) for name in re.findall(r'"(out/.*?)"', example.read_text()))
    assert sorted(kernel.iloc[:, 0]) == list(kernel.columns[1:]) == sorted(set(scores["participant_id"]))
    np.testing.assert_allclose(kernel.iloc[:, 1:], kernel.iloc[:, 1:].T, atol=1e-5)


@pytest.mark.usefixtures("in_scratch_folder")
@pytest.mark.parametrize("pattern", SCENARIOS)
def test_examples_give_released_results(pattern, tmp_path):
    assert EXPECTED[pattern]
    assert_close(run_scenario(EXAMPLES, pattern, EXPECTED[pattern]), EXPECTED[pattern], pattern)
    if pattern == "tutorial":
        check_results_paragraph(tmp_path)
    if pattern == "questions":
        check_files_for_r(tmp_path)


def test_every_runnable_example_has_a_scenario():
    """test_slurm.py runs those of the page on clusters."""
    runnable = {path.name for path in EXAMPLES.iterdir() if path.suffix in (".sh", ".py")}
    covered = {name for results in EXPECTED.values() for name in results}
    assert runnable - covered == {"clusters_a-job-array_1.sh", "clusters_a-job-array_2.sh"}
