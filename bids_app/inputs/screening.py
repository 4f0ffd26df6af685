"""The tables' other columns. They may be symptoms, so they are only screened as possible confounds."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from sttk_nipype.settings import COVARIATES, covariate_name

from .cohort import Cohort, Covariates
from .headings import ID_HEADINGS, POSSIBLE_ID_HEADINGS, column_key
from .phenotypes import Phenotypes
from .values import Cell, read_categories, read_numbers

_MAX_CATEGORY_COUNT = 12


def add_screened_columns(cohort: Cohort, tables: Phenotypes, used_headings: Collection[str]) -> Cohort:
    """Add each column that holds numbers or a few categories, and is no ID, outcome or covariate."""
    skipped = {*ID_HEADINGS, *POSSIBLE_ID_HEADINGS, "", *map(column_key, (*used_headings, *cohort.sources))}
    by_stem: dict[str, Covariates] = defaultdict(dict)
    for column, texts in tables.align_columns(cohort.runs, lambda each: each.key not in skipped):
        cells = [Cell(column, text, "", ()) for text in sorted(set(texts.values()))]
        values = read_numbers(cells)
        levels = column.description.get("Levels")
        if 2 * len(values) <= len(cells) or (isinstance(levels, dict) and len(cells) <= len(levels)):
            values = read_categories(cells)
            if len(set(values.values())) > _MAX_CATEGORY_COUNT:
                continue
        by_text = {cell.text: value for cell, value in values.items() if value is not None}
        name = f"{column.heading} (column)" if covariate_name(column.heading) in COVARIATES else column.heading
        for stem, text in texts.items():
            if text in by_text:
                by_stem[stem].setdefault(name, by_text[text])
    return replace(cohort, screened=dict(by_stem))
