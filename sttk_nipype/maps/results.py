"""Testing all methods' maps together, and the tables and images that this gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import nibabel as nb
import numpy as np
import pandas as pd

from ..errors import NotApplicable
from ..evaluation.sample import Sample
from ..methods import get_method
from ..methods.kernel_method import KernelMethod
from ..methods.stack import KernelStack
from ..scans.atlas import Atlas
from .design import Design
from .inference import ALPHA, Regression, null_maxima
from .measures import CONNECTIONS, Measure, measures_of
from .places import Names, locate, painted, peaks, sites_of_change

_PLACE = ["x", "y", "z", "name"]
_FINDING = ["effect", "p_corrected", "direction", "measure", "label", "image"]
_HALVES = ["half_correlation", "half_same_sign"]
_COLUMNS = {
    "regions": ["method", *_PLACE, *_FINDING],
    "connections": ["method", *(f"{name}_{end}" for end in "ab" for name in _PLACE), *_FINDING],
    "maps": ["method", "measure", "participants", "tests", "surviving", *_HALVES, "adjusted_for", "note"],
}


@dataclass(eq=False)
class Maps:
    """The rows of the tables ``regions``, ``connections`` and ``maps``, and the images of each map that survives."""

    rows: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: {name: [] for name in _COLUMNS})
    images: dict[str, nb.Nifti1Image] = field(default_factory=dict)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: pd.DataFrame(self.rows[name], columns=columns) for name, columns in _COLUMNS.items()}


def brain_maps(
    stacks: Sequence[KernelStack],
    sample: Sample,
    atlas: Atlas | None = None,
    region_names: Mapping[int, str] | None = None,
    seed: int = 0,
) -> Maps:
    """Test where the training people's features go with the target, with one correction for all methods.

    Parameters
    ----------
    stacks : list of KernelStack
        One for each method, with its features.
    sample : Sample
        The target, the covariates, and who stays together.
    atlas : Atlas, optional
        The regions between which connections are tested, and which name the peaks.
    region_names : dict, optional
        Each region's name, by its number in the atlas's file.
    seed : int
        The seed of the permutations and of the halves.
    """
    stacks = [stack for stack in stacks if isinstance(get_method(stack.method), KernelMethod)]
    reasons = {}
    measures = []
    maps = Maps()
    try:
        design = Design.of(sample)
    except NotApplicable as reason:
        reasons = {stack.method: str(reason) for stack in stacks}
    else:
        for stack in stacks:
            try:
                measures += measures_of(stack, design.rows, atlas)
            except NotApplicable as reason:
                reasons[stack.method] = str(reason)
    if measures:
        maps = tested(measures, design, Names(atlas, region_names or {}), seed)
    maps.rows["maps"] += [{"method": method, "note": reason} for method, reason in reasons.items()]
    return maps


def tested(measures: Sequence[Measure], design: Design, names: Names, seed: int) -> Maps:
    """Test measures of the design's rows as one family."""
    regressions = [Regression.of(measure.values, design) for measure in measures]
    maxima = null_maxima(regressions, design, np.random.default_rng(seed))
    maps = Maps()
    for measure, regression in zip(measures, regressions, strict=True):
        p_values = regression.compute_p_values(measure.values, maxima)
        if confounds := regression.find_unadjusted_confounds(measure.values, p_values):
            note = f"its {measure.name} may follow {' or '.join(confounds)}, which is unknown for over half of a class"
            maps.rows["maps"].append({"method": measure.method, "note": note})
            continue
        correlation, same_sign = regression.agreement(np.random.default_rng(seed))
        summary = {
            "method": measure.method,
            "measure": measure.name,
            "participants": len(design.rows if design.persons is None else np.unique(design.persons)),
            "tests": p_values.size,
            "surviving": np.count_nonzero(p_values <= ALPHA),
            "half_correlation": round(correlation, 4),
            "half_same_sign": round(same_sign, 4),
            "adjusted_for": ", ".join(design.covariates) or None,
        }
        maps.rows["maps"].append(summary)
        for number, label in enumerate(design.classes):
            findings = _findings(measure, label, regression.effects[number], p_values[number])
            # A label can be any text, so a file is named by the number of its class.
            ending = f"_class-{number + 1}" if len(design.classes) > 1 else ""
            if len(findings):
                _add(
                    maps,
                    measure,
                    findings,
                    regression.spreads,
                    names,
                    f"{measure.method}_{measure.name}{ending}.nii.gz",
                )
    return maps


def mask_name(image: str) -> str:
    """Name the file that marks what was tested for a map."""
    return image.replace(".nii.gz", "_mask.nii.gz")


def _findings(measure: Measure, label: str, effects: np.ndarray, p_corrected: np.ndarray) -> pd.DataFrame:
    """Return the tests that survive, strongest first, by their index."""
    found = np.flatnonzero(p_corrected <= ALPHA)
    found = found[np.argsort(-np.abs(effects[found]), kind="stable")]
    more, less = ("stronger", "weaker") if measure.name == CONNECTIONS else ("higher", "lower")
    among = f"in {label}" if label else "with a higher target"
    columns = {
        "effect": effects[found].astype(float).round(4),
        "p_corrected": p_corrected[found],
        "direction": np.where(effects[found] > 0, f"{more} {among}", f"{less} {among}"),
    }
    return pd.DataFrame(columns, found).assign(method=measure.method, measure=measure.name, label=label or None)


def _add(maps: Maps, measure: Measure, findings: pd.DataFrame, spreads: np.ndarray, names: Names, name: str) -> None:
    places = measure.places[findings.index]
    # A correlation is about as high at the fringe of a change as at its centre, so peaks are found in the raw units.
    differences = findings["effect"].to_numpy() * spreads[findings.index]
    findings = findings.reset_index(drop=True).assign(image=name)
    located = locate(measure, np.unique(places), names)
    sites = sites_of_change(places, differences).join(findings, on="test").join(located)
    maps.rows["regions"] += peaks(measure, sites).to_dict("records")
    maps.images[name] = painted(measure, sites["effect"])
    maps.images[mask_name(name)] = painted(measure, pd.Series(1.0, np.unique(measure.places)))
    if measure.name == CONNECTIONS:
        for end, numbers in zip("ab", places.T, strict=True):
            findings = findings.join(located.loc[numbers].reset_index(drop=True).add_suffix(f"_{end}"))
        maps.rows["connections"] += findings.to_dict("records")
