"""What makes runs unfit to be compared, as far as their names and sidecars show it. No option skips these checks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bids_app.errors import UsageError, listing
from bids_app.inputs.dataset import Run
from sttk_nipype.errors import InputError
from sttk_nipype.scans.filenames import desc_of
from sttk_nipype.scans.images import UNEVEN_SAMPLING


def cohort_problems(runs: Sequence[Run]) -> Iterator[InputError]:
    """Yield every problem, so that all can be put right before the next call."""
    for run in runs:
        if "VolumeTiming" in run.metadata:
            yield InputError(f"{run.bold}: {UNEVEN_SAMPLING}")
        if run.treatment is None:
            yield UsageError(
                f"{run.bold}: no known pipeline wrote it, so what has been done to this "
                f"{f'desc-{desc_of(run.bold)} ' if desc_of(run.bold) else ''}image is unknown; "
                "say it with --input-type preprocessed, smoothed, filtered or cleaned"
            )
    yield from _unlike_treatments(runs)
    yield from _missing_masks(runs)


def _unlike_treatments(runs: Sequence[Run]) -> Iterator[InputError]:
    """A difference in cleaning would be found as a difference between people."""
    by_treatment = defaultdict(list)
    for run in runs:
        if run.treatment and not run.flaw:
            by_treatment["raw" if run.raw else str(run.treatment)].append(run.bold.name)
    if len(by_treatment) > 1:
        kinds = "; ".join(f"{len(names)} come {kind}: {listing(names, 2)}" for kind, names in by_treatment.items())
        yield InputError(
            f"the runs would not be cleaned alike ({kinds}). Process all in one way, "
            "or give --input-type if they are alike after all"
        )


def _missing_masks(runs: Sequence[Run]) -> Iterator[InputError]:
    if any(run.mask for run in runs):
        for run in runs:
            if not run.mask and not run.raw:
                yield InputError(
                    f"{run.bold}: it has no brain mask, although other runs have one; "
                    "add it, or give --ignore masks to find every run's brain by its brightness"
                )
