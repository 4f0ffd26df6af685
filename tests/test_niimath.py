"""How niimath reaches an installation (hatch_build.py), and how raw input is refused without it."""

import hashlib
import json
import os
import runpy
import shutil
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile, ZipInfo

import pytest
from hatchling.builders.wheel import WheelBuilder
from helpers import ROOT, assert_refused, sttk, succeeds
from packaging import tags

from sttk_nipype.errors import InputError
from sttk_nipype.preprocessing import programs

HOOK = runpy.run_path(str(ROOT / "hatch_build.py"))
VERSION = HOOK["NIIMATH_VERSION"]
PLATFORM = next((tag for tag in tags.platform_tags() if tag in HOOK["WHEEL_SHA256"]), None)


@pytest.fixture
def project(tmp_path):
    """This project's build files around empty packages."""
    root = tmp_path / "project"
    for package in ("sttk_nipype", "bids_app"):
        (root / package).mkdir(parents=True)
        (root / package / "__init__.py").write_text('__version__ = "1"\n')
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, root)
    return root


@pytest.fixture(params=["pip", "uv"])
def index_sha256(request, tmp_path, monkeypatch):
    """Configure one installer with a local index that holds a stub of niimath's wheel, and return its checksum."""
    if PLATFORM is None:
        pytest.skip("niimath has no wheel for this platform")
    wheel = tmp_path / f"index/niimath/niimath-{VERSION}-cp313-cp313-{PLATFORM}.whl"
    wheel.parent.mkdir(parents=True)
    (wheel.parent / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    metadata = {
        "METADATA": f"Metadata-Version: 2.1\nName: niimath\nVersion: {VERSION}\n",
        "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: cp313-cp313-{PLATFORM}\n",
        "licenses/LICENSE": "stub licence",
        "RECORD": "",
    }
    with ZipFile(wheel, "w") as archive:
        executable = ZipInfo("niimath/bin/niimath")
        executable.external_attr = 0o100755 << 16
        archive.writestr(executable, "stub executable")
        for name, text in metadata.items():
            archive.writestr(f"niimath-{VERSION}.dist-info/{name}", text)

    for name in [name for name in os.environ if name.startswith(("PIP_", "UV"))]:
        monkeypatch.delenv(name)
    url = (tmp_path / "index").as_uri()
    uv = str(Path(sys.executable).with_name("uv"))
    environments = {
        "pip": {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": url, "PIP_DISABLE_PIP_VERSION_CHECK": "1"},
        # PIP_NO_INDEX makes the build fail if it calls pip instead.
        "uv": {"UV": uv, "UV_NO_CONFIG": "1", "UV_NO_CACHE": "1", "UV_DEFAULT_INDEX": url, "PIP_NO_INDEX": "1"},
    }
    for name, value in environments[request.param].items():
        monkeypatch.setenv(name, value)
    return hashlib.sha256(wheel.read_bytes()).hexdigest()


def build_wheel(project):
    (path,) = WheelBuilder(str(project)).build(directory=str(project / "dist"), versions=["standard"])
    return Path(path)


def test_wheel_holds_executable_and_licence_from_configured_index(project, index_sha256):
    hook = project / "hatch_build.py"
    hook.write_text(hook.read_text().replace(HOOK["WHEEL_SHA256"][PLATFORM], index_sha256))
    wheel = build_wheel(project)
    assert wheel.name == f"sttk_nipype-1-py3-none-{PLATFORM}.whl"
    with ZipFile(wheel) as archive:
        assert archive.read("sttk_niimath/niimath") == b"stub executable"
        assert archive.getinfo("sttk_niimath/niimath").external_attr >> 16 & 0o111 == 0o111
        assert archive.read("sttk_niimath/LICENSE") == b"stub licence"


def test_build_fails_on_checksum_mismatch(project, index_sha256, capfd):
    with pytest.raises(RuntimeError, match="Could not download niimath"):
        build_wheel(project)
    assert index_sha256 in capfd.readouterr().err


@pytest.mark.parametrize("cause", ["platform", "opt-out"])
def test_wheel_builds_without_niimath(project, monkeypatch, cause):
    if cause == "platform":
        monkeypatch.setattr(tags, "platform_tags", lambda: iter(["manylinux_2_28_ppc64le"]))
    else:
        monkeypatch.setenv("HATCH_BUILD_NO_HOOKS", "1")
    wheel = build_wheel(project)
    assert wheel.name == "sttk_nipype-1-py3-none-any.whl"
    with ZipFile(wheel) as archive:
        assert [name for name in archive.namelist() if "niimath" in name] == []


@pytest.mark.usefixtures("niimath")
def test_provenance_names_pinned_version(template_output):
    versions = json.loads((template_output / "group/test/provenance.json").read_text())["Versions"]
    assert versions["niimath"] == VERSION == programs.MIN_NIIMATH_VERSION
    assert versions["picsl-greedy"] == version("picsl-greedy")


@pytest.fixture
def own_niimath(tmp_path, monkeypatch):
    """Hide every installed niimath, and return the path at which a user's own build would be found."""
    monkeypatch.setattr(programs, "find_spec", lambda name: None)
    monkeypatch.setattr(programs, "sysconfig", SimpleNamespace(get_path=lambda name: str(tmp_path)))
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path / "niimath"


def write_stub(path, version):
    path.write_text(f'#!/bin/sh\necho "Chris Rorden\'s niimath version v{version} OpenMP GCC10.2.1 BSD"\n')
    path.chmod(0o755)


@pytest.mark.usefixtures("own_niimath")
def test_raw_input_is_refused_without_niimath(real_data, tmp_path):
    call = sttk(real_data / "studyforrest", tmp_path / "out", "participant")
    assert_refused(call, 65, "raw input needs niimath", f"pip install niimath=={VERSION}", "fMRIPrep")


@pytest.mark.usefixtures("own_niimath")
def test_preprocessed_input_needs_no_niimath(dataset, output):
    succeeds(dataset, output, "group", "--analysis-name", "other")
    assert "niimath" not in json.loads((output / "group/other/provenance.json").read_text())["Versions"]


def test_own_build_is_used_unless_too_old(own_niimath):
    write_stub(own_niimath, "1.1.20270101")
    assert programs.get_program_versions()["niimath"] == "1.1.20270101"
    write_stub(own_niimath, "1.0.20240202")
    with pytest.raises(InputError, match=f"needs niimath >= {VERSION}, but {own_niimath} reports version 1.0.20240202"):
        programs.get_program_versions()
    own_niimath.write_bytes(b"\0")
    with pytest.raises(InputError, match="does not start"):
        programs.get_program_versions()


@pytest.mark.usefixtures("niimath")
def test_bundled_executable_takes_precedence_over_path(tmp_path, monkeypatch):
    write_stub(tmp_path / "niimath", "9.0.0")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert programs.get_program_versions()["niimath"] == VERSION


def test_missing_greedy_is_named(own_niimath, monkeypatch):
    def raise_not_found(name):
        raise PackageNotFoundError(name)

    write_stub(own_niimath, VERSION)
    monkeypatch.setattr(programs, "version", raise_not_found)
    with pytest.raises(InputError, match="needs the package picsl-greedy"):
        programs.get_program_versions()
