"""From the tables and the options to the cohort that is analysed: outcomes, covariates, exclusions and the test set."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from bids_app.errors import MissingInput, UsageError, listing
from bids_app.options.labels import LabelOptions
from sttk_nipype.errors import InputError

from . import outcomes
from .acquisition import add_acquisition_covariates, add_implied_drops
from .classes import positive_class
from .cohort import Cohort, Person
from .conditions import Condition
from .covariates import (
    Reading,
    covariate_decisions,
    find_covariates,
    own_covariates,
    predicted_covariate,
    with_covariates,
)
from .designs import only_pairs
from .exclusions import without_listed
from .outcomes import Outcome
from .phenotypes import Phenotypes, Variable
from .screening import add_screened_columns
from .subsets import choose_rows, meeting_all, with_test_set
from .values import Values

log = logging.getLogger(__name__)


def with_labels(cohort: Cohort, options: LabelOptions, roots: Sequence[Path], dropped: Collection[str] = ()) -> Cohort:
    """Add what the tables say of each person, and leave out those who have no outcome or whom an option excludes.

    A covariate that is ``dropped`` from the analysis need not be readable.
    """
    _check_request(options)
    conditions = [Condition.parse("--where", text) for text in options.where]
    test_set = Condition.parse("--test-set", options.test_set) if options.test_set is not None else None
    tables = Phenotypes(options.labels, roots, cohort)
    choose_rows(tables, conditions)
    found = find_covariates(tables, options, roots, cohort)
    outcome = _outcome(tables, options, roots, found)
    readings = found | own_covariates(tables, options.covariates, found, outcome.variable)

    listed = {who for each in tables.main for who in each.rows}
    absent = [Person(who, "", (), ("no image",)) for who in listed - {person.id for person in cohort.people}]
    cohort = replace(cohort, people=sorted([*cohort.people, *absent], key=lambda person: person.id))
    cohort = _not_emptied(without_listed(cohort, options.exclude, tables.matcher), options)
    cohort = outcomes.without_unknown(cohort, outcome, lambda who: who in listed or who in outcome.variable.entries)
    cohort = meeting_all(cohort, conditions, tables, found)
    cohort = outcomes.with_outcome(cohort, outcome, by_run=options.within_participant)
    if outcome.classes:
        cohort = only_pairs(outcomes.only_asked_classes(cohort, outcome))
        outcomes.check_classes(cohort, outcome.variable, options)
        cohort = replace(cohort, positive_class=positive_class(cohort.classes, options.positive_class))
    else:
        outcomes.check_target(cohort, outcome.variable)
    cohort = _described(cohort, tables, readings, outcome.variable, dropped)
    if unknown := [name for name in options.covariates if name in readings and not cohort.sources.get(name)]:
        raise InputError(f"--covariates {listing(unknown)}: nobody who is included has a value in that column")
    if test_set:
        cohort = with_test_set(cohort, test_set, tables, found)
    return _with_first_decisions(cohort, tables, outcome)


def with_known_outcomes(
    cohort: Cohort,
    options: LabelOptions,
    roots: Sequence[Path],
    *,
    classes: Sequence[str] = (),
    column: str | None = None,
    covariates: Sequence[str] = (),
    required: Collection[str] = (),
    dropped: Collection[str] = (),
) -> Cohort:
    """Add what the tables say of people whom a model is applied to. Only ``--where`` and ``--exclude`` leave any out.

    The model has ``classes``, or none if it predicts a number. It was trained on the heading ``column``, with the
    lab's own ``covariates``, and regresses out those that are ``required``. Tables that no option asks for are passed
    over, with a warning, if they do not fit.
    """
    _check_request(options)
    if options.test_set is not None:
        raise UsageError("--test-set is for the level group; predict tests everyone, or those who meet --where")
    if classes and options.target_column:
        raise UsageError(f"--target-column: the model tells {listing(classes)} apart, and predicts no number")
    if not classes and (options.classes or options.label_column):
        raise UsageError("the model predicts a number; name its column with --target-column, and give no classes")
    conditions = [Condition.parse("--where", text) for text in options.where]
    scored = bool(options.labels or options.label_column or options.target_column or options.classes)
    needed = scored or bool(conditions or options.covariates or options.site_column or options.family_column)
    tables = Phenotypes(options.labels, roots, cohort, strict=needed)
    choose_rows(tables, conditions)
    found = find_covariates(tables, options, roots, cohort)
    cohort = _not_emptied(without_listed(cohort, options.exclude, tables.matcher), options)
    cohort = meeting_all(cohort, conditions, tables, found)

    outcome = None
    try:
        if candidate := _outcome_for_model(tables, options, found, classes, column):
            cohort = _with_model_outcome(cohort, candidate, options, classes)
            outcome = candidate
        elif options.labels or options.classes:
            # --labels may be given for the sake of its covariates alone.
            gives_more = any(table.path in options.labels for each in found.values() for table in each.variable.columns)
            scored = bool(options.classes) or not (gives_more or conditions or covariates)
            raise (
                outcomes.no_label_column(tables) if classes else tables.no_such_column(column or "", "--target-column")
            )
    except InputError as error:
        if scored:
            raise
        log.warning("The predictions are not scored: %s", error)
    variable = outcome.variable if outcome else None
    names = [*options.covariates, *(name for name in covariates if tables.named(name))]
    readings = found | own_covariates(tables, names, found, variable)
    # Unscored predictions do not stop for a covariate. A model that needs one asks for it by name.
    cohort = _described(cohort, tables, readings, variable, dropped if outcome else list(readings), required)
    return _with_first_decisions(cohort, tables, outcome)


def _check_request(options: LabelOptions) -> None:
    for_classes = {
        "--label-column": options.label_column,
        "--classes": options.classes,
        "--positive-class": options.positive_class,
        "--within-participant": options.within_participant,
    }
    if options.target_column and (given := [flag for flag, value in for_classes.items() if value]):
        raise UsageError(f"--target-column predicts a number, and {given[0]} is for classes; give one of the two")


def _not_emptied(cohort: Cohort, options: LabelOptions) -> Cohort:
    if options.exclude and not cohort.runs:
        raise InputError(f"{options.exclude}: --exclude lists every run, so nothing is left")
    return cohort


def _outcome(tables: Phenotypes, options: LabelOptions, roots: Sequence[Path], found: dict[str, Reading]) -> Outcome:
    name = options.target_column or options.label_column
    variable = outcomes.find_column(tables, name, found) if name else tables.usual_label()
    if not options.labels and not any(each.table.path.name.endswith("_sessions.tsv") for each in tables.main):
        for root in roots:
            if not (root / "participants.tsv").exists() and (not variable or tables.main):
                raise MissingInput(f"{root}: it has no participants.tsv; give the classes with --labels")
    if not variable:
        option = "--target-column" if options.target_column else "--label-column"
        raise tables.no_such_column(name, option) if name else outcomes.no_label_column(tables)
    if options.target_column:
        return outcomes.read_target(outcomes.one_sheet(variable), options.target_column, found)
    return outcomes.read_classes(outcomes.one_sheet(variable), options.classes)


def _outcome_for_model(
    tables: Phenotypes,
    options: LabelOptions,
    found: dict[str, Reading],
    classes: Sequence[str],
    column: str | None,
) -> Outcome | None:
    asked = options.target_column or options.label_column
    name = asked or column
    variable = outcomes.find_column(tables, name, found) if name else None
    if not variable and classes and not asked:
        variable = tables.usual_label()
    if variable and classes:
        return outcomes.read_classes(outcomes.one_sheet(variable), options.classes)
    if variable:
        return outcomes.read_target(outcomes.one_sheet(variable), name or "", found)
    if asked:
        raise tables.no_such_column(asked, "--label-column" if classes else "--target-column")
    return None


def _with_model_outcome(cohort: Cohort, outcome: Outcome, options: LabelOptions, classes: Sequence[str]) -> Cohort:
    """Give people the model's own classes, or their number. Those with another class, or none, stay unlabelled."""
    known = outcomes.without_unknown(cohort, outcome, outcome.variable.entries.__contains__)
    if classes:
        there = {value for run in known.runs for value in outcome.said(run.participant, run)}
        outcome = _in_models_spelling(outcome, classes, outcome.classes.intersection(there), options)
    cohort = outcomes.with_outcome(cohort, outcome, by_run=options.within_participant)

    def scored(person: Person) -> Person:
        run_labels = {stem: label for stem, label in person.run_labels.items() if label in classes}
        label = person.label if run_labels or person.label in classes else ""
        return replace(person, label=label, run_labels=run_labels)

    cohort = replace(cohort, people=list(map(scored, cohort.people)))
    if unscored := sum(not person.label and person.target is None for person in cohort.included):
        lacking = f"none of the classes {listing(classes)}" if classes else f"no {cohort.target_name}"
        cohort = cohort.noting(f"{unscored} of {len(cohort.included)} people have {lacking}, and are not scored.")
    return cohort


def _in_models_spelling(
    outcome: Outcome, classes: Sequence[str], there: Collection[str], options: LabelOptions
) -> Outcome:
    spelling = {name.casefold(): name for name in classes}
    strange = sorted(name for name in there if name.casefold() not in spelling)
    unmatched = [name for key, name in spelling.items() if key not in {each.casefold() for each in there}]
    if strange and (unmatched or options.classes):
        raise UsageError(
            f"{outcome.variable.files}: the model's classes are {listing(classes)}, but the column "
            f"{outcome.variable.heading} gives {listing(strange, 6)}. Say which label is which class, as in "
            f'--classes "{(unmatched or classes)[0]}={strange[0]}", and list every class to be scored'
        )
    values: Values = {
        cell: spelling.get(str(value).casefold(), value) if value in outcome.classes else f"{value}, not in --classes"
        for cell, value in outcome.reading.values.items()
        if value is not None
    }
    return Outcome(replace(outcome.reading, values=values), frozenset(classes))


def _described(
    cohort: Cohort,
    tables: Phenotypes,
    readings: dict[str, Reading],
    outcome: Variable | None,
    dropped: Collection[str],
    required: Collection[str] = (),
) -> Cohort:
    predicted = predicted_covariate(readings, outcome)
    readings = {name: reading for name, reading in readings.items() if name != predicted}
    cohort = with_covariates(replace(cohort, predicted_covariate=predicted), readings, dropped, tables.selected)
    used = {reading.source for reading in readings.values()} | {outcome.heading if outcome else ""}
    spare = [heading for heading in tables.headings() if heading not in used]
    cohort = cohort.noting(*covariate_decisions(cohort, readings, spare))
    cohort = add_acquisition_covariates(cohort, tables, [*readings, *used], [*dropped, *required])
    cohort = add_implied_drops(cohort, dropped, bool(outcome and tables.is_about_scans(outcome)))
    variables = [*(reading.variable for reading in readings.values()), *([outcome] if outcome else [])]
    return add_screened_columns(cohort, tables, [each.heading for v in variables for each in v.columns.values()])


def _with_first_decisions(cohort: Cohort, tables: Phenotypes, outcome: Outcome | None) -> Cohort:
    first = tables.decisions
    if outcome:
        what = "The classes come" if outcome.classes else "The number to predict comes"
        files = listing(dict.fromkeys(table.path.name for table in outcome.variable.columns), 2)
        first.append(f"{what} from the column {outcome.variable.heading} ({files}).")
    return replace(cohort, decisions=(*first, *cohort.decisions))
