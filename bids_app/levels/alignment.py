"""Leaving out the runs that are named as in a template, but do not lie where the others do."""

import logging

from bids_app.errors import grouped
from bids_app.inputs.cohort import Cohort
from bids_app.outputs import derivatives
from bids_app.outputs.preview import load_preview
from bids_app.planning.study import Study
from sttk_nipype.numerics.progress import with_progress
from sttk_nipype.scans.alignment import MAX_MISALIGNMENT, common_outline, misalignment, outline

log = logging.getLogger(__name__)


def without_misaligned(study: Study, cohort: Cohort) -> Cohort:
    """Compare the brain masks of runs whose features are computed. No label is looked at."""
    outlines = {}
    for job in with_progress(study.jobs_of(cohort.runs), "Checks of alignment"):
        preview = load_preview(derivatives.preview(job).path)
        outlines[job.run.stem] = outline(preview.mask, preview.grid)
    if not outlines:
        return cohort
    common = common_outline(list(outlines.values()))
    shares = {stem: misalignment(own, common) for stem, own in outlines.items()}
    reasons = {
        stem: f"{stem}: it is not aligned to the other runs: {share:.0%} of its brain is out of place"
        for stem, share in shares.items()
        if share > MAX_MISALIGNMENT
    }
    for message in grouped(reasons.values()):
        log.warning("Excluded: %s", message)
    return cohort.without(reasons)
