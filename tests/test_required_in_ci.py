"""Where CI is set, conftest.py turns every skip into a failure."""

import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from helpers import ROOT

TESTS = """
import pytest
from sttk_nipype.preprocessing import programs

programs.MIN_NIIMATH_VERSION = "99.0.0"

def test_niimath(niimath): pass
def test_dataset(real_data): pass
def test_call(): pytest.skip("Chromium is not installed")
@pytest.mark.skipif(True, reason="needs SLURM")
def test_marker(): pass
@pytest.mark.xfail(reason="expected")
def test_xfail(): assert False
"""
REASONS = {
    "test_niimath": "raw input needs niimath",
    "test_dataset": "studyforrest",
    "test_call": "Chromium is not installed",
    "test_marker": "needs SLURM",
    "test_import": "no_such_module",
}


@pytest.mark.parametrize(("ci", "exit_status", "outcomes"), [("true", 1, {"error", "failure"}), ("", 0, {"skipped"})])
def test_skip_fails_only_in_ci(tmp_path, ci, exit_status, outcomes):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_cases.py").write_text(TESTS)
    (tmp_path / "test_import.py").write_text("import pytest\npytest.importorskip('no_such_module')\n")
    python_path = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    process = subprocess.run(
        [sys.executable, "-m", "pytest", "--continue-on-collection-errors", "--junitxml=report.xml"],
        cwd=tmp_path,
        env=os.environ | {"CI": ci, "STTK_TEST_DATA": str(tmp_path), "PYTHONPATH": python_path},
        capture_output=True,
        text=True,
    )
    assert process.returncode == exit_status, process.stdout
    results = {case.get("name"): case[0] for case in ElementTree.parse(tmp_path / "report.xml").iter("testcase")}
    assert results.pop("test_xfail").get("type") == "pytest.xfail"
    assert {result.tag for result in results.values()} == outcomes
    for name, reason in REASONS.items():
        assert reason in results[name].text
