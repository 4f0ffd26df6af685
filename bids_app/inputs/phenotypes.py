"""All tables of a study as one: finding a column in them, and its cells for a person or a run."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product
from pathlib import Path

from bids_app.errors import UsageError, listing, suggestion
from sttk_nipype.errors import InputError
from sttk_nipype.scans.filenames import entities

from .cohort import Cohort
from .dataset import Run
from .headings import KEY_HEADINGS, column_key, rank
from .matching import ENTITY_WORDS, Matched, Matcher, Row, keys_of, match_sessions
from .raw_datasets import find_raw_roots, read_run_fields
from .tables import Column, Identifiers, Table, read_tables
from .values import Cell, is_missing


@dataclass(frozen=True, eq=False)
class Variable:
    """One column, in all the tables that have it."""

    columns: dict[Table, Column]
    entries: dict[str, list[tuple[Row, Cell]]]
    """By participant."""

    @property
    def heading(self) -> str:
        return " and ".join(dict.fromkeys(column.heading for column in self.columns.values()))

    @property
    def files(self) -> str:
        return listing(self.columns, 2)

    @cached_property
    def all_cells(self) -> list[Cell]:
        return [cell for entries in self.entries.values() for _, cell in entries]

    def cells(self, participant: str, run: Run | None = None, *, inherit: bool = True) -> list[Cell]:
        """Return what the rows of the run say, else those of its visit, else those of the person.

        Without ``inherit``, rows about the person say nothing once there are rows about visits or runs.
        """
        entries = self.entries.get(participant, [])
        if run is None:
            return [cell for _, cell in entries]
        if not inherit and any(row.keys for row, _ in entries):
            entries = [(row, cell) for row, cell in entries if row.keys]
        named = keys_of(run)
        entries = [(row, cell) for row, cell in entries if row.is_about(named)]
        if inherit:
            entries = [(row, cell) for row, cell in entries if not is_missing(cell.text)]
        closest = max((len(row.keys) for row, _ in entries), default=0)
        return [cell for row, cell in entries if len(row.keys) == closest]


class Phenotypes:
    """``--labels``, then the dataset's participants and sessions tables, then its scans and phenotype tables.

    A column comes from the first of these three that has it. The last are read only for a column asked for by name.
    """

    def __init__(self, labels: Sequence[Path], roots: Sequence[Path], cohort: Cohort, *, strict: bool = True) -> None:
        """Without ``strict``, the dataset's own tables are passed over if they cannot be read."""
        self.matcher = Matcher(cohort, roots)
        self._labels = labels
        self._roots = roots
        self.selected = cohort
        """The cohort before the tables left anyone out."""
        self._passed_over: list[str] = []
        self._set_aside: set[Row] = set()
        self.main = [each for path in labels for each in self._read(path)] if labels else self._read_own(strict=strict)
        """The tables of the labels."""
        self._used = list(self.main)
        self._raw_roots = {
            root: find_raw_roots(root, labels) for root in dict.fromkeys(run.root for run in cohort.runs)
        }

    @property
    def decisions(self) -> list[str]:
        return list(dict.fromkeys([*(line for each in self._used for line in each.decisions), *self._passed_over]))

    def usual(self, role: str) -> Variable | None:
        """Return the column with the most usual heading for a covariate. Each table may head it in its own way."""

        def best(table: Table) -> list[Column]:
            ranked = [(place, each) for each in table.columns if (place := rank(role, each.heading)) is not None]
            filled = [(place, each) for place, each in ranked if not all(map(is_missing, each.cells))]
            return _namesakes(table, min(filled, key=lambda pair: pair[0])[1].key) if filled else []

        def groups() -> Iterator[list[Matched]]:
            yield from (self._scans, self._names) if role == "acq_time" else ()
            yield from (self.main, self._own)

        return self._first(groups(), best)

    def usual_label(self) -> Variable | None:
        ranks = {column: rank("label", column.heading) for each in self.main for column in each.table.columns}
        best = min((place for place in ranks.values() if place is not None), default=-1)
        rivals = [column for column, place in ranks.items() if place == best]
        for who in {who for each in self.main for who in each.rows} if len({c.key for c in rivals}) > 1 else ():
            columns = [column for each in self.main if who in each.rows for column in each.table.columns]
            if len(headings := {column.key: column.heading for column in columns if column in rivals}) > 1:
                raise InputError(
                    f"{self.files}: several columns could hold the classes ({listing(headings.values())}); "
                    "name one with --label-column"
                )
        return self._first([self.main], lambda table: [column for column in table.columns if ranks[column] == best])

    def named(self, name: str, *, outcome: bool = False) -> Variable | None:
        """Return the column of this heading, or the entity of this name. With ``--labels``, an outcome is in those."""

        def groups() -> Iterator[list[Matched]]:
            if not any(column.heading == name for each in self.main for column in each.table.columns):
                yield self._names if name in self._entity_names else []
            yield self.main
            if not (outcome and self._labels):
                yield self._own
                yield self._further
                yield self._scans
            yield self._names

        return self._first(groups(), lambda table: _namesakes(table, column_key(name), name))

    def align_columns(
        self, runs: Sequence[Run], is_selected: Callable[[Column], bool]
    ) -> Iterator[tuple[Column, dict[str, str]]]:
        """Yield the selected columns of all tables, each with its text by the run's stem. Namesakes are joined."""
        aligned: dict[str, tuple[Column, dict[str, str]]] = {}
        by_participant = defaultdict(list)
        for run in runs:
            by_participant[run.participant].append((run.stem, keys_of(run)))
        for matched in (*self.main, *self._own, *self._further, *self._scans):
            indices = [
                (stem, row.index)
                for participant, rows in matched.rows.items()
                for stem, keys in by_participant.get(participant, ())
                for row in sorted(rows, key=lambda row: -len(row.keys))
                if row.is_about(keys) and row not in self._set_aside
            ]
            for column in filter(is_selected, matched.table.columns):
                texts = aligned.setdefault(column.key, (column, {}))[1]
                for stem, index in indices:
                    if stem not in texts and not is_missing(text := column.cells[index]):
                        texts[stem] = text
        return iter(aligned.values())

    @cached_property
    def run_fields(self) -> dict[str, dict[str, str]]:
        """The sidecar fields of each run as text, by its stem."""
        return read_run_fields(self.selected.runs, self._raw_roots)

    def is_about_scans(self, variable: Variable) -> bool:
        """Tell whether a column is an entity or a sidecar field, or has the heading of a site or an acquisition."""
        roles = [rank(role, variable.heading) for role in ("site", "acquisition")]
        return self._names[0].table in variable.columns or roles != [None, None]

    def no_such_column(self, name: str, option: str, also: Iterable[str] = ()) -> UsageError:
        known = list(dict.fromkeys([*self.headings(), *also]))
        return UsageError(
            f"{option}: no column of {self.files} is called {name!r}{suggestion(name, known)}. "
            f"The columns are {listing(known, 40)}"
        )

    def headings(self) -> list[str]:
        columns = (column for each in (*self.main, *self._own) for column in each.table.columns)
        return list(dict.fromkeys(column.heading for column in columns if column.heading))

    @property
    def files(self) -> str:
        return listing([each.table for each in self.main] or self._roots, 2)

    def prefer_rows(self, variable: Variable, wanted: Callable[[Cell], bool]) -> None:
        """Where a table has several rows about the same runs, keep the wanted ones, if there are any."""
        for entries in variable.entries.values():
            alike = defaultdict(list)
            for row, cell in entries:
                alike[row.table, frozenset(row.keys.items())].append((row, wanted(cell)))
            for rows in alike.values():
                if any(kept for _, kept in rows):
                    self._set_aside |= {row for row, kept in rows if not kept}

    def _first(self, groups: Iterable[list[Matched]], choose: Callable[[Table], list[Column]]) -> Variable | None:
        for group in groups:
            if found := [(each, columns) for each in group if (columns := choose(each.table))]:
                self._used += [each for each, _ in found]
                return self._variable(found)
        return None

    def _variable(self, found: list[tuple[Matched, list[Column]]]) -> Variable:
        entries = defaultdict(list)
        for matched, (column, *twins) in found:
            if any(twin.cells != column.cells for twin in twins):
                raise InputError(f"{matched.table}: two columns are called {column.heading}, and they differ")
            beside = {each.key for each in matched.table.columns}
            for who, rows in matched.rows.items():
                for row in rows:
                    if row not in self._set_aside:
                        entries[who].append((row, Cell(column, column.cells[row.index], row.place, beside)))
        return Variable({matched.table: columns[0] for matched, columns in found}, dict(entries))

    def _read(self, path: Path) -> list[Matched]:
        if path.name.endswith("_sessions.tsv") and path.name.startswith(f"{path.parent.name}_"):
            tables = read_tables(path, Identifiers(KEY_HEADINGS["ses"], lambda text: False))
            return [match_sessions(tables[0], path.parent.name)]
        return [self.matcher.match(table) for table in read_tables(path, self.matcher.identifiers())]

    def _read_found(self, patterns: Sequence[str], roots: Iterable[Path], *, strict: bool) -> list[Matched]:
        matched = []
        for path in (path for pattern, root in product(patterns, roots) for path in sorted(root.glob(pattern))):
            try:
                matched += self._read(path)
            except InputError as error:
                if strict:
                    raise
                self._passed_over.append(f"A table of the dataset is passed over: {error}.")
        return matched

    def _read_own(self, *, strict: bool) -> list[Matched]:
        return self._read_found(["participants.tsv", "sub-*/sub-*_sessions.tsv"], self._roots, strict=strict)

    @cached_property
    def _own(self) -> list[Matched]:
        return self._read_own(strict=False) if self._labels else []

    @cached_property
    def _further(self) -> list[Matched]:
        return self._read_found(["phenotype/[!.]*.tsv"], self._roots, strict=False)

    @cached_property
    def _scans(self) -> list[Matched]:
        """The scans tables, and the sessions tables of the raw datasets."""
        raw_roots = [root for root in dict.fromkeys(chain(*self._raw_roots.values())) if root not in self._roots]
        patterns = ["sub-*/sub-*_scans.tsv", "sub-*/ses-*/sub-*_scans.tsv"]
        scans = self._read_found(patterns, [*self._roots, *raw_roots], strict=False)
        return scans + self._read_found(["sub-*/sub-*_sessions.tsv"], raw_roots, strict=False)

    @cached_property
    def _entity_names(self) -> dict[str, str]:
        """Map the names that an entity of the runs goes by to the entity."""
        found = {entity: entity for run in self.selected.runs for entity in entities(run.bold)}
        return found | {word: entity for entity, word in ENTITY_WORDS.items() if entity in found}

    @cached_property
    def _names(self) -> list[Matched]:
        """Return the entities and the sidecar fields of the runs as one more table."""
        runs = self.selected.runs
        named = [entities(run.bold) for run in runs]
        columns = [Column(name, [each.get(key, "") for each in named]) for name, key in self._entity_names.items()]
        columns.append(Column("participant_id", [run.participant for run in runs]))
        columns.append(Column("tr", [run.metadata.get("RepetitionTime", "") for run in runs]))
        fields = [self.run_fields[run.stem] for run in runs]
        columns += [Column(name, [each.get(name, "") for each in fields]) for name in dict.fromkeys(chain(*fields))]
        table = Table(Path("the names and sidecars of the runs"), columns, range(1, len(runs) + 1))
        rows = defaultdict(list)
        for index, run in enumerate(runs):
            rows[run.participant].append(Row(table, index, keys_of(run)))
        return [Matched(table, dict(rows), [])]


def _namesakes(table: Table, key: str, heading: str = "") -> list[Column]:
    """Return the columns with exactly this heading, or else with this key."""
    exact = [column for column in table.columns if heading and column.heading == heading]
    return exact or [column for column in table.columns if key and column.key == key]
