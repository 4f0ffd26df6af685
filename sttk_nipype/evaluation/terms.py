"""The covariates as regression terms, and the forward selection of those that an outcome depends on."""

from dataclasses import dataclass
from itertools import combinations, compress

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtri

from ..numerics.winsorizing import MIN_DISTINCT_COUNT, find_extreme_values, winsorize
from ..settings import COVARIATES
from .covariates import is_number, is_varying

MAIN_EFFECT_P = 0.025
NONLINEAR_P = 0.25  # For all curves, and products of standard covariates, together.
RARE_TERMS_P = 0.02  # For all steps and other products together.
_MIN_ROWS_PER_SLOPE = 8
_MAX_INTERACTING_COLUMNS = 48  # Of the covariates that are not standard. Their products grow quadratically.

type _Term = tuple[tuple[str, ...], np.ndarray]


@dataclass(frozen=True, eq=False)
class Terms:
    """Main effects come first, then non-linear terms. A number has an SD of 1, and a category is 0 or 1."""

    columns: np.ndarray
    sources: list[tuple[str, ...]]
    """The covariates that each column is computed from."""
    blocks: dict[str, np.ndarray]
    """The columns of each covariate's main effect. Covariates that split the rows alike have one block."""
    p_limits: np.ndarray
    """The p-value under which each non-linear term is selected."""
    missing: np.ndarray
    """Blocks × rows."""
    extreme: np.ndarray
    """Blocks × rows: the values that were winsorised."""

    @classmethod
    def of(cls, covariates: pd.DataFrame, persons: np.ndarray | None = None) -> Terms:
        """With ``persons``, only what differs within a person counts."""
        mains = {name: encode_main_effect(covariates[name]) for name in _drop_aliases(covariates)}
        numbers = {name: block[:, 0] for name, block in mains.items() if is_number(covariates[name])}
        numbers = {name: values for name, values in numbers.items() if len(np.unique(values)) > 2}
        slopes = [
            (name, column - column.mean())
            for name, block in mains.items()
            for column in block.T
            if np.count_nonzero(column) >= _MIN_ROWS_PER_SLOPE
        ]
        standard = [slope for slope in slopes if slope[0] in COVARIATES]
        others = [slope for slope in slopes if slope[0] not in COVARIATES][:_MAX_INTERACTING_COLUMNS]
        common: list[_Term] = [((name,), curve) for name, values in numbers.items() for curve in _build_curves(values)]
        rare: list[_Term] = [((name,), step) for name in numbers for step in _build_steps(covariates[name])]
        for (first, left), (second, right) in combinations([*standard, *others], 2):
            if first != second:
                (common if second in COVARIATES else rare).append(((first, second), left * right))

        columns = [column for block in mains.values() for column in block.T]
        sources: list[tuple[str, ...]] = [(name,) for name, block in mains.items() for _ in block.T]
        blocks = {name: np.flatnonzero([source == (name,) for source in sources]) for name in mains}
        p_limits = []
        for family, p_limit in ((common, NONLINEAR_P), (rare, RARE_TERMS_P)):
            values = np.reshape([column for _, column in family], (len(family), len(covariates)))
            deviations = values.std(axis=1)
            varies = deviations > 1e-9
            columns += list(values[varies] / deviations[varies, None])
            sources += compress((source for source, _ in family), varies)
            p_limits += [p_limit / max(10, len(family))] * int(varies.sum())
        matrix = centred(np.reshape(columns, (len(columns), len(covariates))).T, persons)
        missing = covariates[list(mains)].isna().to_numpy(bool).T
        extreme = np.zeros_like(missing)
        for row, name in zip(extreme, mains, strict=True):
            if name in numbers:
                row[:] = find_extreme_values(covariates[name].to_numpy())
        return cls(matrix, sources, blocks, np.array(p_limits), missing, extreme)

    @property
    def names(self) -> list[str]:
        return list(self.blocks)

    @property
    def mains(self) -> np.ndarray:
        return self.columns[:, : self.columns.shape[1] - len(self.p_limits)]

    @property
    def shares(self) -> np.ndarray:
        """For each column of ``mains``, the prior weight of its covariate. See :func:`_get_prior_weights`."""
        return np.repeat(_get_prior_weights(self.names), [len(block) for block in self.blocks.values()])

    def restrict(self, names: list[str]) -> Terms:
        """Return the terms that are computed from ``names`` alone."""
        kept = np.array([set(source) <= set(names) for source in self.sources], bool)
        indices = np.cumsum(kept) - 1
        return Terms(
            self.columns[:, kept],
            list(compress(self.sources, kept)),
            {name: indices[block] for name, block in self.blocks.items() if name in names},
            self.p_limits[kept[self.mains.shape[1] :]],
            self.missing[np.isin(self.names, names)],
            self.extreme[np.isin(self.names, names)],
        )

    def select(self, outcome: np.ndarray, rows: np.ndarray, given: np.ndarray | None = None) -> list[int]:
        """Return the columns that forward selection finds for ``outcome`` among ``rows``, beside those ``given``."""
        main_count = self.mains.shape[1]
        candidates = [*self.blocks.values(), *np.arange(main_count, self.columns.shape[1])[:, None]]
        p_limits = np.r_[MAIN_EFFECT_P * _get_prior_weights(self.names), self.p_limits]
        columns = self.columns[rows]
        mains, singles = np.hsplit(columns, [main_count])
        residual = outcome[rows]
        basis = added = orthonormal(np.column_stack([np.ones(len(rows)), *([] if given is None else [given[rows]])]))
        # The single terms are many, so only their residual sums of squares are updated.
        squares = np.einsum("ij,ij->j", singles, singles)
        selected: list[int] = []
        while candidates and len(selected) < 0.6 * len(rows):
            residual = residuals(residual, added)
            mains = residuals(mains, added)
            squares -= np.sum((added.T @ singles) ** 2, axis=0)
            freedom = len(rows) - basis.shape[1]
            if residual @ residual < 1e-9 * len(rows) * outcome[rows].var():
                break
            spans = [orthonormal(mains[:, block]) for block in self.blocks.values()]
            single_gains = (residual @ singles) ** 2 / squares.clip(1e-6)
            gains = np.r_[[np.sum((residual @ span) ** 2) for span in spans], single_gains]
            sizes = np.r_[[span.shape[1] for span in spans], np.ones(len(single_gains))].clip(1, max(1, freedom - 1))
            p_values = _compute_f_test_p_value(gains, residual @ residual, sizes, (freedom - sizes).clip(1))
            best = int(np.argmin(p_values / p_limits))
            if not p_values[best] < p_limits[best]:
                break
            selected += candidates[best].tolist()
            added = orthonormal(residuals(columns[:, candidates[best]], basis))
            basis = np.hstack([basis, added])
        return selected

    def complete_rows(self, outcome: np.ndarray) -> np.ndarray:
        """Return the rows that lack no covariate which may go with the outcome. Nothing can adjust the others.

        An extreme value counts as lacking: if it is a typo, its row would seem to be a rare match and weigh most.
        """
        complete = np.ones(len(outcome), bool)
        for block, missing, extreme in zip(self.blocks.values(), self.missing, self.extreme, strict=True):
            if missing.any() or extreme.any():
                p_value = compute_association_p_value(self.columns[np.ix_(~missing, block)], outcome[~missing])
                complete &= ~(missing | extreme) | (p_value >= 0.2)
        return np.flatnonzero(complete)


def centred(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    if groups is None:
        return values - values.mean(axis=0)
    codes = np.unique(groups, return_inverse=True)[1]
    sums = np.zeros((codes.max() + 1, *values.shape[1:]))
    np.add.at(sums, codes, values)
    return values - (sums.T / np.bincount(codes)).T[codes]


def orthonormal(columns: np.ndarray) -> np.ndarray:
    if columns.shape[1] == 1:  # Forward selection meets this case most, and an SVD takes ten times as long.
        length = np.linalg.norm(columns)
        return columns / length if length > 1e-6 else columns[:, :0]
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > 1e-6]


def residuals(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return values - basis @ (basis.T @ values)


def compute_normal_scores(values: np.ndarray) -> np.ndarray:
    """Return the normal quantiles of the ranks, which neither skew nor an extreme value changes."""
    return ndtri(pd.Series(values).rank().to_numpy() / (len(values) + 1))


def encode_main_effect(column: pd.Series) -> np.ndarray:
    """Return rows × columns for a covariate that varies. A missing value is set to the mean."""
    if not is_number(column):
        codes, levels = pd.factorize(column.to_numpy(), sort=True)
        return 1.0 * (codes[:, None] == np.arange(len(levels) == 2, len(levels)))
    values = winsorize(column.to_numpy(float))
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) < MIN_DISTINCT_COUNT:
        values = np.interp(values, distinct, np.arange(len(distinct)))
    return np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values, ddof=1)).clip(-4, 4)[:, None]


def compute_association_p_value(columns: np.ndarray, outcome: np.ndarray, given: np.ndarray | None = None) -> float:
    """Return the p-value of regressing ``outcome`` on ``columns``, and on the square of a single one.

    The columns of ``given`` are regressed out first. The result is NaN if there are too few rows for a test.
    """
    if columns.shape[1] == 1:
        columns = np.hstack([columns, columns**2])
    known = orthonormal(np.column_stack([np.ones(len(outcome)), *([] if given is None else [given])]))
    basis = orthonormal(residuals(columns, known))
    residual = residuals(outcome, known)
    freedom = len(outcome) - known.shape[1] - basis.shape[1]
    if freedom < 1 or not basis.size or residual @ residual < 1e-12:
        return np.nan
    gain = np.sum((residual @ basis) ** 2)
    return float(_compute_f_test_p_value(gain, residual @ residual, basis.shape[1], freedom))


def _compute_f_test_p_value(
    gain: np.ndarray, total: float, size: np.ndarray | int, freedom: np.ndarray | int
) -> np.ndarray:
    return fdtrc(size, freedom, gain / size / (np.maximum(total - gain, 1e-12) / freedom))


def _get_prior_weights(names: list[str]) -> np.ndarray:
    """A standard covariate weighs 1. All others share the weight of two, or dozens would use up a small cohort."""
    other_count = sum(name not in COVARIATES for name in names)
    return np.array([1.0 if name in COVARIATES else min(1.0, 2 / other_count) for name in names])


def _drop_aliases(covariates: pd.DataFrame) -> list[str]:
    """Return the covariates that vary. Of those that split the rows alike, as a scanner and its coil do, the first."""
    by_partition: dict[bytes | str, str] = {}
    for name in covariates:
        column = covariates[name]
        if is_varying(column):
            has_slope = is_number(column) and column.nunique() > 2
            by_partition.setdefault(name if has_slope else pd.factorize(column)[0].tobytes(), name)
    return list(by_partition.values())


def _build_curves(values: np.ndarray) -> list[np.ndarray]:
    hinges = [np.abs(values - knot) for knot in np.quantile(values, [0.25, 0.5, 0.75])]
    return [values**2, compute_normal_scores(values), *hinges]


def _build_steps(column: pd.Series) -> list[np.ndarray]:
    """An upgrade of the scanner is a step in the date. A step also sets apart a cluster of extreme values."""
    values = np.nan_to_num(column.to_numpy(), nan=np.nanmedian(column.to_numpy()))
    return [1.0 * (values > knot) for knot in np.unique(np.quantile(values, np.arange(1, 20) / 20))]
