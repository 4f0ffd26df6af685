"""Who is in an analysis, with which runs, and why the others are not."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from statistics import mean

from .conditions import Condition
from .dataset import Run

Covariates = dict[str, float | str]


@dataclass(frozen=True)
class Person:
    id: str
    label: str
    runs: tuple[Run, ...]
    """Those in use. Without any, the person is excluded."""
    reasons: tuple[str, ...]
    """Why the person, or a run of theirs, is left out."""
    covariates: Covariates = field(default_factory=dict)
    """The known ones of age (in years), sex, site, motion (in mm) and the columns of ``--covariates``."""
    family: str = ""
    target: float | None = None
    """The number to predict, with ``--target-column``."""
    tested: bool = False
    """Whether ``--test-set`` keeps the person out of all training."""
    run_labels: dict[str, str] = field(default_factory=dict)
    """The class of each run by its stem, with ``--within-participant``."""
    run_covariates: dict[str, Covariates] = field(default_factory=dict)
    """What the tables say of each run, by its stem. ``covariates`` sums these up."""

    def keeping(self, runs: Iterable[Run], reasons: Iterable[str]) -> Person:
        """Return the person with fewer runs, and with the labels and covariates of those."""
        runs = tuple(runs)
        stems = [run.stem for run in runs]
        run_covariates = {stem: self.run_covariates[stem] for stem in stems if stem in self.run_covariates}
        return replace(
            self,
            runs=runs,
            reasons=(*self.reasons, *reasons),
            covariates=summed_up(run_covariates.values()) if run_covariates else self.covariates,
            run_labels={stem: self.run_labels[stem] for stem in stems if stem in self.run_labels},
            run_covariates=run_covariates,
        )

    @property
    def site(self) -> str:
        return str(self.covariates.get("site", ""))

    @property
    def age(self) -> float | None:
        return float(self.covariates["age"]) if "age" in self.covariates else None

    @property
    def sex(self) -> str:
        return str(self.covariates.get("sex", ""))

    @property
    def mean_fd(self) -> float | None:
        return float(self.covariates["motion"]) if "motion" in self.covariates else None


@dataclass(frozen=True)
class Cohort:
    people: list[Person]
    positive_class: str | None = None
    target_name: str | None = None
    """The heading of ``--target-column``."""
    sources: dict[str, str | None] = field(default_factory=dict)
    """Where each covariate and the families came from: a heading or a few words, or None if they are unknown."""
    decisions: tuple[str, ...] = ()
    """Sentences that say how the tables were read."""
    label_name: str | None = None
    """The heading of the classes."""
    predicted_covariate: str | None = None
    """Age, sex, site or motion, if it is the label or the target and so no covariate."""
    quality_conditions: tuple[Condition, ...] = ()
    """Those of ``--where`` that wait for the runs to be measured."""
    test_set: Condition | None = None
    acquisition: dict[str, Covariates] = field(default_factory=dict)
    """How each run was acquired, by its stem."""
    screened: dict[str, Covariates] = field(default_factory=dict)
    """The tables' other columns, by the run's stem."""
    dropped_aliases: tuple[str, ...] = ()
    """Acquisition variables that split the runs as one of ``--drop-covariates`` does."""
    design_variables: tuple[str, ...] = ()
    """Acquisition variables that define the classes, and so cannot be adjusted for."""

    @property
    def classes(self) -> list[str]:
        labels = (label for person in self.included for label in person.run_labels.values() or [person.label])
        return sorted(set(labels) - {""})

    @property
    def included(self) -> list[Person]:
        return [person for person in self.people if person.runs]

    @property
    def runs(self) -> list[Run]:
        return [run for person in self.people for run in person.runs]

    def without(self, reasons: Mapping[str, str]) -> Cohort:
        """Leave out the runs with these stems."""
        people = [
            person.keeping(
                (run for run in person.runs if run.stem not in reasons),
                (reasons[run.stem] for run in person.runs if run.stem in reasons),
            )
            for person in self.people
        ]
        return replace(self, people=people)

    def without_by_rule(self, rules: Mapping[str, str]) -> Cohort:
        """Leave out runs by their stems. A rule that takes all of a person's runs is given once, without a stem."""
        people = []
        for person in self.people:
            broken = {run.stem: rules[run.stem] for run in person.runs if run.stem in rules}
            kept = [run for run in person.runs if run.stem not in broken]
            if not kept and len(set(broken.values())) == 1:
                people.append(person.keeping(kept, set(broken.values())))
            else:
                people.append(person.keeping(kept, (f"{stem}: {rule}" for stem, rule in broken.items())))
        return replace(self, people=people)

    def noting(self, *decisions: str) -> Cohort:
        return replace(self, decisions=(*self.decisions, *decisions))


def summed_up(by_run: Iterable[Covariates]) -> Covariates:
    """Return a person's covariates: the mean of their runs' numbers, and the first of their categories."""
    values: dict[str, list[float | str]] = {}
    for covariates in by_run:
        for name, value in covariates.items():
            values.setdefault(name, []).append(value)
    return {name: each[0] if isinstance(each[0], str) else mean(map(float, each)) for name, each in values.items()}
