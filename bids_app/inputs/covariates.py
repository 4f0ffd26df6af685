"""Finding age, sex, site, motion, families and the lab's own covariates, and reading them for each run."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import mean

from bids_app.errors import UsageError, listing, refuse
from bids_app.options.labels import LabelOptions

from .cohort import Cohort, Covariates, Person, summed_up
from .dataset import Run
from .dates import read_dates
from .headings import AGE_GROUPS, age_units_in_a_year, column_key, rank, words_of
from .phenotypes import Phenotypes, Variable
from .values import (
    Cell,
    Value,
    Values,
    is_missing,
    number,
    read_ages,
    read_categories,
    read_motion,
    read_numbers,
    read_sexes,
)

ROLES = ("age", "sex", "site", "motion", "family", "acq_time")
_READERS: dict[str, tuple[Callable[[Collection[Cell]], Values], str]] = {
    "age": (read_ages, "an age in years; write one as 23.5, or name another unit in the heading, as in age_months"),
    "sex": (read_sexes, "a sex; write M and F, or use one set of codes throughout"),
    "site": (read_categories, ""),
    "motion": (read_motion, "a mean framewise displacement in mm"),
    "family": (read_categories, ""),
    "acq_time": (read_dates, "a date that shows which number is the day; write one as 2024-01-31"),
}
_A_NUMBER = "a number; write one as 1200.5, without a separator of thousands"


@dataclass(frozen=True)
class Reading:
    """A column with the meaning of its cells."""

    variable: Variable
    values: Values
    expected: str
    """What a cell that is not among ``values`` should have been."""
    lasting: bool = False
    """Whether a value that is given for just one visit holds for the others."""
    implied: dict[str, str] = field(default_factory=dict)
    """The value of each participant whom the column lacks."""
    implied_by: str = ""

    @property
    def source(self) -> str:
        return self.variable.heading or self.implied_by

    @property
    def is_numeric(self) -> bool:
        return any(isinstance(value, float) for value in self.values.values())

    def cells(self, participant: str, run: Run | None) -> list[Cell]:
        """Return the cells with a value that are about a run."""
        cells = [cell for cell in self.variable.cells(participant, run) if self.values.get(cell) is not None]
        if cells or not self.lasting:
            return cells
        cells = [cell for cell in self.variable.cells(participant) if self.values.get(cell) is not None]
        return cells if len({self.values[cell] for cell in cells}) == 1 else []

    def value(self, participant: str, run: Run | None) -> Value | None:
        """Of several tables the first decides, unless it has a band where another has a number."""
        cells = sorted(self.cells(participant, run), key=lambda cell: number(cell.text) is None)
        values = [
            value for cell in cells if cell.column is cells[0].column and (value := self.values[cell]) is not None
        ]
        if not values:
            return self.implied.get(participant)
        return values[0] if isinstance(values[0], str) else mean(map(float, values))

    def flaws(self, runs: Sequence[Run], way_out: str = "") -> list[str]:
        """Return a message on the cells about these runs that cannot be read, and one on those that disagree."""
        cells = {cell.place: cell for run in runs for cell in self.variable.cells(run.participant, run)}
        flaws = []
        if unread := [cell for cell in cells.values() if cell not in self.values]:
            others = f" (nor in {len(unread) - 1} more rows)" if len(unread) > 1 else ""
            flaws.append(
                f"{unread[0].place}: {unread[0].text!r} in the column {unread[0].column.heading} cannot be read"
                f"{others}. It should be {self.expected}. Write n/a where it is unknown{way_out}"
            )
        for run in () if self.is_numeric else runs:
            if len(said := {self.values[cell]: cell for cell in self.cells(run.participant, run)}) > 1:
                places = " and ".join(f"{cell.text} ({cell.place})" for cell in said.values())
                return [*flaws, f"the {self.source} of {run.participant} is {places}; correct the table{way_out}"]
        return flaws


def role_named(name: str) -> str | None:
    """Return the covariate that a name in an option stands for, whatever its heading in the table."""
    key = column_key(name)
    return {"meanfd": "motion", "acqtime": "acq_time"}.get(key, key if key in ROLES else None)


def read_as_numbers(variable: Variable) -> Reading:
    return Reading(variable, read_numbers(variable.all_cells), _A_NUMBER)


def read_by_values(variable: Variable) -> Reading:
    """Read a column of numbers if most cells are, unless the sidecar calls them levels, and else of categories."""
    texts = [cell.text for cell in variable.all_cells if not is_missing(cell.text)]
    numeric = sum(number(text.rstrip("% ")) is not None for text in texts) > len(texts) / 2
    levels = [
        each for column in variable.columns.values() if isinstance(each := column.description.get("Levels"), dict)
    ]
    if numeric and not (levels and set(texts) <= {level for each in levels for level in each}):
        return read_as_numbers(variable)
    return Reading(variable, read_categories(variable.all_cells), "")


def find_covariates(
    tables: Phenotypes, options: LabelOptions, roots: Sequence[Path], cohort: Cohort
) -> dict[str, Reading]:
    """Return those of `ROLES` that the tables have."""
    asked = {"site": (options.site_column, "--site-column"), "family": (options.family_column, "--family-column")}
    found = {}
    for role, (read, expected) in _READERS.items():
        name, option = asked.get(role, (None, ""))
        variable = tables.named(name) if name else tables.usual(role)
        if name and not variable:
            raise tables.no_such_column(name, option)
        if variable and (name or not _answers_a_question(role, variable)):
            found[role] = Reading(
                variable, read(variable.all_cells), expected, lasting=role not in ("motion", "acq_time")
            )
    implied, implied_by = _implied_sites(roots, cohort)
    if "site" not in found and not implied and (scanners := tables.usual("scanner")):
        found["site"] = Reading(scanners, read_categories(scanners.all_cells), "", lasting=True)
    if implied:
        site = found.get("site", Reading(Variable({}, {}), {}, ""))
        found["site"] = replace(site, implied=implied, implied_by=implied_by)
    age = found.get("age")
    if age and not age.is_numeric and re.fullmatch(AGE_GROUPS, column_key(age.source)):
        found[age.source] = read_by_values(found.pop("age").variable)  # Such as young and old.
    return found


def _answers_a_question(role: str, variable: Variable) -> bool:
    """A column of yes and no that is called family or hospital is about a history, and names no family or site."""
    texts = {cell.text.casefold() for cell in variable.all_cells if not is_missing(cell.text)}
    if role == "family" and column_key(variable.heading) == "family":
        texts -= {"0", "1"}
    return role in ("family", "site") and texts <= {"yes", "no", "y", "n", "true", "false"}


def _implied_sites(roots: Sequence[Path], cohort: Cohort) -> tuple[dict[str, str], str]:
    if len(roots) > 1:
        return {run.participant: run.dataset for run in cohort.runs}, "the dataset's folder"
    adni = {person.id: re.fullmatch(r"sub-(?:ADNI)?(\d{3})_?S_?\d{4,5}", person.id) for person in cohort.people}
    return {who: match[1] for who, match in adni.items() if match}, "the ADNI ID"


def own_covariates(
    tables: Phenotypes, names: Sequence[str], found: dict[str, Reading], outcome: Variable | None
) -> dict[str, Reading]:
    """Return the columns of ``--covariates``, without those that were found anyway."""
    own: dict[str, Reading] = {}
    for name in names:
        role = role_named(name)
        if column_key(name) == "noiselevel" and not tables.named(name):
            continue  # It is measured in every run.
        variable = found[role].variable if role in found else tables.named(name)
        if not variable:
            raise tables.no_such_column(name, "--covariates")
        predicted = predicted_covariate(found, outcome)
        another_form = predicted in ROLES and rank(predicted, variable.heading) is not None
        if another_form or (outcome and _same_column(variable, outcome)):
            raise UsageError(f"--covariates {name}: that column is what is predicted, so it cannot be a covariate")
        others = [reading for key, reading in (found | own).items() if key != "family"]
        if not any(variable is each.variable or _same_column(variable, each.variable) for each in others):
            own[f"{name} (column)" if name in ROLES else name] = read_by_values(variable)
    return own


def _same_column(one: Variable, other: Variable) -> bool:
    return not set(one.columns.values()).isdisjoint(other.columns.values())


def predicted_covariate(found: dict[str, Reading], outcome: Variable | None) -> str | None:
    """Return the covariate that the outcome is, if only under another heading or in another unit."""
    if not outcome:
        return None
    same = [name for name, reading in found.items() if _same_column(reading.variable, outcome)]
    alike = [role for role in ROLES for column in outcome.columns.values() if rank(role, column.heading) is not None]
    return next((name for name in (*same, *alike) if name != "family"), None)


def with_covariates(cohort: Cohort, readings: dict[str, Reading], dropped: Collection[str], selected: Cohort) -> Cohort:
    """Give each person and run their values. What cannot be read is refused, unless it is ``dropped`` anyway.

    Those who have been left out are described by the runs that they had when they were ``selected``.
    """
    earlier = {person.id: person.runs for person in selected.people}
    unused = {column_key(role_named(name) or name) for name in dropped}
    flaws = []
    for name, reading in readings.items():
        if name == "family":
            flaws += reading.flaws(cohort.runs)
        elif column_key(name) not in unused:
            flaws += reading.flaws(cohort.runs, f", or give --drop-covariates {name}")
            flaws += [] if name in ROLES else _unfit(name, reading, cohort)
    refuse(flaws)

    def values(who: str, run: Run | None) -> Covariates:
        return {name: value for name, each in readings.items() if (value := each.value(who, run)) is not None}

    def described(person: Person) -> Person:
        by_run = {run.stem: values(person.id, run) for run in person.runs}
        runs: Sequence[Run | None] = earlier.get(person.id) or [None]
        covariates = summed_up(by_run.values() or [values(person.id, run) for run in runs])
        for each in by_run.values():
            each.pop("family", None)
        family = str(covariates.pop("family", ""))
        return replace(person, covariates=covariates, run_covariates=by_run, family=family)

    cohort = replace(cohort, people=list(map(described, cohort.people)))
    known = {name for person in cohort.included for name in (*person.covariates, "family" if person.family else "")}
    sources = {name: readings[name].source if name in known else None for name in (*ROLES, *readings)}
    return replace(cohort, sources=sources)


def _unfit(name: str, reading: Reading, cohort: Cohort) -> list[str]:
    values = [value for each in cohort.included if (value := reading.value(each.id, each.runs[0])) is not None]
    if not reading.is_numeric and len(set(values)) > max(10, len(values) / 2):
        return [
            f"{reading.variable.files}: the covariate {name} is neither numbers nor a few categories: "
            f"it has {len(set(values))} different values ({listing(dict.fromkeys(values), 3)})"
        ]
    return []


def covariate_decisions(cohort: Cohort, readings: dict[str, Reading], headings: Sequence[str]) -> list[str]:
    """Say where each covariate came from, for how many people it is unknown, and which were not found."""
    sentences = []
    for name, source in cohort.sources.items():
        if not source:
            continue
        reading = readings[name]
        origin = f"the column {source}" if reading.variable.columns else source
        if name == "family":
            families = {person.family or person.id for person in cohort.included}
            sentences.append(f"Families come from {origin}: {len(cohort.included)} people in {len(families)}.")
            continue
        lacking = sum(name not in person.covariates for person in cohort.included)
        subject = name.capitalize() if name in ROLES and name != "acq_time" else f"The covariate {name}"
        unknown = f", and is unknown for {lacking} of {len(cohort.included)} people" if lacking else ""
        sentences.append(f"{subject} comes from {origin}{_how_read(name, reading)}{unknown}.")
        if codes := sorted({c.text for c, value in reading.values.items() if value is None and not is_missing(c.text)}):
            sentences.append(f"In {origin}, a missing value is taken to be written as {' or '.join(codes)}.")
    if cohort.predicted_covariate:
        sentences.append(f"The {cohort.predicted_covariate} is what is predicted, so it is not a covariate.")
    if absent := [name for name, source in cohort.sources.items() if not source and name != cohort.predicted_covariate]:
        sentences.append(f"The tables do not give {listing(absent)}.")
        if near := [heading for heading in headings if set(words_of(heading)) & set(absent) - {"family"}]:
            sentences.append(f"If {' or '.join(near[:4])} should be adjusted for, name it with --covariates.")
    return sentences


def _how_read(name: str, reading: Reading) -> str:
    if name == "age":
        column = next(iter(reading.variable.columns.values()))
        per_year = age_units_in_a_year(column.heading, str(column.description.get("Units", "")))
        return "" if per_year == 1 else f", divided by {per_year:.4g} to give years"
    if name == "sex":
        codes = {cell.text: value for cell, value in reading.values.items() if cell.text.isdigit() and value}
        meanings = [f"{code} as {sex}" for code, sex in sorted(codes.items()) if code != sex]
        return f", with {' and '.join(meanings)}" if meanings else ", with its codes as categories" if codes else ""
    return "" if name in ROLES else ", as numbers" if reading.is_numeric else ", as categories"
