"""One run's way through the workflows, from its file to its published derivatives."""

from pathlib import Path
from typing import Any

from bids_app.execution.local import run_workflow, scratch
from bids_app.options.resources import ResourceOptions
from bids_app.outputs import derivatives
from bids_app.outputs.dictionary import describe
from bids_app.outputs.latest import keep_as_variants
from bids_app.outputs.preview import publish_excluded_preview, save_preview
from bids_app.planning.jobs import Job
from sttk_nipype.atomic import remove_partials
from sttk_nipype.errors import Excluded, InputError
from sttk_nipype.formats.features import load_features
from sttk_nipype.formats.scans import load_scan, scans_in_memory
from sttk_nipype.numerics.threads import threads
from sttk_nipype.settings import Recipe
from sttk_nipype.workflows import init_features_wf


def process_run(resources: ResourceOptions, save_preprocessed: bool, recipes: list[Recipe], job: Job) -> str | None:
    """Compute and publish what is missing of one run. Returns the message if its data cannot be used."""
    run = job.run
    with scratch(resources, run.stem) as folder:
        _tidy(resources.output_dir, job, recipes)
        missing = derivatives.missing(job, recipes)  # Another job may have done it meanwhile.
        if not missing and not (save_preprocessed and derivatives.lacks_preprocessed(job)):
            return None
        files = {"bold_file": run.bold, "mask_file": run.mask, "confounds_file": run.confounds}
        try:
            if job.exclusion:
                raise Excluded(run.stem, job.exclusion)
            quality: dict[str, Any] = {}
            if run.raw:
                from .raw import preprocess

                files, quality = preprocess(resources, job, folder, save_preprocessed)
            if missing:
                inputs = {name: str(path) for name, path in files.items() if path}
                with scans_in_memory():
                    _compute(resources, job, missing, inputs, quality, folder)
        except Excluded as exclusion:
            publish_excluded_preview(job, files, folder)
            derivatives.quality(job).publish(Excluded=exclusion.reason)
        except InputError as error:
            return str(error) if run.bold.name in str(error) else f"{run.bold}: {error}"
    return None


def _tidy(output_dir: Path, job: Job, recipes: list[Recipe]) -> None:
    """Clear up after a killed job, and keep the files whose plain names are about to be taken."""
    files = derivatives.every_file(job, recipes, with_preprocessed=True)
    for file in files:
        if file.plain_path.parent == derivatives.func_folder(job):  # A T1w's files are other runs' too.
            remove_partials(file.path.parent, f"{derivatives.sidecar_of(file.plain_path).stem}_")
    keep_as_variants(output_dir, job.run.participant, files)


def _compute(
    resources: ResourceOptions,
    job: Job,
    recipes: list[Recipe],
    inputs: dict[str, str],
    quality: dict[str, Any],
    folder: Path,
) -> None:
    """Publish what cleaning finds, beside the ``quality`` that is known already, and then the features."""
    workflow = init_features_wf(
        methods=recipes, cleaning=job.cleaning, use_companions=False, omp_nthreads=resources.omp_nthreads or 1
    )
    workflow.inputs.inputnode.trait_set(t_r=job.t_r, grid=job.grid, **inputs)
    outputs = run_workflow(workflow, folder, resources)
    derivatives.quality(job).publish(**quality | outputs["quality"])
    for recipe, file in zip(recipes, outputs["factors_files"], strict=True):
        if recipe.label == "sttk":  # It is the first method, and so the first that extracts.
            columns = describe(["e_max", "e_min", "selected", "usable"])
            energy = Path(outputs["energy_file"])
            derivatives.energy(job, recipe).publish(energy, SamplingFrequency=1 / job.t_r, **columns)
        derivatives.factors(job, recipe).publish(Path(file), Volumes=load_features(file).length)
    if not derivatives.preview(job).current():
        scan = load_scan(Path(outputs["scan_file"]))
        with threads(1):
            save_preview(folder / "preview.npz", scan, inputs["bold_file"], inputs.get("confounds_file"))
        derivatives.preview(job).publish(folder / "preview.npz")
