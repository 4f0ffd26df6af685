"""Put niimath's executable and licence into the wheel, as the directory ``sttk_niimath``.

niimath has no wheel past Python 3.13, and its source needs a compiler. Its executable links no libpython,
so the one in its makers' wheel for 3.13 serves every Python.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

NIIMATH_VERSION = "1.0.20261016"
WHEEL_SHA256 = {
    "manylinux_2_17_x86_64": "3ed11df8429eda9a7c294dedce971df8d27b88968954918bad4389882828acf1",
    "manylinux_2_17_aarch64": "0d98c7e1e0adaa43d6ef034b105dba18c1d9f75964eae602928884c2a9faa5d4",
    "macosx_10_13_x86_64": "f7b0d459f06c85c2b354e6a66767166fb8d4d269a2f00b02958899298e80f35a",
    "macosx_11_0_arm64": "2069c943b2507a2181c162ae71f3276eac2b15db0f522b70ba4d04b39db0bf18",
    "win_amd64": "1cf1b1a8472a5ed279373ac2f8be878bd7441c203a41494c1a9d8312bdca4c28",
}


def unpack_niimath(sha256: str, directory: Path) -> None:
    """Call the installer that started the build, so that the user's index, proxy and credentials apply."""
    requirements = directory / "requirements.txt"
    requirements.write_text(f"niimath=={NIIMATH_VERSION} --hash=sha256:{sha256}\n")
    if uv := os.environ.get("UV"):  # uv gives every subprocess its own path.
        installer = [uv, "pip", "install", "--python", sys.executable]
    else:
        installer = [sys.executable, "-m", "pip", "install", "--no-user"]
    options = ["--python-version=3.13", "--only-binary=:all:", "--no-deps", "--require-hashes"]
    if subprocess.run([*installer, *options, "--target", directory, "-r", requirements]).returncode:
        # A wheel without niimath would stay in the installer's cache, and installers hide a build's warnings.
        raise RuntimeError(
            f"Could not download niimath {NIIMATH_VERSION}; the installer's message is above. Command-line options "
            "such as --index-url do not reach this step: set the index in the installer's configuration, or in "
            "PIP_INDEX_URL or UV_DEFAULT_INDEX. To install without support for raw input, set HATCH_BUILD_NO_HOOKS=1."
        )


class NiimathHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.download = TemporaryDirectory()
        platform = next((tag for tag in platform_tags() if tag in WHEEL_SHA256), None)
        if platform is None:
            self.app.display_warning("niimath has no wheel for this platform, so raw input will be refused.")
            return
        directory = Path(self.download.name)
        unpack_niimath(WHEEL_SHA256[platform], directory)
        (executable,) = directory.glob("niimath/bin/niimath*")
        (licence,) = directory.glob("niimath-*.dist-info/licenses/LICENSE")
        # A top-level directory reaches site-packages in an editable install too.
        build_data["force_include"] |= {str(path): f"sttk_niimath/{path.name}" for path in (executable, licence)}
        build_data.update(tag=f"py3-none-{platform}", pure_python=False)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.download.cleanup()
