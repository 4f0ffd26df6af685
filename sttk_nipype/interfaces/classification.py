"""The stages that see the whole cohort."""

import os
from abc import abstractmethod
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import xxhash
from nipype.interfaces.base import Directory, File, InputMultiObject, TraitedSpec, traits

from .. import __version__
from ..errors import InputError
from ..evaluation.fitting import Prior
from ..evaluation.permutations import PermutationTest
from ..evaluation.protocols import protocols_of
from ..evaluation.relatives import refuse_copies
from ..evaluation.results import applicable, cross_validate
from ..evaluation.sample import Sample
from ..evaluation.sensitivity import sensitivity
from ..formats.features import FeatureFiles
from ..formats.kernels import load_kernels, save_kernels
from ..formats.models import load_model
from ..formats.tables import write_table
from ..methods.base import People
from ..methods.stack import KernelStack, participant_kernels
from ..priors import prior_of
from ..settings import PROTOCOLS, EvaluationSettings
from .base import Stage, StageInputs


class _ComputeKernelInputs(StageInputs):
    factors_files = InputMultiObject(File(exists=True), mandatory=True, desc="one for each run, of one method")
    participants = traits.List(traits.Str, mandatory=True, desc="the participant that each run belongs to")
    covariates = traits.Dict(traits.Str, traits.Dict, desc="for confounds, unless the later stages are given them")
    cache_dir = Directory(nohash=True, desc="folder that keeps kernels for later analyses of the same people")


class _ComputeKernelOutputs(TraitedSpec):
    kernel_file = File(exists=True, desc="participants × participants at each point of the method's grid")


class ComputeKernel(Stage):
    """Compare every participant with every other, without looking at a label."""

    input_spec = _ComputeKernelInputs
    output_spec = _ComputeKernelOutputs

    def _outputs_in(self, folder: Path) -> dict[str, Any]:
        files = [os.fspath(Path(file).absolute()) for file in self.inputs.factors_files]
        owners = list(self.inputs.participants)
        covariates = {person: dict(own) for person, own in (self._given("covariates") or {}).items()}
        path = folder / "kernels.npz"
        if cache := self._given("cache_dir"):
            contents = [xxhash.xxh3_128_hexdigest(Path(file).read_bytes()) for file in files]
            path = Path(cache, f"kernels-{joblib.hash((__version__, files, contents, owners, covariates))}.npz")
            with suppress(InputError):  # One that is missing or damaged is computed.
                load_kernels(path)
                path.touch()
                return {"kernel_file": os.fspath(path)}
        stack = participant_kernels(People.of(FeatureFiles(files), owners))
        save_kernels(path, replace(stack, covariates=covariates))
        return {"kernel_file": os.fspath(path)}


class EvaluationInputs(StageInputs):
    kernel_files = InputMultiObject(File(exists=True), mandatory=True, desc="one for each method")
    labels = traits.Dict(traits.Str, traits.Str, desc="each participant's class")
    targets = traits.Dict(traits.Str, traits.Float, desc="in place of labels, each participant's number")
    sites = traits.Dict(traits.Str, traits.Str, desc="each participant's site")
    covariates = traits.Dict(traits.Str, traits.Dict, desc="age, sex, motion and any others, by participant")
    screened = traits.Dict(traits.Str, traits.Dict, desc="other variables by participant; tested, never adjusted for")
    families = traits.Dict(traits.Str, traits.Str, desc="participants who share a value stay in one fold")
    persons = traits.Dict(traits.Str, traits.Str, desc="in a paired design, whose condition each participant is")
    test_set = traits.List(traits.Str, desc="participants who are only tested")
    positive_class = traits.Str(desc="the class that a high score means; by default the last in sorted order")
    prior_model = File(exists=True, desc="a model of another cohort to start from")
    space = traits.Str(desc="name of the scans' template")
    protocol = traits.List(traits.Enum(*PROTOCOLS), list(EvaluationSettings.protocol), usedefault=True, desc="to run")
    folds = traits.Int(EvaluationSettings.folds, usedefault=True, desc="number of outer and of inner folds")
    repeats = traits.Int(desc="number of splits into folds; by default fewer for larger cohorts")
    random_seed = traits.Int(EvaluationSettings.random_seed, usedefault=True, desc="seed of the folds")
    drop_covariates = traits.List(traits.Str, desc="covariates not to adjust for")
    regress_out = traits.List(traits.Str, desc="covariates to remove from the features")


class Evaluation(Stage):
    """A stage that fits models to a cohort, a fold to a thread."""

    @abstractmethod
    def _evaluate(self, stacks: list[KernelStack], sample: Sample, folder: Path) -> dict[str, Any]:
        """Write the results into ``folder`` and return the outputs."""

    @property
    def _evaluation(self) -> EvaluationSettings:
        return self._settings(EvaluationSettings)

    def _outputs_in(self, folder: Path) -> dict[str, Any]:
        stacks = [load_kernels(file) for file in self.inputs.kernel_files]
        targets = self._given("targets")
        if bool(targets) == bool(self._given("labels")):
            raise InputError("give either labels or targets")
        sample = Sample.of(
            stacks[0].participants,
            targets or self.inputs.labels,
            self._given("sites"),
            self._given("positive_class"),
            numeric=bool(targets),
            families=self._given("families"),
            persons=self._given("persons"),
            held_out=self._given("test_set") or (),
            covariates=self._given("covariates") or next((each.covariates for each in stacks if each.covariates), {}),
            screened=self._given("screened"),
            measured=next((stack.facts for stack in stacks if stack.facts), []),
            settings=self._evaluation,
        )
        return self._evaluate(stacks, sample, folder)

    def _prior(self, stacks: list[KernelStack], sample: Sample) -> Prior | None:
        if not self._given("prior_model"):
            return None
        model = load_model(self.inputs.prior_model)
        model.check_space("the cohort", self._given("space") or "")
        return prior_of(model, stacks, sample)


def write_tables(tables: dict[str, pd.DataFrame], folder: Path) -> dict[str, Any]:
    """Write each table under its name, and return them as outputs."""
    for name, table in tables.items():
        write_table(folder / f"{name}.tsv", table)
    return {f"{name}_file": str(folder / f"{name}.tsv") for name in tables}


class _PermutationInputs(EvaluationInputs):
    permutations = traits.Int(desc="number of label shuffles; by default a few for the paper's protocol only")
    cache_dir = Directory(desc="folder that keeps finished permutations, so that a later call resumes")


class _CrossValidateInputs(_PermutationInputs):
    not_applicable = traits.Dict(traits.Str, traits.Str, desc="methods without kernels, and why")
    sources = traits.Dict(desc="where each covariate was read")
    run_names = traits.List(traits.Str, desc="what messages call each run; by default its factors file")
    learning_curve = traits.Bool(False, usedefault=True, desc="train on fewer participants too")
    permuted = traits.List(traits.Int, desc="connect Permute here to wait for it")


class _CrossValidateOutputs(TraitedSpec):
    metrics_file = File(exists=True, desc="one row for each method and protocol")
    predictions_file = File(exists=True, desc="every score of a test participant")
    folds_file = File(exists=True, desc="the parameters that each fold chose")
    sites_file = File(exists=True, desc="the figures within each site")
    permutations_file = File(exists=True, desc="the figures under shuffled labels")
    covariates_file = File(exists=True, desc="each covariate's balance, and its relation to the score")
    classes_file = File(exists=True, desc="with three or more classes, the figures and verdict of each pair")
    extreme_values_file = File(exists=True, desc="the numbers that were winsorised")
    lookalikes_file = File(exists=True, desc="unrelated participants who are far more alike than all others")
    learning_curve_file = File(exists=True, desc="the figures by the number of training participants")


class CrossValidate(Evaluation):
    """Estimate each method's performance, all on the same folds."""

    input_spec = _CrossValidateInputs
    output_spec = _CrossValidateOutputs

    def _evaluate(self, stacks: list[KernelStack], sample: Sample, folder: Path) -> dict[str, Any]:
        if people := next((stack.people for stack in stacks if stack.people), None):
            owners = np.arange(len(sample.target)) if sample.persons is None else sample.persons
            refuse_copies(people, owners, self._given("run_names"))
        cache = self._given("cache_dir")
        tables = cross_validate(
            stacks,
            sample,
            self._evaluation,
            self._given("not_applicable") or {},
            cache and Path(cache),
            self._prior(stacks, sample),
            self._given("sources"),
        )
        return write_tables(tables, folder)


class _PermuteInputs(_PermutationInputs):
    cache_dir = Directory(mandatory=True, desc="where CrossValidate will find the results")
    batch = traits.Int(mandatory=True, desc="which of the batches this is, from 0")
    batches = traits.Int(mandatory=True, desc="how many share the permutations")


class _PermuteOutputs(TraitedSpec):
    count = traits.Int(desc="rows that are now in the cache")


class Permute(Evaluation):
    """Compute a share of the permutations ahead of ``CrossValidate``, as one job of a cluster."""

    input_spec = _PermuteInputs
    output_spec = _PermuteOutputs

    def _evaluate(self, stacks: list[KernelStack], sample: Sample, folder: Path) -> dict[str, Any]:
        prior = self._prior(stacks, sample)
        count = 0
        for protocol in protocols_of(sample, self._evaluation):
            test = PermutationTest(applicable(stacks, sample), sample, protocol, self._evaluation, prior)
            numbers = range(self.inputs.batch, test.count, self.inputs.batches)
            count += len(test.null(numbers, Path(self.inputs.cache_dir)))
        return {"count": count}


class _SensitivityInputs(EvaluationInputs):
    rate_kernel_files = InputMultiObject(File(exists=True), desc="kernels of sttk at each extraction rate")
    rates = traits.List(traits.Float, usedefault=True, desc="those rates")


class _SensitivityOutputs(TraitedSpec):
    sensitivity_file = File(exists=True, desc="one row for each rate or rank, and protocol")


class Sensitivity(Evaluation):
    """Evaluate the first of ``kernel_files``, which is of ``sttk``, at each rank; and each extraction rate."""

    input_spec = _SensitivityInputs
    output_spec = _SensitivityOutputs

    def _evaluate(self, stacks: list[KernelStack], sample: Sample, folder: Path) -> dict[str, Any]:
        by_rate = zip(self.inputs.rates, map(load_kernels, self._given("rate_kernel_files") or []), strict=True)
        return write_tables({"sensitivity": sensitivity(stacks[0], by_rate, sample, self._evaluation)}, folder)
