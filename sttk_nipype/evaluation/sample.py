"""The design of a study: its target, who stays together, the covariates, and who is only tested."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..numerics.winsorizing import winsorize
from ..settings import EvaluationSettings, check_covariate_names, covariate_name
from .covariates import Given, build_screened_table, covariate_table, is_number, without

PERSON = "participant"


@dataclass(frozen=True, eq=False)
class Sample:
    """A row is a participant. In a paired design it is one condition of a participant."""

    participants: list[str]
    classes: list[str]
    """Of two classes, the positive one is last. A numeric target has none."""
    target: np.ndarray
    """Indices into ``classes``, or the numbers."""
    site_names: list[str]
    sites: np.ndarray
    groups: np.ndarray
    """Rows that share a number stay in one fold, and count as one in intervals and permutations."""
    held_out: np.ndarray
    """Whether a row is only ever tested."""
    known: pd.DataFrame
    """Every covariate, also the unknown and the dropped ones."""
    covariates: pd.DataFrame
    """Those that the figures are adjusted for."""
    regressors: pd.DataFrame
    """Those that are removed from the features."""
    screened: pd.DataFrame
    """Other variables. They may be symptoms, so they are only tested as possible confounds."""
    weights: np.ndarray
    persons: np.ndarray | None = None
    """In a paired design, whose condition each row is."""

    @classmethod
    def of(
        cls,
        participants: Sequence[Any],
        labels: Mapping[Any, Any],
        sites: Mapping[Any, str] | None = None,
        positive_class: str | None = None,
        *,
        numeric: bool = False,
        classes: Sequence[str] | None = None,
        families: Mapping[Any, Any] | None = None,
        persons: Mapping[Any, str] | None = None,
        held_out: Collection[Any] = (),
        covariates: Given | None = None,
        screened: Given | None = None,
        measured: Sequence[Mapping[str, float]] = (),
        settings: EvaluationSettings | None = None,
    ) -> Sample:
        if missing := [str(person) for person in participants if person not in labels]:
            raise InputError(f"no label is given for {', '.join(missing)}")
        values = [labels[person] for person in participants]
        classes = [] if numeric else list(classes or _ordered(values, positive_class))
        target = np.array(values, float) if numeric else np.array([classes.index(value) for value in values], int)
        if not np.isfinite(target).all():
            raise InputError("the target must be a finite number for everyone")
        known = covariate_table(participants, covariates or {}, measured)
        if sites:
            known["site"] = pd.Series([sites.get(person) for person in participants], dtype=object)
        site_names, site_codes = np.unique(known["site"].fillna("unknown").to_numpy(str), return_inverse=True)
        settings = settings or EvaluationSettings()
        check_covariate_names(settings, known.columns)
        regressors = known[list(dict.fromkeys(covariate_name(name, known.columns) for name in settings.regress_out))]
        if unknown := [name for name in regressors if known[name].isna().all()]:
            raise InputError(f"{', '.join(unknown)} cannot be regressed out, because it is known for nobody")
        owners = [(persons or {}).get(person, person) for person in participants]
        if persons:
            regressors = regressors.assign(**{PERSON: pd.Series(owners, dtype=object)})
        relatives = [(families or {}).get(person, "") for person in participants]
        together = [
            f"person {owner}" if family == "" else f"family {family}"
            for owner, family in zip(owners, relatives, strict=True)
        ]
        return cls(
            participants=list(participants),
            classes=classes,
            target=target,
            site_names=site_names.tolist(),
            sites=site_codes,
            groups=pd.factorize(np.array(together))[0],
            held_out=np.isin(participants, list(held_out)),
            known=known,
            covariates=without(known, settings.drop_covariates),
            regressors=regressors,
            screened=build_screened_table(participants, screened or {}),
            weights=np.ones(len(target)),
            persons=pd.factorize(np.array(owners))[0] if persons else None,
        )

    @property
    def numeric(self) -> bool:
        return not self.classes

    @property
    def has_sites(self) -> bool:
        return len(np.unique(self.sites[~self.held_out])) > 1

    @property
    def trainable(self) -> np.ndarray:
        return np.flatnonzero(~self.held_out)

    @cached_property
    def sides(self) -> np.ndarray:
        """Machines × rows: one machine for two classes, else one for each class against the rest."""
        count = len(self.classes)
        return self.target == (np.arange(count)[:, None] if count > 2 else np.array([[1]]))

    @property
    def outcomes(self) -> np.ndarray:
        """``sides``, or the numeric target without extreme values, as floats."""
        return winsorize(self.target)[None] if self.numeric else self.sides.astype(float)

    def winsorize(self, train: np.ndarray) -> Sample:
        """Limit extreme numbers in the target and the regressors of ``train``. No other row is read or changed."""

        def limit(values: np.ndarray) -> np.ndarray:
            limited = values.copy()
            limited[train] = winsorize(values[train])
            return limited

        numbers = {str(name): limit(column.to_numpy()) for name, column in self.regressors.items() if is_number(column)}
        regressors = self.regressors.assign(**numbers) if numbers else self.regressors
        return replace(self, target=limit(self.target) if self.numeric else self.target, regressors=regressors)

    @property
    def machines(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1

    def among(self, rows: np.ndarray) -> Sample:
        arrays: dict[str, Any] = {
            name: getattr(self, name)[rows] for name in ("target", "sites", "groups", "held_out", "weights")
        }
        tables = {name: getattr(self, name).iloc[rows] for name in ("known", "covariates", "regressors", "screened")}
        persons = None if self.persons is None else self.persons[rows]
        return replace(self, participants=[self.participants[row] for row in rows], persons=persons, **arrays, **tables)

    def smallest(self, rows: np.ndarray) -> int:
        """Return how many folds these rows can fill: the groups in the smallest class, or half of all groups."""
        if self.numeric:
            return len(np.unique(self.groups[rows])) // 2
        return min(self._groups_by_class(rows))

    def check(self, folds: int) -> None:
        """Refuse a sample that cannot be cross-validated."""
        rows = self.trainable
        unit = (
            "participants"
            if self.persons is not None or self.groups.max(initial=-1) + 1 == len(self.groups)
            else "families"
        )
        # With two folds, a class of three would leave one member for the inner folds to split.
        needed = max(folds, 4 if folds == 2 else 0)
        if np.intersect1d(self.groups[rows], self.groups[self.held_out]).size:
            raise InputError("the test set splits a family or a participant; put all of each on one side")
        if self.numeric:
            if self.smallest(rows) < needed:
                raise InputError(f"{folds} folds need {2 * needed} {unit} for a numeric target")
            if np.ptp(self.target[rows]) == 0:
                raise InputError("the target is the same for everyone, so there is nothing to predict")
            return
        if len(self.classes) < 2:
            raise InputError(f"classifying needs two classes, but found only: {', '.join(self.classes) or 'none'}")
        counts = zip(self.classes, self._groups_by_class(rows), strict=True)
        if small := [f"{name} has {count}" for name, count in counts if count < needed]:
            raise InputError(f"{folds} folds need {needed} {unit} in each class, but {', '.join(small)}")

    def _groups_by_class(self, rows: np.ndarray) -> list[int]:
        groups = self.groups[rows]
        return [len(set(groups[self.target[rows] == label].tolist())) for label in range(len(self.classes))]


def _ordered(labels: Sequence[str], positive_class: str | None) -> list[str]:
    classes = sorted(set(labels), key=lambda name: (name == positive_class, name.casefold(), name))
    if positive_class is not None and positive_class not in classes:
        raise InputError(f"the positive class {positive_class!r} is not one of {', '.join(classes)}")
    return classes


def predicted_labels(scores: np.ndarray) -> np.ndarray:
    """Turn scores, with the machines on the last axis, into indices of classes."""
    return (scores[..., 0] > 0).astype(int) if scores.shape[-1] == 1 else scores.argmax(axis=-1)
