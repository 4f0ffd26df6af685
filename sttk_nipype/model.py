"""A trained model, with all that it needs to describe and score new scans."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from .errors import InputError
from .evaluation.calibration import probabilities
from .evaluation.correction import Correction
from .evaluation.covariates import Given, covariate_table
from .evaluation.results import score_columns
from .evaluation.sample import PERSON
from .methods import get_kernel_method
from .methods.base import Arrays, Features, Parameters, People
from .methods.stack import facts_of
from .numerics.grids import Grid
from .numerics.threads import threads
from .scans.cleaning import clean_scan, read_cleaned
from .scans.filenames import normalize_space
from .scans.history import stated_space, stated_treatment
from .scans.images import Image, ImageLike
from .scans.scan import Scan
from .screening import Screen
from .settings import NO_CLEANING, CleaningSettings, FeatureSettings, require
from .trainees import Trainees


@dataclass(frozen=True, eq=False)
class Member:
    """One method's part of a score."""

    method: str
    parameters: Parameters
    rule: Arrays
    gaps: np.ndarray | None = None
    """Where its training people could not be compared, and so where it reads nothing."""
    weight: float = 1.0

    def scores(self, people: People) -> np.ndarray:
        """Return runs × machines."""
        method = get_kernel_method(self.method)
        return self.weight * method.scores(self.rule, method.outside(people, self.gaps).runs, self.parameters)


@dataclass(frozen=True, eq=False)
class Model:
    """What :func:`sttk_nipype.load_model` returns.

    Attributes
    ----------
    classes : list of str
        Of two, the positive one is last. A model of a number has none.
    space : str
        The template of the training scans, or empty if nobody said.
    cleaning, settings, grid
        How the training scans were cleaned and described.
    about : dict
        How it was trained, and how well that procedure did.
    """

    members: list[Member]
    intercepts: np.ndarray
    settings: FeatureSettings
    cleaning: CleaningSettings
    grid: Grid
    space: str
    classes: list[str]
    calibration: np.ndarray
    about: dict[str, Any]
    corrections: list[Correction] = field(default_factory=list)
    """The removal of covariates: first by any prior model that it was built on, and then its own."""
    screen: Screen | None = None
    trainees: Trainees | None = None

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(member.method for member in self.members))

    @property
    def method(self) -> str:
        return " + ".join(self.methods)

    @property
    def needs(self) -> list[str]:
        """The covariates that it needs of new people."""
        needed = [name for each in self.corrections for name in _needs(each)]
        return list(dict.fromkeys(needed))

    @property
    def paired(self) -> bool:
        """Whether it compares the scans of one person with each other."""
        return any(PERSON in each.levels for each in self.corrections)

    def predict(
        self,
        scans: ImageLike | Sequence[ImageLike],
        *,
        masks: Sequence[ImageLike] | None = None,
        confounds: Sequence[str | os.PathLike[str]] | None = None,
        t_r: float | None = None,
        participants: Sequence[str] | None = None,
        covariates: Given | None = None,
        space: str | None = None,
        cleaned: bool = False,
    ) -> pd.DataFrame:
        """Clean aligned scans as the training scans were, and score them.

        Parameters
        ----------
        scans : path or NiBabel image, or a list of them
            Runs in the model's template.
        masks, confounds : list, optional
            A brain mask and a confounds table for each. The tables are needed if the model denoises.
        t_r : float, optional
            The repetition time in seconds, in place of each header's.
        participants : list of str, optional
            The owner of each scan. By default each scan is a person.
        covariates : dict, optional
            For each of ``participants``, the covariates that the model ``needs``.
        space : str, optional
            The scans' template. By default it is what their file names say.
        cleaned : bool
            Whether the scans have been cleaned already, as the training scans were.

        Returns
        -------
        pandas.DataFrame
            A row for each participant. One who is unlike the training scans has a ``reason`` and no prediction.
        """
        scans = list(scans) if isinstance(scans, list | tuple) else [scans]  # type: ignore[list-item]
        runs = self.describe(scans, masks=masks, confounds=confounds, t_r=t_r, space=space, cleaned=cleaned)
        with threads(1):
            table = self.classify({name: People.of(own, participants) for name, own in runs.items()}, covariates)
        if participants is None:
            table["participant_id"] = [run.name for run in runs[self.methods[0]]]
        return table

    def describe(
        self,
        scans: Sequence[ImageLike],
        *,
        masks: Sequence[ImageLike] | None,
        confounds: Sequence[str | os.PathLike[str]] | None,
        t_r: float | None,
        space: str | None,
        cleaned: bool,
    ) -> dict[str, list[Features]]:
        """Return each method's features of the scans. The parameters are those of :meth:`predict`."""
        images = [Image(scan) for scan in scans]
        for name, given in (("masks", masks), ("confounds", confounds)):
            require(given is None or len(given) == len(images), f"{name} must have an entry for each scan")
        for image in images:
            self._check_image(image, space, cleaned)
        absent = [None] * len(images)
        entries = zip(
            images, absent if masks is None else masks, absent if confounds is None else confounds, strict=True
        )
        runs: dict[str, list[Features]] = {name: [] for name in self.methods}
        with threads(1):
            for image, mask, table in entries:
                scan = self._scan(image, mask, table, t_r, cleaned)
                for name, own in runs.items():
                    own.append(get_kernel_method(name).run_features(scan, self.settings))
        return runs

    def check_space(self, name: str, space: str) -> None:
        if space and self.space and normalize_space(space).casefold() != normalize_space(self.space).casefold():
            raise InputError(f"{name}: it is in {space} space, but the model was trained in {self.space}")

    def check_treatment(self, name: str, smoothed: bool, filtered: bool, way_out: str) -> None:
        """Refuse a scan that comes cleaned to another degree than the training scans came."""
        trained = (self.about.get("input_smoothed", False), self.about.get("input_filtered", False))
        if (smoothed, filtered) != trained:
            raise InputError(
                f"{name}: it comes {_state(smoothed, filtered)}, but the model's scans came {_state(*trained)}; "
                f"if it has been cleaned as they were, give {way_out}"
            )

    def check_features(self, features: Mapping[str, People]) -> None:
        """Refuse features that were not made as the model's were."""
        for name in self.methods:
            require(name in features, f"the model needs the features of {name}")
            method = get_kernel_method(name)
            runs = [run for run in features[name].runs if not run.not_applicable] or features[name].runs
            first = runs[0]
            # Where either side came cleaned, how that was done is for the user to vouch for.
            vouched = NO_CLEANING in (self.cleaning, CleaningSettings(**first.cleaning))
            trained = replace(
                first,
                settings=method.relevant(replace(self.settings, length=None)),
                grid=self.grid,
                length=self.settings.length or first.length,
                cleaning=first.cleaning if vouched else asdict(self.cleaning),
                name="the model's scans",
            )
            method.check_comparable([trained, *runs])

    def classify(
        self, features: Mapping[str, People], covariates: Given | None = None, persons: Mapping[str, str] | None = None
    ) -> pd.DataFrame:
        """Score features by method. ``persons`` says whose condition each row is, in a paired design."""
        self.check_features(features)
        if self.paired and not persons:
            return self._classify_each_scan(features, covariates or {})
        features = {name: replace(features[name], runs=list(features[name].runs)) for name in self.methods}
        people = features[self.methods[0]]
        owners = np.array([(persons or {}).get(each, each) for each in people.ids], object)
        known = covariate_table(people.ids, covariates or {}, facts_of(people))
        known = known.reindex(columns=known.columns.union(self.needs)).assign(**{PERSON: owners})
        scores, reasons = self._screened_scores(features)
        self._blank_unknown(scores, reasons, known)
        scored = ~np.isnan(scores[:, 0])
        for correction in self.corrections:
            scores[scored] = correction.apply(scores[scored], known[scored])

        table = self._table(scores).where(pd.Series(scored), axis=0)
        table.insert(0, "participant_id", owners)
        if persons:
            table.insert(1, "observation", people.ids)
        matches = pd.Series(np.nan, table.index, object)
        if self.trainees:
            by_run = pd.Series(self.trainees.matches(owners[people.owner], people.runs))
            matches = by_run.groupby(people.owner).max()
        table["in_training_set"] = matches.map(bool, na_action="ignore")
        table["training_match"] = matches.replace("", None)
        table["reason"] = ["; ".join(own) or None for own in reasons]
        return table

    def run_scores(self, features: Mapping[str, People]) -> np.ndarray:
        """Return runs × machines, before covariates are removed."""
        return self.intercepts + sum(member.scores(features[member.method]) for member in self.members)

    def _classify_each_scan(self, features: Mapping[str, People], covariates: Given) -> pd.DataFrame:
        """Without the conditions of a paired design, each scan is one."""
        people = features[self.methods[0]]
        owners = [people.ids[owner] for owner in people.owner]
        persons = {f"{owner}, scan {number:04}": owner for number, owner in enumerate(owners, 1)}
        by_scan = {name: People.of(each.runs, list(persons)) for name, each in features.items()}
        return self.classify(by_scan, {scan: covariates.get(owner, {}) for scan, owner in persons.items()}, persons)

    def _screened_scores(self, features: Mapping[str, People]) -> tuple[np.ndarray, list[list[str]]]:
        """Return each person's mean score over the runs that can have one, and what speaks against the others."""
        people = features[self.methods[0]]
        by_run = zip(*(each.runs for each in features.values()), strict=True)
        objections = np.array([self._objection(described) for described in by_run])
        passed = np.flatnonzero(objections == "")
        run_scores = np.full((len(objections), len(self.intercepts)), np.nan)
        if len(passed):
            kept = {name: People.of([each.runs[int(index)] for index in passed]) for name, each in features.items()}
            run_scores[passed] = self.run_scores(kept)
        scores = pd.DataFrame(run_scores).groupby(people.owner).mean().to_numpy(copy=True)
        reasons = []
        for person, score in enumerate(scores[:, 0]):
            opening = "" if np.isnan(score) else "a run was left out, because "
            reasons.append([opening + text for text in sorted(set(objections[people.owner == person]) - {""})])
        return scores, reasons

    def _objection(self, described: Sequence[Features]) -> str:
        """Say why a run, as each method describes it, gets no score."""
        unlike = self.screen.objection(described[0]) if self.screen else ""
        return unlike or next((each.not_applicable for each in described if each.not_applicable), "")

    def _blank_unknown(self, scores: np.ndarray, reasons: list[list[str]], known: pd.DataFrame) -> None:
        """Take the score from those of whom the model needs more than is known, and add that to their reasons."""
        for row, missing in enumerate(known[self.needs].isna().to_numpy()):
            if missing.any():
                reasons[row].append(f"the model needs this person's {', '.join(np.array(self.needs)[missing])}")
                scores[row] = np.nan
        if self.paired:
            counts = pd.Series(~np.isnan(scores[:, 0])).groupby(known[PERSON]).transform("sum")
            for row in np.flatnonzero(counts == 1).tolist():
                reasons[row].append("the model compares a person's scans with each other, and needs two")
                scores[row] = np.nan

    def _table(self, scores: np.ndarray) -> pd.DataFrame:
        columns = score_columns(scores, self.classes)
        if self.classes:
            chances = probabilities(self.calibration, scores)
            shown = np.ones(len(scores), int) if len(self.classes) == 2 else scores.argmax(axis=1)
            columns["probability"] = chances[np.arange(len(scores)), shown]
            columns |= {f"probability_{name}": column for name, column in zip(self.classes, chances.T, strict=True)}
        return pd.DataFrame(columns)

    def _check_image(self, image: Image, space: str | None, cleaned: bool) -> None:
        if image.header is None:
            raise image.error("it has no position in space; give an image or a file")
        self.check_space(image.name, space or stated_space(image))
        if not cleaned and (treatment := stated_treatment(image)):
            self.check_treatment(image.name, *treatment, "cleaned=True")

    def _scan(self, image: Image, mask: Any, confounds: Any, t_r: float | None, cleaned: bool) -> Scan:
        if not cleaned and self.cleaning != NO_CLEANING:
            return clean_scan(image, self.cleaning, mask=mask, confounds=confounds, t_r=t_r, grid=self.grid)
        scan = read_cleaned(image, mask=mask, confounds=confounds, t_r=t_r, grid=self.grid)
        # Only a model of unfiltered scans may be one of a task's short blocks.
        if self.cleaning != NO_CLEANING or self.about.get("input_filtered"):
            scan.timeline.check(scan.name)
        return scan


def _needs(correction: Correction) -> list[str]:
    """A correction that came with a prior model takes anyone's site, known or not, for the average one."""
    inherited = not correction.centre.size
    return [name for name in correction.levels if name != PERSON and not (inherited and name == "site")]


def _state(smoothed: bool, filtered: bool) -> str:
    return f"{'smoothed' if smoothed else 'unsmoothed'} and {'filtered' if filtered else 'unfiltered'}"
