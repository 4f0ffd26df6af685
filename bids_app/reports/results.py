"""What an analysis or a prediction has stored. One of release 0.1.0 lacks the covariates and the adjusted figures."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from bids_app.inputs.text import read_json
from bids_app.outputs.sharing import without_paths
from sttk_nipype.evaluation.protocols import HELD_OUT, NESTED, PAPER
from sttk_nipype.formats.tables import read_table
from sttk_nipype.methods import METHODS, SELECTED

_RELATIONS = ["missing", "standardised_difference", "target_correlation", "score_correlation"]


@dataclass(frozen=True)
class Stored(ABC):
    folder: Path

    def table(self, name: str, as_text: bool = False) -> pd.DataFrame:
        """A table that is not there is empty."""
        path = self.folder / f"{name}.tsv"
        return read_table(path, as_text=as_text) if path.exists() else pd.DataFrame()

    @cached_property
    def facts(self) -> dict[str, Any]:
        return without_paths(read_json(self.folder / "provenance.json"))

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return self.table("metrics")

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self.table("predictions")

    @cached_property
    def cohort(self) -> pd.DataFrame:
        return self.table("cohort")

    @cached_property
    def included(self) -> pd.DataFrame:
        return self.cohort[self.cohort["status"] == "included"]

    @cached_property
    def covariates(self) -> pd.DataFrame:
        table = self.table("covariates", as_text=True)
        return table.astype(dict.fromkeys(table.columns.intersection(_RELATIONS), float))

    @cached_property
    def class_pairs(self) -> pd.DataFrame:
        return self.table("classes")

    @property
    def numeric(self) -> bool:
        return not self.classes

    @property
    def target(self) -> str:
        return self.facts.get("Target") or "the target"

    @property
    def figure(self) -> str:
        """The column of the plain figure."""
        return "r" if self.numeric else "auc"

    @property
    def decisive(self) -> str:
        """The column that the verdict rests on."""
        return self.figure if self.covariates.empty else f"{self.figure}_adjusted"

    @property
    @abstractmethod
    def classes(self) -> list[str]:
        """The positive one is first. A number has none."""

    @property
    @abstractmethod
    def paired(self) -> bool:
        """Whether the scans of one person are compared with each other."""


class Results(Stored):
    """Of an analysis."""

    @cached_property
    def observations(self) -> pd.DataFrame:
        """Each participant's class or number. In a paired design they have a row for each condition."""
        if not self.paired:
            return self.included.reset_index(drop=True)
        rows = self.predictions[["participant_id", "label"]].drop_duplicates()
        return rows.sort_values(["participant_id", "label"]).merge(self.included.drop(columns="label"))

    @cached_property
    def counts(self) -> dict[str, int]:
        return {name: int((self.observations["label"] == name).sum()) for name in self.classes}

    @cached_property
    def classes(self) -> list[str]:
        names = () if self.facts.get("Target") else set(self.observations["label"])
        return sorted(names, key=lambda name: (name != self.facts["PositiveClass"], name))

    @property
    def paired(self) -> bool:
        return self.facts["Settings"].get("within_participant", False)

    @property
    def members(self) -> list[str]:
        """The methods that ``selected`` is made of."""
        return self.facts["Selectable"]

    @cached_property
    def performance(self) -> pd.DataFrame:
        """The rows that estimate performance. With one member and no prior, ``selected`` would only repeat it."""
        rows = self.metrics[(self.metrics["protocol"] != PAPER) & (self.metrics["n"] > 0)]
        return rows if self.members[1:] or self.facts.get("Prior") else rows[rows["method"] != SELECTED]

    @cached_property
    def protocol(self) -> str:
        """That of the headline."""
        return HELD_OUT if (self.metrics["protocol"] == HELD_OUT).any() else NESTED

    @cached_property
    def headline(self) -> pd.Series | None:
        """The row of the procedure that the saved model comes from. No method is picked after the test."""
        rows = (self.row(name, self.protocol) for name in (SELECTED, *self.members, *METHODS))
        return next((row for row in rows if row is not None), None)

    def row(self, method: str, protocol: str) -> pd.Series | None:
        rows = self.performance[(self.performance["method"] == method) & (self.performance["protocol"] == protocol)]
        return rows.iloc[0] if len(rows) else None

    def shown(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of the headline's protocol, for the methods that have a row of performance."""
        return table[table["method"].isin(self.performance["method"]) & (table["protocol"] == self.protocol)]


class Prediction(Stored):
    """Of a saved model's call on new scans."""

    @property
    def model(self) -> dict[str, Any]:
        return self.facts["Model"]

    @property
    def classes(self) -> list[str]:
        names = self.model["Classes"]
        return names[::-1] if len(names) == 2 else names

    @property
    def paired(self) -> bool:
        return "observation" in self.predictions

    @property
    def headline(self) -> pd.Series | None:
        """The external validation, if there were labels."""
        return self.metrics.iloc[0] if len(self.metrics) else None
