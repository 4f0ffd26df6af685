"""Matching the rows of a table to participants, and to their visits and runs."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bids_app.errors import refuse
from sttk_nipype.scans.filenames import entities, run_id

from .cohort import Cohort
from .dataset import Run
from .headings import ID_HEADINGS, KEY_HEADINGS, POSSIBLE_ID_HEADINGS
from .tables import Column, Identifiers, Table
from .values import is_missing, number

ENTITY_WORDS = {"ses": "session", "run": "run", "task": "task", "acq": "acquisition"}
_FOOTER = re.compile(r"(totals?|sum|mean|average|median|sd|n)\W*|\W+|(\S+ ){3}.*", re.IGNORECASE)
_FILE_NAME = re.compile(r"(?:.*[/\\])?(sub-[^\W_]+(?:_[a-z]+-[^\W_]+)*)(?:_([^\W_]+))?(?:\.[\w.]+)?")


@dataclass(frozen=True, eq=False)
class Row:
    table: Table
    index: int
    keys: dict[str, str]
    """The entities of the runs that it is about, as `entity_key` spells them. Without any, it is about the person."""

    @property
    def place(self) -> str:
        return f"{self.table}, line {self.table.lines[self.index]}"

    def is_about(self, named: dict[str, str]) -> bool:
        """Tell by a run's `keys_of`. A run without a number is the first, and one without a session is of any."""
        return all(named.get(entity, "1" if entity == "run" else value) == value for entity, value in self.keys.items())


@dataclass(frozen=True)
class Matched:
    table: Table
    rows: dict[str, list[Row]]
    """By participant, with or without an image."""
    decisions: list[str]


def id_key(text: str) -> str:
    """Spell an ID without what tables drop or add: its prefix, case, punctuation and leading zeros."""
    letters = re.sub(r"[\W_]", "", text.casefold())
    return re.sub(r"^(subject|subj|sub)*(adni)?0*(?=.)", "", letters)


def entity_key(entity: str, text: str) -> str:
    """Spell a session or a run likewise. ADNI's visits bl and m06 are the sessions M000 and M006."""
    letters = re.sub(r"[\W_]", "", text.casefold())
    letters = re.sub(rf"^({ENTITY_WORDS.get(entity, entity)}|{entity}|visit|v(?=\d))+(?=.)", "", letters)
    letters = re.sub(r"(?<!\d)0+(?=\d)", "", letters)
    return "m0" if entity == "ses" and letters in ("bl", "baseline") else letters


def keys_of(run: Run) -> dict[str, str]:
    return _keys_in(run.bold.name)


@cache
def _keys_in(name: str) -> dict[str, str]:
    named = entities(Path(run_id(Path(name))))
    return {entity: entity_key(entity, value) for entity, value in named.items() if entity != "sub"}


class Matcher:
    """The participants, sessions and runs that a table can name."""

    def __init__(self, cohort: Cohort, roots: Sequence[Path]) -> None:
        self._people: dict[str, list[str]] = defaultdict(list)
        for person in cohort.people:
            self._people[id_key(person.id)].append(person.id)
        self._values: dict[str, set[str]] = defaultdict(set)
        for run in cohort.runs:
            for entity, value in keys_of(run).items():
                self._values[entity].add(value)
        # The sessions that --session-label leaves out are the dataset's too.
        for root in roots:
            self._values["ses"] |= {entity_key("ses", folder.name) for folder in root.glob("sub-*/ses-*")}

    def identifiers(self, *, short_numbers: bool = False) -> Identifiers:
        """Under an unusual heading, a short number is no proof of an ID unless ``short_numbers`` says so."""

        def is_id(text: str) -> bool:
            if text.isdigit():
                return short_numbers or (len(text) > 4 and bool(self.people(text)))
            return number(text) is None and bool(_FILE_NAME.fullmatch(text) or self.people(text))

        return Identifiers((*ID_HEADINGS, *POSSIBLE_ID_HEADINGS), is_id)

    def people(self, written: str) -> list[str]:
        """Return everyone whom an ID, or the name of a file, could mean."""
        written = _split(written)[0]
        people = self._people.get(id_key(written), [])
        return [written] if written in people else people

    def match(self, table: Table, *, all_keys: bool = False) -> Matched:
        """Find whom each row is about. With ``all_keys``, a heading alone makes a column one of sessions or runs."""
        ids, rivals = self._id_columns(table)
        owners = dict(self._owners(table, ids, rivals))
        decisions = [f"Participants are matched by the column {ids.heading or 'without a heading'}."]
        keys = {}
        for entity, headings in KEY_HEADINGS.items():
            named = [column for key in headings for column in table.columns if column.key == key]
            usable = [column for column in named if all_keys or self._is_key(entity, column, owners)]
            word = ENTITY_WORDS[entity]
            if usable:
                keys[entity] = max(usable, key=lambda column: self._matches(entity, column))
                decisions.append(f"The column {keys[entity].heading} says which {word} a row is about.")
            elif named:
                decisions.append(f"The column {named[0].heading} is not taken for the {word}: its values do not match.")
        rows = defaultdict(list)
        for index, owner in owners.items():
            rows[owner].append(Row(table, index, _split(ids.cells[index])[1] | _keys_at(keys, index)))
        return Matched(table, dict(rows), decisions)

    def _id_columns(self, table: Table) -> tuple[Column, list[Column]]:
        """Return the column of IDs, and the others that must not contradict it."""

        def hits(column: Column) -> int:
            return len({person for text in set(column.cells) for person in self.people(text)})

        sure = [column for key in ID_HEADINGS for column in table.columns if column.key == key]
        possible = [column for key in POSSIBLE_ID_HEADINGS for column in table.columns if column.key == key]
        is_id = self.identifiers(short_numbers=len(table.columns) == 1).is_id
        candidates = (
            [column for column in sure if hits(column)]
            or [column for column in possible if hits(column)]
            or [column for column in table.columns if hits(column) and any(map(is_id, column.cells))]
            or [*sure, *possible, *table.columns][:1]
        )
        ids = max(candidates, key=hits)
        rivals = [*sure, *(column for column in possible if any(map(is_id, column.cells)))]
        return ids, [column for column in rivals if column is not ids]

    def _owners(self, table: Table, ids: Column, rivals: list[Column]) -> Iterable[tuple[int, str]]:
        problems = []
        for index, written in enumerate(ids.cells):
            place = Row(table, index, {}).place
            people = self.people(written)
            others = {person for column in rivals for person in self.people(column.cells[index])} - set(people)
            if len(people) > 1:
                problems.append(f"{place}: {written} could be {' or '.join(people)}; write the ID in full")
            elif people and others:
                problems.append(f"{place}: its ID columns name {people[0]} and {min(others)}; keep one column")
            elif _is_other_image(written):
                continue
            elif people:
                yield index, people[0]
            elif not (is_missing(written) or written == ids.heading or _FOOTER.fullmatch(written)):
                yield index, f"sub-{_split(written)[0].removeprefix('sub-')}"
        refuse(problems)

    def _is_key(self, entity: str, column: Column, owners: dict[int, str]) -> bool:
        written = {(owner, column.cells[row]) for row, owner in owners.items() if not is_missing(column.cells[row])}
        texts = {text for _, text in written}
        there = self._values[entity]
        if there and (column.key.startswith("viscode") or any(text.startswith(f"{entity}-") for text in texts)):
            return True
        values = {entity_key(entity, text) for text in texts}
        tells_rows_apart = max(Counter(owner for owner, _ in written).values(), default=0) > 1
        if tells_rows_apart or column.key.startswith(("session", "run")) or not all(map(str.isdigit, texts)):
            return bool(values & there)
        # One bare number for each person may well be something else, such as socioeconomic status.
        return bool(values) and values <= there and column.heading != "SES"

    def _matches(self, entity: str, column: Column) -> int:
        return sum(entity_key(entity, text) in self._values[entity] for text in column.cells)


def match_sessions(table: Table, participant: str) -> Matched:
    """Match one person's sessions table."""
    sessions = next(column for key in KEY_HEADINGS["ses"] for column in table.columns if column.key == key)
    rows = [Row(table, index, _keys_at({"ses": sessions}, index)) for index in range(len(table.lines))]
    decision = f"In the sessions tables, the column {sessions.heading} says which session a row is about."
    return Matched(table, {participant: [row for row in rows if row.keys]}, [decision])


def _keys_at(columns: dict[str, Column], index: int) -> dict[str, str]:
    written = {entity: column.cells[index] for entity, column in columns.items()}
    return {entity: entity_key(entity, text) for entity, text in written.items() if not is_missing(text)}


def _split(written: str) -> tuple[str, dict[str, str]]:
    """Return the ID in a cell, and the other entities if it holds the name of a run."""
    name = _FILE_NAME.fullmatch(written)
    if not name or "_" not in name[1]:
        return written, {}
    return name[1].split("_")[0], _keys_in(name[1])


def _is_other_image(written: str) -> bool:
    """A scans table lists anatomical images too."""
    name = _FILE_NAME.fullmatch(written)
    return bool(name and name[2] not in (None, "bold") and ("_" in name[1] or "." in written))
