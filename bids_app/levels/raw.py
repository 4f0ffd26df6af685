"""A raw run's way to template space."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from isal import igzip

from bids_app.execution.local import run_workflow
from bids_app.options.resources import ResourceOptions
from bids_app.outputs import derivatives
from bids_app.outputs.derivatives import Derivative
from bids_app.outputs.locks import locked
from bids_app.planning.jobs import Job
from sttk_nipype.atomic import remove_partials
from sttk_nipype.interfaces import RegisterT1w
from sttk_nipype.interfaces.preprocessing import Misregistered
from sttk_nipype.scans.images import Image
from sttk_nipype.workflows import init_preproc_wf


def preprocess(
    resources: ResourceOptions, job: Job, folder: Path, save: bool
) -> tuple[dict[str, Path | None], dict[str, Any]]:
    """Return the files for the features' workflow, and what was done to the run and how well."""
    saved_bold, saved_mask = derivatives.preprocessed(job)
    confounds = derivatives.confounds(job)
    alignment = derivatives.alignment(job)
    bold = saved_bold.path
    mask = saved_mask.path
    if not all(each.current() for each in (saved_bold, saved_mask, confounds, alignment)):
        t1w_transform, t1w_facts = _register_t1w(resources.output_dir, job, folder)
        facts = t1w_facts | {"SliceTimingCorrected": bool(job.slice_timing)}
        if fieldmap := job.run.auxiliary.fieldmap:
            facts["FieldMap"] = fieldmap.file.name
        try:
            outputs = run_workflow(_workflow(job, t1w_transform), folder, resources)
        except Misregistered as failure:
            alignment.publish(Path(failure.outputs["views_file"]), Registration=facts | failure.outputs["quality"])
            raise
        facts |= outputs["quality"] | outputs["distortion_quality"] | {"BlankVolumes": len(outputs["blank_volumes"])}
        bold = Path(outputs["bold_file"])
        mask = Path(outputs["mask_file"])
        if save:
            steps = {name: facts[name] for name in ("SliceTimingCorrected", "DistortionCorrected")}
            if job.slice_timing:
                steps["StartTime"] = outputs["start_time"]
            saved_bold.publish(_compressed(bold), SkullStripped=False, **steps)
            saved_mask.publish(_compressed(mask), Type="Brain")
        alignment.publish(Path(outputs["views_file"]), Registration=facts)
        confounds.publish(Path(outputs["confounds_file"]), Registration=facts)
    quality = (confounds.current() or {})["Registration"]
    return {"bold_file": bold, "mask_file": mask, "confounds_file": confounds.path}, quality


def _workflow(job: Job, t1w_transform: Path | None) -> Any:
    workflow = init_preproc_wf()
    inputs = workflow.inputs.inputnode
    inputs.trait_set(bold_file=str(job.run.bold), t_r=job.t_r, **job.slice_timing)
    if job.cleaning.dummy_scans is not None:
        inputs.dummy_scans = job.cleaning.dummy_scans
    if t1w_transform:
        inputs.t1w_transform_file = str(t1w_transform)
    if fieldmap := job.run.auxiliary.fieldmap:
        inputs.trait_set(fieldmap_file=str(fieldmap.file), magnitude_file=str(fieldmap.magnitude))
        inputs.trait_set(**fieldmap.parameters)
    return workflow


def _register_t1w(output_dir: Path, job: Job, folder: Path) -> tuple[Path | None, dict[str, Any]]:
    """Return the transform of the first T1w that registers, and what became of those that were tried."""
    rejected: dict[str, str] = {}
    for t1w in job.run.auxiliary.t1ws:
        transform = derivatives.t1w_transform(job, t1w)
        outcome = _outcome(output_dir, t1w, transform, folder)
        if "Rejected" not in outcome:
            return transform.path, {"T1w": t1w.name, "T1wMatch": outcome["RegistrationMatch"], "RejectedT1w": rejected}
        rejected[t1w.name] = outcome["Rejected"]
    return None, {"RejectedT1w": rejected}


def _outcome(output_dir: Path, t1w: Path, transform: Derivative, folder: Path) -> dict[str, Any]:
    """Register a T1w once, and return the sidecar. A person's other runs wait, and use the result."""
    # A failure is kept too, as a sidecar without a transform.
    rejection = replace(transform, plain_path=derivatives.sidecar_of(transform.plain_path))
    with locked(output_dir, transform.path.stem):
        if not transform.current() and "Rejected" not in (rejection.current() or {}):
            remove_partials(transform.path.parent, transform.path.stem)
            Image(t1w, dimensions=3)  # Only the first was checked beforehand, and Nipype would not name the cause.
            outputs = RegisterT1w(in_file=str(t1w)).run(cwd=str(folder)).outputs
            if outputs.rejected:
                rejection.publish(Rejected=outputs.rejected[str(t1w)])
            else:
                transform.publish(Path(outputs.transform_file), **outputs.quality)
        return rejection.current() or {}


def _compressed(path: Path) -> Path:
    packed = path.with_suffix(".nii.gz")
    with path.open("rb") as source, igzip.IGzipFile(packed, "wb", 1, mtime=0) as target:
        shutil.copyfileobj(source, target, 1 << 22)
    return packed
