"""Every speed target beside its peer, in one run and on the same cores.

python benchmarks/speed.py [PART ...] [--dataset DIR]. The parts are runs, cp, kinds, cohort and others.
DIR holds at least eight preprocessed runs with masks, to time in place of made-up ones.
"""

import argparse
import logging
import shutil
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import nibabel as nb
import numpy as np
import pandas as pd
import peers
from cohorts import mask_of, runs_of, write_runs
from threadpoolctl import threadpool_limits
from timing import alone, process, row, sttk, timed, versus

from sttk_nipype import STTKClassifier, clean_bold, load_factors, shifted_cp
from sttk_nipype.evaluation.sample import Sample
from sttk_nipype.evaluation.search import grid_scores
from sttk_nipype.evaluation.splits import repeated_folds
from sttk_nipype.formats.features import FeatureFiles
from sttk_nipype.methods import METHODS, get_method
from sttk_nipype.numerics.grids import Grid
from sttk_nipype.scans.atlas import cubes
from sttk_nipype.scans.cleaning import clean_scan
from sttk_nipype.scans.images import Image
from sttk_nipype.scans.portrait import portrait_of
from sttk_nipype.settings import CleaningSettings, FeatureSettings
from sttk_nipype.workflows import init_features_wf

BARE = ["--skip-reports", "--nprocs", 1]
PLAIN_CP = [peers.tensorly_cp, peers.pyttb_cp, peers.tensortools_cp]
TURNS = 3
COHORT = {"numbers": range(100), "length": 150}
PERMUTATIONS = 999
LONG_RUN = {"shape": (91, 109, 91), "length": 1200}
OTHER_KINDS = {
    "49×58×47×74": {"shape": (49, 58, 47), "length": 74},
    "int16": {"dtype": "int16"},
    "Plain `.nii`": {"suffix": ".nii"},
    "Non-zero background": {"background": True},
}


def cleaned(bold):
    return clean_scan(Image(bold), CleaningSettings(), mask=mask_of(bold))


def functions(bold):
    return get_method("sttk").run_features(cleaned(bold), FeatureSettings())


def nodes(bold, folder):
    workflow = init_features_wf()
    workflow.inputs.inputnode.trait_set(bold_file=str(bold), mask_file=str(mask_of(bold)))
    with TemporaryDirectory(dir=folder) as workflow.base_dir:
        workflow.run("Linear")


def t_r_of(bold):
    return float(nb.load(bold).header.get_zooms()[3])


def only(bold):
    return ["--participant-label", bold.name.split("_")[0]]


def atlas_of(bold):
    """Return those cubes of the ``connectome`` method of which a quarter lies in the run's brain."""
    mask = nb.load(mask_of(bold))
    labels = cubes(Grid.of(mask.shape, mask.affine))
    regions = labels * (mask.get_fdata() > 0)
    kept = np.bincount(regions.ravel(), minlength=labels.max() + 1) > np.bincount(labels.ravel()) / 4
    return nb.Nifti1Image(np.where(kept[regions], regions, 0).astype(np.int16), mask.affine)


def extracted_tensor(bold):
    series = peers.clean(bold, mask_of(bold), t_r_of(bold))
    return peers.extract(series, mask_of(bold), round(0.2 * len(series)))[1]


@cache
def fastest_cp(bold):
    tensor = extracted_tensor(bold)
    for factorise in PLAIN_CP:  # Loads it.
        factorise(tensor[..., :2], 1)
    return min(PLAIN_CP, key=lambda factorise: timed(factorise, tensor, 4)[0])


def participant(dataset, output, *options, methods=("sttk",)):
    """Return the seconds and MB of a first call, and the seconds of each further run."""
    shutil.rmtree(output, ignore_errors=True)
    seconds, memory = sttk(dataset, output, "participant", "--methods", *methods, *BARE, *options)
    done = sorted(path.stat().st_mtime for path in output.glob("sub-*/**/variants/*_qc_*.json"))
    return seconds, memory, np.mean(np.subtract(done[2:], done[:-2])) / 2 if done[2:] else np.nan


def fastest(count, **contenders):
    """Let the contenders take turns, so that a busy moment of the machine favours none. Each returns its seconds."""
    rounds = [{name: measure() for name, measure in contenders.items()} for _ in range(count)]
    return SimpleNamespace(**{name: min(each[name] for each in rounds) for name in contenders})


def against_stock(job, dataset, output, factorise, turns, **more):
    found = {}

    def stock():
        seconds, (found["volumes"], found["residuals"]) = timed(peers.whole_run, runs_of(dataset)[0], factorise)
        return seconds

    best = fastest(turns, **more, app=lambda: participant(dataset, output)[2], stock=stock)
    energy, factors = (sorted(output.rglob(name))[0] for name in ("*_desc-energy_timeseries.tsv", "*_factors.npz"))
    shared = np.isin(np.flatnonzero(pd.read_csv(energy, sep="\t")["selected"]), found["volumes"]).mean()
    ours = np.mean([model.residuals[-1] for model in load_factors(factors).values()])
    check = f"{shared:.0%} of volumes the same; residual {ours:.3f} to {np.mean(found['residuals']):.3f}"
    versus(job, best.app, best.stock, "15x", f"{factorise.__name__[:-3]}; {check}")
    return best


def runs(dataset, folder):
    def each(function, *arguments):
        return lambda: np.mean([timed(function, file, *arguments)[0] for file in files[2:5]])

    files = runs_of(dataset)
    output = folder / "out"
    factorise = fastest_cp(files[0])
    masker = peers.labels_masker(atlas_of(files[0]), t_r_of(files[0]))
    best = against_stock(
        "Each further run with `sttk`",
        dataset,
        output,
        factorise,
        TURNS,
        inflate=each(lambda file: sum(1 for _ in Image(file).chunks())),
        two=lambda: participant(dataset, output, "--nprocs", 2)[2],
        workflow=each(nodes, folder),
        bare=each(functions),
        regions=lambda: participant(dataset, output, methods=("sttk-net", "connectome"))[2],
        masker=each(lambda file: masker.transform(str(file))),
    )
    versus("Each further run with `sttk-net connectome`", best.regions, best.masker, "5x", "Nilearn's labels masker")
    alone("Only inflating the file", f"{best.inflate:.3g} s")
    versus("Two workers against one, per run", best.two, best.app, "1.8x")
    for name, seconds in (("The app", best.app), ("The Nipype workflow", best.workflow)):
        more = f"{seconds / best.bare - 1:+.0%}"
        row(f"{name} against the bare functions", f"{seconds:.3g} s", f"{best.bare:.3g} s", more, "+15%", "")
    script = f"import peers, pathlib; peers.whole_run(pathlib.Path({str(files[0])!r}), peers.{factorise.__name__})"
    cold, stock = process(sys.executable, "-c", script)
    first, memory, _ = min(participant(dataset, output, *only(files[0])) for _ in range(3))
    versus("A first run, with start-up", first, cold, "")
    both = min(participant(dataset, output, *only(files[0]), "--nprocs", 2)[0] for _ in range(3))
    alone("The same with a spare core", f"{both:.3g} s")
    alone("Start-up of one participant's job: a first run less a further one", f"{first - best.app:.2f} s", "1.5 s")
    row("Peak memory of a worker", f"{memory:.0f} MB", f"{stock:.0f} MB", f"{memory / stock:.2f} of it", "half", "")
    alone("`--help`", f"{min(sttk('--help')[0] for _ in range(3)):.2f} s", "0.3 s")


def cp(dataset, _):
    bold = runs_of(dataset)[0]
    tensor = extracted_tensor(bold)
    factorise = fastest_cp(bold)
    for rank in (1, 4, 8):
        ours, model = timed(shifted_cp, np.asfortranarray(tensor), rank, best_of=3)
        peer, residual = timed(factorise, tensor, rank, best_of=2)
        check = f"{factorise.__name__[:-3]}; residual {model.residuals[-1]:.4f} to {residual:.4f}"
        versus(f"One factorisation, rank {rank}", ours, peer, "10x", check)


def cohort(_, folder):
    def group(name, *options):
        return sttk(dataset, output, "group", "--analysis-name", name, *options)[0]

    dataset = folder / "cohort"
    output = folder / "out-cohort"
    files = write_runs(dataset, **COHORT)
    labels = np.arange(len(files)) % 2
    size = f"n = {len(files)}"
    ours = group("net", "--methods", "sttk-net", "--repeats", 1, *BARE)
    folds = pd.read_csv(output / "group/net/predictions.tsv", sep="\t")["fold"][: len(files)]
    peer, auc = timed(peers.connectome_auc, files, atlas_of(files[0]), labels, folds.to_numpy())
    check = f"AUC {pd.read_csv(output / 'group/net/metrics.tsv', sep=chr(9))['auc'][0]:.2f} to {auc:.2f}"
    versus(f"Images to a nested score with `sttk-net`, {size}", ours, peer, "3x", check)

    alone("The other default methods and all reports, two cores", f"{group('all'):.0f} s")
    alone("That finished dataset called again", f"{group('all'):.2g} s", "5 s")
    fewer = ["--participant-label", *(f"{number:04}" for number in range(len(files)))]
    seconds = min(group(f"fewer{count}", *fewer[:-count], "--skip-reports") for count in range(1, TURNS + 1))
    alone("Another analysis of finished features: a few people fewer, no reports", f"{seconds:.2g} s", "5 s")
    seconds = group("shuffled", "--permutations", PERMUTATIONS, "--skip-reports")
    alone(f"{PERMUTATIONS} permutations, default methods, {size}", f"{seconds:.0f} s", "5 minutes")
    alone("`--dry-run` of the cohort", f"{sttk(dataset, folder / 'none', 'group', '--dry-run')[0]:.2g} s")
    people = ["--participant-label", *(f"{number:04}" for number in range(10))]
    seconds = sttk(dataset, output, "predict", "--model", output / "group/net/model.npz", *people, "--nprocs", 1)[0]
    alone("`predict` of 10 people, with reports", f"{seconds:.2g} s")
    papers_grid(sorted(output.glob("sub-*/*/*desc-sttk_factors.npz")), labels)


def papers_grid(factors, labels):
    method = get_method("sttk")
    kernels = method.kernels(FeatureFiles(factors), None, method.grid(FeatureSettings()))
    sample = Sample.of(range(len(labels)), dict(enumerate(map(str, labels))))
    rows = repeated_folds(sample, 5, 50, 0)
    splits = [(np.flatnonzero(row != fold), np.flatnonzero(row == fold)) for row in rows for fold in range(5)]
    grid_scores(kernels[:1], sample, *splits[0])  # Compiles.
    ours, scores = timed(lambda: [grid_scores(kernels, sample, *split, balanced=False)[..., 0] for split in splits])
    peer, expected = timed(lambda: [peers.svc_grid(kernels, train, labels[train], test) for train, test in splits[:10]])
    error = max(np.abs(own - other).max() for own, other in zip(scores[:10], expected, strict=True))
    check = f"10 of the 250 splits timed; decision values within {error:.1g}"
    versus(f"The paper's grid, 242,000 fits, n = {len(labels)}", ours, 25 * peer, "20x", check)


def kinds(dataset, folder):
    for name, kind in OTHER_KINDS.items():
        write_runs(folder / "kind", range(5), **kind)
        against_stock(f"{name}, each further run", folder / "kind", folder / "out", fastest_cp(runs_of(dataset)[0]), 1)
        shutil.rmtree(folder / "kind")


def others(dataset, folder):
    write_runs(folder / "long", range(1), **LONG_RUN, dtype="int16", background=True)
    seconds, memory = sttk(folder / "long", folder / "out-long", "participant", "--nprocs", 1)
    alone("2 mm × 1,200 volumes, default methods and report", f"{seconds:.0f} s, {memory:.0f} MB")
    files = write_runs(folder / "twelve", **COHORT | {"numbers": range(12)})
    seconds = sttk(folder / "twelve", folder / "out-12", "group")[0]
    alone("A cohort of 12 to its report, nothing compiled, two cores", f"{seconds:.0f} s")
    seconds, _ = timed(lambda: STTKClassifier().fit([clean_bold(f, mask=mask_of(f)) for f in files], np.arange(12) % 2))
    alone("`clean_bold` and `STTKClassifier.fit` on it", f"{seconds:.0f} s")
    bold = runs_of(dataset)[0]
    scan = cleaned(bold)
    portrait_of(scan)  # Which all methods share.
    each = [f"{name}: {timed(get_method(name).run_features, scan, FeatureSettings())[0]:.2f}" for name in METHODS]
    memory = participant(dataset, folder / "out", *only(bold), methods=["all"])[1]
    alone("Each method on a run that has been read, in seconds", f"{', '.join(each)}; {memory:.0f} MB for all")


def main():
    parts = {part.__name__: part for part in (runs, cp, kinds, cohort, others)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--dataset", type=Path)
    given = parser.parse_args()
    if unknown := set(given.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}")
    logging.getLogger("nipype.workflow").setLevel(logging.ERROR)
    with TemporaryDirectory() as name, threadpool_limits(1):
        if not given.dataset:
            write_runs(Path(name, "runs"), range(8))
        row("Job", "sttk-nipype", "Peer", "Result", "Target", "Peer and check")
        row(*["---"] * 6)
        for part in given.parts:
            parts[part](given.dataset or Path(name, "runs"), Path(name))


if __name__ == "__main__":
    main()
