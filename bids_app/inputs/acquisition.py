"""How each run was acquired, as covariates. A disease cannot cause that, so it is adjusted for by default."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations
from pathlib import Path

from bids_app.errors import listing
from sttk_nipype.scans.filenames import entities, run_id

from .cohort import Cohort, Covariates, summed_up
from .headings import ACQUISITION_FIELDS, SCANNER_FIELDS, column_key, rank
from .phenotypes import Phenotypes
from .values import Value, number, spellings

SCANNER = "scanner"
DATE = "acq_time"
NOT_STATED = "not stated"
_MIN_CATEGORY_SIZE = 3
_SIDECARS = "the sidecars"
_FILE_NAMES = "the file names"

# Fields about the participant, which a disease can cause; about one file; and those that are measured anyway.
_IGNORED_FIELDS = re.compile(
    r"patient(?!position)|subject|participant|diagnos|^(group|age|sex|gender|weight|height|sar)$|comment|uid$"
    r"|sources$|^(series|acquisition)number$|(?<!echo)(?<!readout)(?<!inversion)(?<!dwell)(?<!delay)time$|date"
    r"|^(studyid|accessionnumber)$"
)
# These name what a participant did, and not the scanner.
_DESIGN_FIELDS = re.compile(r"task.*|cog.*|instructions|seriesdescription|protocolname|ses|run|acq|acqtime")
_SCANNER_HEADINGS = re.compile(r"scanner|manufacturer|mfg|vendor|serial|machine")

ByStem = dict[str, Value]


def add_acquisition_covariates(
    cohort: Cohort, tables: Phenotypes, used: Collection[str], named: Collection[str]
) -> Cohort:
    """Add the acquisition variables that vary or are ``named``. Those of ``used`` are covariates already."""
    used_keys = set(map(column_key, used))
    named_keys = set(map(column_key, named))
    acquisition: dict[str, Covariates] = defaultdict(dict)
    sources: dict[str, str | None] = {}
    is_scanner_known = False
    for name, source, texts in _collect_variables(cohort, tables):
        is_scanner_known |= bool(texts) and _is_scanner_name(name)
        values = _convert_values(name, texts, cohort)
        is_incomplete = source not in (_SIDECARS, _FILE_NAMES) and len(values) < len(cohort.runs)
        is_relevant = len(set(values.values())) > 1 or is_incomplete or column_key(name) in named_keys
        if values and is_relevant and column_key(name) not in used_keys:
            sources[name] = source
            for stem, value in values.items():
                acquisition[stem][name] = value
    if sources:
        cohort = cohort.noting(f"The acquisition is described by {listing(sources, 40)}.")
    if not is_scanner_known:
        sources[SCANNER] = None
        cohort = cohort.noting(
            "The scanner is unknown: no sidecar or table names it. For derivatives, give the raw dataset's "
            "participants.tsv as --labels, or add DatasetLinks to dataset_description.json."
        )
    return replace(cohort, acquisition=dict(acquisition), sources=cohort.sources | sources)


def add_implied_drops(cohort: Cohort, dropped: Collection[str], is_about_scans: bool) -> Cohort:
    """Find the acquisition variables that are not adjusted for, although ``dropped`` does not name them.

    ``is_about_scans`` says that the outcome is a site or a property of the scans.
    """
    names = dict.fromkeys(chain(*cohort.acquisition.values()))
    variables = {name: [cohort.acquisition.get(run.stem, {}).get(name) for run in cohort.runs] for name in names}
    partitions = {name: _get_partition(values) for name, values in variables.items()}
    named = [name for name in names if column_key(name) in map(column_key, dropped)]
    # Otherwise a scanner that is dropped would still be adjusted for through its coil.
    aliases = [name for name in names if name not in named and partitions[name] in map(partitions.get, named)]
    design = [name for name, values in variables.items() if _is_design(name, values, cohort, is_about_scans)]
    design += [DATE] if _is_order_fixed(cohort) else []
    if aliases:
        cohort = cohort.noting(f"Dropped too, for splitting the runs as a dropped field does: {listing(aliases, 40)}.")
    if design:
        cohort = cohort.noting(f"The classes are defined by {listing(design, 40)}, which cannot be adjusted for.")
    return replace(cohort, dropped_aliases=tuple(aliases), design_variables=tuple(design))


def combine_runs(by_run: Sequence[Covariates]) -> Covariates:
    """Return the mean of a participant's numbers. Runs of several categories make a category of their own."""
    combined = summed_up(by_run)
    for name, value in combined.items():
        if isinstance(value, str):
            combined[name] = " + ".join(sorted({str(each[name]) for each in by_run if name in each}))
    return combined


def _collect_variables(cohort: Cohort, tables: Phenotypes) -> Iterator[tuple[str, str, dict[str, str]]]:
    """Yield each variable's name, its source, and its text by the run's stem. The scanner's fields come first."""
    fields = {run.stem: tables.run_fields[run.stem] for run in cohort.runs}
    with_scanner = [stem for stem, each in fields.items() if not each.keys().isdisjoint(SCANNER_FIELDS)]
    field_names = dict.fromkeys(chain(ACQUISITION_FIELDS, *map(sorted, fields.values())))
    for name in field_names:
        texts = {stem: each[name] for stem, each in fields.items() if name in each}
        if texts and not _IGNORED_FIELDS.search(column_key(name)):
            # A field that one vendor omits tells the vendor. It is unknown only where the scanner's sidecar is absent.
            stems = with_scanner if texts.keys() <= set(with_scanner) else fields
            yield name, _SIDECARS, dict.fromkeys(stems, NOT_STATED) | texts
    yield "has_sidecar", _SIDECARS, dict.fromkeys(fields, "no") | dict.fromkeys(with_scanner, "yes")
    named = {run.stem: entities(Path(run_id(run.bold))) for run in cohort.runs}
    entity_names = dict.fromkeys(name for each in named.values() for name in each if name != "sub")
    for name in entity_names:
        yield name, _FILE_NAMES, {stem: each.get(name, NOT_STATED) for stem, each in named.items()}
    stated = {*chain(*fields.values()), *entity_names}
    for column, texts in tables.align_columns(cohort.runs, lambda each: rank("acquisition", each.heading) is not None):
        spelling = spellings(texts.values())
        name = f"{column.heading} (column)" if column.heading in stated else column.heading
        yield name, column.heading, {stem: spelling[text.casefold()] for stem, text in texts.items()}


def _convert_values(name: str, texts: dict[str, str], cohort: Cohort) -> ByStem:
    """Return categories. If most values are rare, a known parameter is a number, and other values are pooled."""
    participant_counts = Counter(text for _, text in {(run.participant, texts.get(run.stem)) for run in cohort.runs})
    rare = {stem: text for stem, text in texts.items() if participant_counts[text] < _MIN_CATEGORY_SIZE}
    if 2 * len(rare) <= len(texts):
        return dict(texts)
    numbers = {stem: value for stem, text in texts.items() if (value := number(text)) is not None}
    if numbers and rank("acquisition", name) is not None and not _is_scanner_name(name):
        return dict(numbers)
    return {**texts, **dict.fromkeys(rare, "other")}


def _is_scanner_name(name: str) -> bool:
    return name in SCANNER_FIELDS or bool(_SCANNER_HEADINGS.search(column_key(name)))


def _get_partition(values: Iterable[Hashable]) -> tuple[int, ...]:
    codes: dict[Hashable, int] = {}
    return tuple(codes.setdefault(value, len(codes)) for value in values)


def _is_design(name: str, values: Sequence[Hashable], cohort: Cohort, is_about_scans: bool) -> bool:
    """Tell whether a variable determines a class that is defined by it, as the task does where tasks are compared."""
    is_paired = any(person.run_labels for person in cohort.included)
    if not (is_about_scans or (is_paired and _DESIGN_FIELDS.fullmatch(column_key(name)))):
        return False
    outcomes = [
        (person.run_labels.get(run.stem, person.label), person.target)
        for person in cohort.people
        for run in person.runs
    ]
    return len(set(zip(values, outcomes, strict=True))) == len(set(values))


def _is_order_fixed(cohort: Cohort) -> bool:
    """Tell whether the conditions of a paired design were scanned on different dates, always in one order."""
    orders = set()
    for person in cohort.included:
        dated = [(person.run_covariates.get(stem, {}).get(DATE), label) for stem, label in person.run_labels.items()]
        dated = sorted((day, label) for day, label in dated if day is not None)
        if dated and dated[0][0] != dated[-1][0]:
            orders |= set(combinations(dict.fromkeys(label for _, label in dated), 2))
    return bool(orders) and not any((second, first) in orders for first, second in orders)
