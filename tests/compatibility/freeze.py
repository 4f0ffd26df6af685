"""Store a release's outputs, and its manual's examples with what they produce.

Usage, in an environment with the release's pinned dependencies and as a user who may create /study:

    PYTHONPATH=CHECKOUT:tests python -m compatibility.freeze outputs examples

CHECKOUT holds the release's code. It runs in /study, because checksummed files name that directory.
Never freeze a release twice: a stored archive is evidence of what that release wrote.
"""

import json
import re
import shutil
import sys
import tarfile
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import sttk_nipype
from sttk_nipype.formats.registrations import save_registration
from sttk_nipype.numerics.grids import Grid
from sttk_nipype.preprocessing.programs import Volume
from sttk_nipype.preprocessing.registration import Alignment, Registration

from . import cohort
from .examples import SCENARIOS, run_command, run_scenario

RELEASE = sttk_nipype.__version__
CHECKOUT = Path(sttk_nipype.__file__).parents[1]
STUDY = Path("/study")
SMALL = "--ranks 1 2 --folds 3 --repeats 2 --nprocs 1"
# The training dataset, the dataset to score, and the options.
MODELS = {
    **{name: ("bids", "new", f"--methods {name}") for name in ("sttk", "connectome", "st-dusk", "skl")},
    "sttk-net": ("bids", "new", "--methods sttk-net --voxel-size 24"),
    "three-classes": ("bids", "new", "--methods connectome --atlas atlas.nii.gz --label-column stage"),
    "atlas": ("bids", "new", "--methods connectome --atlas atlas.nii.gz"),
    "denoised": ("bids-confounds", "new-confounds", "--methods connectome --atlas atlas.nii.gz"),
}
if RELEASE != "0.1.0":
    MODELS |= {
        "number": ("bids", "new", "--methods sttk --target-column age"),
        "ensemble": ("bids-cropped", "new", "--methods sttk connectome --atlas atlas.nii.gz --regress-out age"),
        "prior": ("bids-cropped", "new", "--methods sttk --prior-model models/sttk/model.npz"),
    }
# To keep the archive small. The first participant keeps the features of every method.
EXCLUDED = re.compile(
    r"\.locks/|cache/(numba|matplotlib)/|figures/|hiv/(report\.html|participants/|model\.npz|importance_)"
    r"|sub-(?!01)\d+(\w*\.html|_.*desc-(?!sttk_|energy_))|desc-sttkN"
)


def write_model(name, training, new, options):
    """Keep a model, its settings and the release's predictions for new scans."""
    directory = Path("models", name)
    directory.mkdir(parents=True)
    run_command(f"sttk {training} scratch/{name} group --analysis-name {name} {options} {SMALL} --skip-reports")
    for path in Path(f"scratch/{name}/group/{name}").iterdir():
        if path.name in ("model.npz", "fingerprints.npz", "settings.toml"):
            shutil.copy(path, directory)
    run_command(f"sttk {new} scratch/{name} predict --analysis-name new --model {directory}/model.npz --skip-reports")
    shutil.copy(f"scratch/{name}/predict/new/predictions.tsv", directory)


def write_registration():
    """A real one takes 2 MB, so the release's writer gets small arrays."""
    random = np.random.RandomState(0)
    image = Volume(random.uniform(size=(4, 5, 6)), Grid.of((4, 5, 6), cohort.AFFINE))
    quality = Alignment(match=0.7, coverage=0.9, scales=(0.9, 1.0, 1.1))
    warp = random.normal(size=(4, 5, 6, 3))
    save_registration("registration.npz", Registration(image, random.normal(size=(4, 4)), quality, warp))


def write_outputs():
    cohort.write_inputs(Path())
    for name, (training, new, options) in MODELS.items():
        write_model(name, training, new, options)
    run_command("sttk bids out participant --methods sttk --ranks 1 2 --skip-reports")
    run_command(f"sttk bids out group --analysis-name sttk --methods sttk {SMALL}")
    everything = "--methods all --protocol nested paper --sensitivity --permutations 2"
    run_command(f"sttk bids out group --analysis-name hiv {everything} {SMALL} --skip-reports")
    run_command("sttk new out predict --analysis-name new --model models/sttk/model.npz --skip-reports")
    run_command("sttk raw raw-out participant --methods sttk --skip-reports")
    write_registration()


def freeze_outputs(destination):
    def remove_owner(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    STUDY.mkdir()
    try:
        with chdir(STUDY):
            write_outputs()
            paths = [path for name in ("out", "raw-out", "models") for path in Path(name).rglob("*")]
            with tarfile.open(destination / "outputs.tar.xz", "x:xz", preset=9) as archive:
                for path in sorted([*paths, Path("registration.npz")]):
                    if path.is_file() and not EXCLUDED.search(str(path)):
                        archive.add(path, filter=remove_owner)
    finally:
        shutil.rmtree(STUDY)


def copy_examples(directory):
    """Write each code block to a file named after its page, heading and index. Return the names in order."""
    directory.mkdir()
    names = []
    for page in [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]:
        for section in re.split(r"\A# |\n## ", page.read_text())[1:]:
            heading = re.sub(r"\W+", "-", section.splitlines()[0].lower()).strip("-")
            for index, (language, code) in enumerate(re.findall(r"(?s)```(\w+)\n(.*?)```", section), 1):
                if not re.search("pip (install|compile)|docker build", code):
                    names.append(f"{page.stem}_{heading}_{index}.{language.replace('python', 'py')}")
                    (directory / names[-1]).write_text(code)
    return names


def freeze_examples(destination):
    examples = destination / "examples"
    names = copy_examples(examples)
    expected = {}
    for pattern in SCENARIOS:
        with TemporaryDirectory() as directory, chdir(directory):
            expected[pattern] = run_scenario(examples, pattern, names)
    (destination / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    destination = Path(__file__).resolve().with_name(RELEASE)
    destination.mkdir(exist_ok=True)
    for part in sys.argv[1:]:
        {"outputs": freeze_outputs, "examples": freeze_examples}[part](destination)
