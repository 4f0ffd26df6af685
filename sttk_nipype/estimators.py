"""scikit-learn estimators: shells over the fit that the app and the nodes use."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from .errors import InputError
from .evaluation.fitting import Prior, fit_all
from .evaluation.protocols import NESTED, validate
from .evaluation.relatives import refuse_copies
from .evaluation.sample import Sample, predicted_labels
from .formats.models import load_model
from .methods import SELECTED, get_kernel_method
from .methods.base import People
from .methods.stack import KernelStack, participant_kernels
from .model import Model
from .numerics.threads import threads
from .priors import prior_of
from .scan_lists import Describer, ScanLike, split_scans
from .scans.images import ImageLike
from .settings import COSTS, POWERS, SIGMAS, EvaluationSettings, FeatureSettings, require
from .training import build_model, calibrate

PathLike = str | os.PathLike[str]


@dataclass(eq=False, repr=False, kw_only=True)
class _ScanEstimator(BaseEstimator):
    """A dataclass's ``__init__`` stores its parameters and does nothing else, as scikit-learn asks."""

    timepoints: int | None = None
    extraction_rate: float = FeatureSettings.extraction_rate
    keep_mean: bool = FeatureSettings.keep_mean
    mask: ImageLike | None = None
    t_r: float | None = None
    atlas: ImageLike | None = None
    memory: PathLike | None = None
    random_state: int | np.random.RandomState | None = FeatureSettings.random_seed
    parameters: Mapping[str, Any] | None = None

    def _describer(self, methods: Sequence[str], ranks: Any) -> Describer:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(1 << 31)
        ranks = tuple(_listed(ranks))
        settings = FeatureSettings(
            self.timepoints, self.extraction_rate, ranks, self.keep_mean, int(seed), atlas=self.atlas
        )
        return Describer(list(methods), settings, self.mask, self.t_r, self.memory)

    def _chosen(self, methods: Sequence[str], **named: Any) -> dict[str, list[float]]:
        known = [name for method in methods for name in get_kernel_method(method).parameters]
        for name in self.parameters or {}:
            require(name in known, f"{name} is no parameter of {' or '.join(methods)}")
        return {name: _listed(values) for name, values in (named | dict(self.parameters or {})).items()}


@dataclass(eq=False, repr=False)
class TensorKernel(TransformerMixin, _ScanEstimator):
    """Turns scans into their kernel against the fitted scans, for ``SVC(kernel="precomputed")``.

    Parameters
    ----------
    method : str
        The name of a method that sees images.
    rank, sigma, power : number
        One value of each parameter that the method has.
    timepoints, extraction_rate, keep_mean, mask, t_r, atlas, memory, random_state, parameters
        As for :class:`STTKClassifier`.

    Examples
    --------
    >>> scans = np.random.default_rng(0).standard_normal((3, 6, 7, 5, 40))
    >>> TensorKernel("sttk", rank=2, timepoints=8).fit(scans[:2]).transform(scans).shape
    (3, 2)
    """

    method: str = "sttk"
    _: KW_ONLY
    rank: int = 3
    sigma: float = 1.0
    power: float = 1.0

    def fit(self, X: Iterable[ScanLike], y: ArrayLike | None = None) -> Self:
        """Keep the features of the scans ``X``."""
        chosen = self._chosen([self.method], rank=self.rank, sigma=self.sigma, power=self.power)
        for name, values in chosen.items():
            require(len(values) == 1, f"TensorKernel takes one value of {name}, got {values}; search with GridSearchCV")
        with threads(1):
            self.describer_, features = self._describer([self.method], self.rank).fitted(split_scans(X)[0])
            self.stack_ = _stack(features[self.method], chosen)
        self.settings_ = self.describer_.settings
        self.parameters_ = self.stack_.parameters[0]
        return self

    def transform(self, X: Iterable[ScanLike]) -> np.ndarray:
        """Return scans × fitted scans."""
        check_is_fitted(self)
        assert self.stack_.people
        method = get_kernel_method(self.method)
        train = np.arange(len(self.stack_.participants))
        with threads(1):
            new = self.describer_.features(split_scans(X)[0])[self.method]
            method.check_comparable([self.stack_.people.runs[0], *new.runs])
            rows, columns = (method.outside(each, self.stack_.gaps(train)).runs for each in (new, self.stack_.people))
            scale = method.scale(self.stack_.summary_for(train)["kernels"], train)
            return method.kernels(rows, columns, [self.parameters_])[0] / scale


@dataclass(eq=False, repr=False)
class _Predictor(_ScanEstimator):
    method: str | Sequence[str] = "sttk"
    _: KW_ONLY
    rank: int | Sequence[int] = FeatureSettings.ranks
    sigma: float | Sequence[float] = SIGMAS
    power: float | Sequence[float] = POWERS
    C: float | Sequence[float] = COSTS
    folds: int = EvaluationSettings.folds
    regress_out: Sequence[str] = ()
    prior_model: PathLike | Model | None = None

    def _fit(self, X: Any, y: np.ndarray, classes: list[str], groups: Any, sample_weight: Any, covariates: Any) -> None:
        X, covariates = split_scans(X, covariates)
        costs = sorted(_listed(self.C))
        require(costs[0] > 0, "C must be positive")
        earlier = self.prior_model
        earlier = load_model(earlier) if isinstance(earlier, str | os.PathLike) else earlier
        describer = self._describer(_listed(self.method), self.rank)
        settings = EvaluationSettings(
            folds=self.folds, random_seed=describer.settings.random_seed, regress_out=tuple(_listed(self.regress_out))
        )
        with threads(1):
            self.describer_, features = (describer.for_prior(earlier) if earlier else describer).fitted(X)
            chosen = self._chosen(list(features), sigma=self.sigma, power=self.power)
            if tuple(_listed(self.rank)) != FeatureSettings.ranks and not earlier:
                chosen["rank"] = _listed(self.rank)
            stacks = [_stack(people, chosen) for people in features.values()]
            sample = _sample(stacks[0], y, classes, groups, sample_weight, covariates, settings)
            names = [f"scan {row} of X" for row in range(len(y))]
            refuse_copies(next(iter(features.values())), sample.groups, names)
            prior = prior_of(earlier, stacks, sample) if earlier else None
            fit = fit_all(stacks, sample, sample.trainable, settings, prior=prior, costs=costs)[_kept(stacks)]
            calibration = _calibration(stacks, sample, settings, prior, costs)
            atlas = self.describer_.settings.atlas
            self.model_ = build_model(fit, stacks, sample, sample.trainable, calibration, prior=earlier, atlas=atlas)
        self.settings_ = self.describer_.settings
        self.best_params_ = max(fit.terms, key=lambda each: each[0])[1].parameters

    def _predictions(self, X: Iterable[ScanLike], covariates: Any) -> pd.DataFrame:
        check_is_fitted(self)
        X, covariates = split_scans(X, covariates)
        with threads(1):
            features = replace(self.describer_, methods=self.model_.methods).features(X)
            table = replace(self.model_, trainees=None).classify(features, _by_row(covariates))
        for row in table[table["score"].isna()].itertuples():
            hint = "; in cross-validation, pass a data frame of scans and covariates as X"
            raise InputError(
                f"scan {row.Index} of X gets no prediction: {row.reason}"
                + (hint if covariates is None and self.model_.needs else "")
            )
        return table


class STTKClassifier(ClassifierMixin, _Predictor):
    """A class-weighted SVM on a tensor kernel, which chooses its parameters inside its training set.

    ``X`` is a sequence of cleaned scans (paths, NiBabel images or 4D arrays), or of the app's ``*_factors.npz`` files.
    It may also be a data frame with a column of those, whose other columns are the covariates.

    Parameters
    ----------
    method : str or list of str
        The name of a method, as on the command line. Several are weighed as in ``selected``, and then
        an entry of ``X`` that gives factors is a list with a file for each.
    rank, sigma, power, C : number or list of numbers
        One value, or the values to search in inner folds. ``sttk-net`` has ``power``, the exponent of
        its weights, in place of ``rank`` and ``sigma``.
    parameters : dict, optional
        The same for any other parameter of the method, by name.
    folds : int
        The number of inner folds, or the size of the smallest class if that is less.
    regress_out : list of str
        Covariates to remove from the features. They are columns of ``X``, or of the argument ``covariates``.
    prior_model : path or Model, optional
        A model of another cohort to start from. The scans must be cleaned as its own were.
    timepoints : int, optional
        The number of volumes that is extracted from each scan.
    extraction_rate : float
        Without ``timepoints``, their share of the median training scan.
    keep_mean : bool
        Whether the mean image is added back to the fluctuations.
    mask : path, NiBabel image or array, optional
        The voxels to use. By default, all that vary.
    t_r : float, optional
        The repetition time in seconds, for a method that needs it and scans without a header.
    atlas : path or NiBabel image, optional
        The label image of ``connectome``. By default, cubes of the grid.
    memory : path, optional
        A folder in which to keep features between processes. Within one they are always kept.
    random_state : int, RandomState or None
        The seed of the inner folds.

    Attributes
    ----------
    classes_ : array
        The classes, in sorted order.
    best_params_ : dict
        What the inner folds chose.
    model_ : Model
        The same kind of model as the app saves.

    Examples
    --------
    >>> from sttk_nipype.simulation import simulate_run
    >>> rng = np.random.default_rng(0)
    >>> labels = [0, 1] * 6
    >>> scans = [simulate_run(rng, 40, 2 * label)[0] for label in labels]
    >>> STTKClassifier("sttk-net", t_r=2).fit(scans[:10], labels[:10]).predict(scans[10:]).tolist()
    [0, 1]
    """

    def fit(
        self,
        X: Iterable[ScanLike],
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        covariates: pd.DataFrame | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : sequence
            The scans.
        y : array
            The class of each.
        groups : array, optional
            Scans that share a value, such as a person's or a family's, stay in one inner fold.
        sample_weight : array, optional
            How much each scan counts.
        covariates : pandas.DataFrame, optional
            A row for each scan. A column ``site`` stratifies the inner folds, as in the app.
        """
        y = column_or_1d(y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        require(len(self.classes_) > 1, "classifying needs two classes, but y holds one class")
        names = list(map(str, self.classes_))
        self._fit(X, np.array(names)[codes], names, groups, sample_weight, covariates)
        return self

    def decision_function(self, X: Iterable[ScanLike], covariates: pd.DataFrame | None = None) -> np.ndarray:
        """Return scores that are positive for ``classes_[1]``, or a column for each of several classes."""
        table = self._predictions(X, covariates)
        return table["score" if len(self.classes_) == 2 else self._columns("score")].to_numpy(float)

    def predict(self, X: Iterable[ScanLike], covariates: pd.DataFrame | None = None) -> np.ndarray:
        """Return the class of each scan. The classes weigh equally, however rare one is."""
        scores = self.decision_function(X, covariates)
        return self.classes_[predicted_labels(scores.reshape(len(scores), -1))]

    def predict_proba(self, X: Iterable[ScanLike], covariates: pd.DataFrame | None = None) -> np.ndarray:
        """Return scans × classes, calibrated by cross-validation for classes as frequent as in training."""
        return self._predictions(X, covariates)[self._columns("probability")].to_numpy(float)

    def _columns(self, prefix: str) -> list[str]:
        return [f"{prefix}_{name}" for name in self.model_.classes]


class STTKRegressor(RegressorMixin, _Predictor):
    """Kernel ridge regression on a tensor kernel, which chooses its parameters inside its training set.

    Parameters
    ----------
    method, rank, sigma, power, C, parameters, folds, regress_out, prior_model
        As for :class:`STTKClassifier`. The ridge penalty is 1 / C.
    timepoints, extraction_rate, keep_mean, mask, t_r, atlas, memory, random_state
        As for :class:`STTKClassifier`.

    Examples
    --------
    >>> from sttk_nipype.simulation import simulate_run
    >>> rng = np.random.default_rng(0)
    >>> effects = np.r_[np.linspace(0, 2, 12), 0, 2]
    >>> scans = [simulate_run(rng, 40, effect)[0] for effect in effects]
    >>> low, high = STTKRegressor("sttk-net", t_r=2).fit(scans[:12], effects[:12]).predict(scans[12:])
    >>> bool(low < 1 < high)
    True
    """

    def fit(
        self,
        X: Iterable[ScanLike],
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        covariates: pd.DataFrame | None = None,
    ) -> Self:
        """Fit the model to a number for each scan. The parameters are those of :meth:`STTKClassifier.fit`."""
        self._fit(X, column_or_1d(y, dtype=float), [], groups, sample_weight, covariates)
        return self

    def predict(self, X: Iterable[ScanLike], covariates: pd.DataFrame | None = None) -> np.ndarray:
        """Return the predicted number of each scan."""
        return self._predictions(X, covariates)["score"].to_numpy(float)


def _stack(people: People, chosen: Mapping[str, Sequence[float]]) -> KernelStack:
    held = people.runs[0].settings.get("ranks")
    if held and not set(chosen.get("rank", held)) <= set(held):
        raise InputError(f"{people.runs[0].name}: it holds the ranks {held}; ask for no other")
    stack = participant_kernels(people, chosen)
    require(not stack.not_applicable, f"{stack.method} does not apply: {stack.not_applicable}")
    return stack


def _kept(stacks: list[KernelStack]) -> str:
    """Name the fit that becomes the model."""
    apart = [stack.method for stack in stacks if not get_kernel_method(stack.method).selectable]
    if apart and len(stacks) > 1:
        raise InputError(f"{apart[0]} cannot be weighed with other methods or a prior model; use it by itself")
    return apart[0] if apart else SELECTED


def _sample(
    stack: KernelStack,
    y: np.ndarray,
    classes: list[str],
    groups: Any,
    weights: Any,
    covariates: Any,
    settings: EvaluationSettings,
) -> Sample:
    check_consistent_length(stack.participants, y, groups, weights, covariates)
    weights = np.ones(len(y)) if weights is None else column_or_1d(weights, dtype=float)
    require(bool(np.isfinite(weights).all() and weights.min() >= 0), "sample_weight must not be negative")
    sample = Sample.of(
        stack.participants,
        dict(enumerate(y.tolist())),
        numeric=not classes,
        classes=classes,
        families=None if groups is None else dict(enumerate(column_or_1d(groups).tolist())),
        held_out=np.flatnonzero(weights == 0).tolist(),
        covariates=_by_row(covariates),
        measured=stack.facts,
        settings=settings,
    )
    require(sample.smallest(sample.trainable) > 0, "each class needs a scan whose sample_weight is above zero")
    return replace(sample, weights=weights)


def _calibration(
    stacks: list[KernelStack], sample: Sample, settings: EvaluationSettings, prior: Prior | None, costs: list[float]
) -> np.ndarray:
    smallest = sample.smallest(sample.trainable)
    if sample.numeric or smallest < 3:
        return calibrate(sample, np.empty(0), np.empty(0), 1)
    # The app's repeats would make every fit many times as slow, for one slope and one offset.
    settings = replace(settings, folds=min(max(settings.folds, 3), smallest), repeats=1)
    found = validate(stacks, sample, NESTED, settings, prior=prior, costs=costs)
    (nested,) = (each for each in found if each.method == _kept(stacks))
    repeat, row = np.nonzero(nested.folds >= 0)
    return calibrate(sample, nested.scores[repeat, row], sample.target[row], len(nested.folds))


def _by_row(covariates: Any) -> dict[int, dict[str, Any]]:
    return {} if covariates is None else dict(enumerate(pd.DataFrame(covariates).to_dict("records")))


def _listed(values: Any) -> list[Any]:
    return np.atleast_1d(values).tolist()
