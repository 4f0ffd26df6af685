"""The whole procedure again under a shuffled target. Each finished shuffle is kept, so a job can resume.

The test uses one split into folds, and shuffles within each fold and site. So the folds stay
stratified, whatever is free of labels is computed once, and the observed and the shuffled
statistic come from the same procedure. The split is dealt without regard to sites: one that spread
each site's classes evenly would suit the true labels better than their shuffles, and flatter p.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import xxhash

from .. import __version__
from ..atomic import write_json
from ..methods.stack import KernelStack
from ..numerics.progress import map_with_progress
from ..settings import EvaluationSettings
from .adjustment import Adjustment
from .fitting import Prior
from .metrics import Assessment
from .protocols import HELD_OUT, LEAVE_SITE_OUT, NESTED, PAPER, Validation, splits_of, validate
from .sample import Sample
from .splits import large_sites, shuffled

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class PermutationTest:
    stacks: Sequence[KernelStack]
    sample: Sample
    protocol: str
    settings: EvaluationSettings
    prior: Prior | None = None

    @property
    def count(self) -> int:
        if self.protocol == LEAVE_SITE_OUT or (self.protocol == NESTED and self.sample.held_out.any()):
            return 0
        return self.settings.permutations_of(NESTED if self.protocol == HELD_OUT else self.protocol)

    @cached_property
    def observed(self) -> dict[str, float]:
        """Each method's statistic under the true target."""
        return {row["method"]: row["z"] for row in self._rows(self.sample)}

    def null(self, numbers: Iterable[int], cache: Path | None) -> list[Row]:
        """Return a row for each of these permutations and each method."""
        if not (numbers := list(numbers)):
            return []
        folder = cache and cache / f"permutations-{self._identity()}"
        if folder and folder.exists():
            folder.touch()

        def one(number: int) -> list[Row]:
            rows = _read(folder / f"{number}.json") if folder else None
            if rows is None:
                rows = self._shuffle(number)
                if folder:
                    write_json(folder / f"{number}.json", {"rows": rows, "digest": _digest(rows)})
            return rows

        # A permutation has only a few folds to share out, unless it is of the paper's protocol.
        found = map(one, numbers) if self.protocol == PAPER else map_with_progress(one, numbers, "Permutations")
        return [row for rows in found for row in rows]

    def _shuffle(self, number: int) -> list[Row]:
        sample = shuffled(self.sample, self._strata, np.random.default_rng([self.settings.random_seed, number, 2]))
        return self._rows(sample, permutation=number)

    def _rows(self, sample: Sample, **more: int) -> list[Row]:
        folds = None if self.protocol == PAPER else self._folds
        found = validate(self.stacks, sample, self.protocol, self.settings, folds=folds, prior=self.prior)
        return [each.name | more | self._row(each, sample) for each in found]

    def _row(self, validation: Validation, sample: Sample) -> Row:
        assessment = Assessment(validation, sample, self._adjustment)
        figures = assessment.figures(validation.tested)
        row: Row = {name: figures[name] for name in ("accuracy", "balanced_accuracy", "auc", "r") if name in figures}
        if self.protocol == PAPER:
            return row
        # Shuffling parts the class from the covariates, which narrows the adjusted figure. Its z allows for that.
        row[f"{assessment.figure}_adjusted"] = assessment.adjusted[0].estimate.value
        return row | {"z": assessment.calibrated.estimate.z}

    @cached_property
    def _folds(self) -> np.ndarray:
        one_site = replace(self.sample, sites=np.zeros_like(self.sample.sites))
        return splits_of(one_site, self.protocol, self.settings)[:1]

    @cached_property
    def _adjustment(self) -> Adjustment:
        return Adjustment.of(self.sample, self._folds[0] >= 0)

    @cached_property
    def _strata(self) -> np.ndarray:
        sites = self.sample.sites
        if self.protocol == PAPER:
            return sites + len(self.sample.site_names) * self.sample.held_out
        return self._folds[0] * (len(self.sample.site_names) + 1) + large_sites(self.sample, self.settings.folds)

    def _identity(self) -> str:
        """A permutation does not depend on how many are asked for, so asking for more reuses the first."""
        settings = replace(self.settings, permutations=None, protocol=(NESTED,), learning_curve=False)
        design = {field.name: _to_hashable(getattr(self.sample, field.name)) for field in fields(self.sample)}
        kernels = list(map(_hash_stack, self.stacks))
        return str(joblib.hash((__version__, self.protocol, settings, design, self._folds, kernels, self.prior)))


def _to_hashable(value: object) -> object:
    """Spell out a table with its types, because the pickle of equal tables varies with their memory layout."""
    if isinstance(value, pd.DataFrame | pd.Series):
        table = pd.DataFrame(value)
        return repr((table.to_dict("split"), table.dtypes.tolist()))
    return value


def _hash_stack(stack: KernelStack) -> str:
    """Include the features if the stack holds no kernels, as for a large cohort."""
    content = {field.name: getattr(stack, field.name) for field in fields(stack) if field.name != "people"}
    if stack.deferred and stack.people:
        content["people"] = (stack.people.owner, [joblib.hash(run.arrays) for run in stack.people.runs])
    return str(joblib.hash(content))


def p_value(observed: float, null: Sequence[float]) -> float:
    """A shuffle whose figure is undefined counts against the observed one."""
    return np.nan if np.isnan(observed) else (1 + np.sum(~(np.array(null) < observed - 1e-9))) / (1 + len(null))


def _read(file: Path) -> list[Row] | None:
    """Return a kept permutation, unless it is missing or damaged."""
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        content = json.loads(file.read_bytes())
        if content["digest"] == _digest(content["rows"]):
            return content["rows"]
    return None


def _digest(rows: list[Row]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(rows).encode())
