"""The stages that train a model, and apply it."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nipype.interfaces.base import Directory, File, InputMultiObject, TraitedSpec, traits

from ..evaluation.adjustment import usable
from ..evaluation.calibration import calibration_curve, probabilities
from ..evaluation.covariates import is_varying
from ..evaluation.fitting import Fit, fit_all
from ..evaluation.protocols import HELD_OUT, NESTED
from ..evaluation.results import applicable
from ..evaluation.sample import Sample
from ..exports import kernel_table, region_tables
from ..formats.features import FeatureFiles, load_features
from ..formats.models import FINGERPRINTS, load_model, save_model
from ..formats.tables import read_table
from ..importance import importance
from ..methods import SELECTED, get_method
from ..methods.base import People
from ..methods.stack import KernelStack
from ..scans.coverage import share_compared
from ..settings import EvaluationSettings
from ..training import build_model, calibrate
from ..validation import external_tables
from .base import Stage, StageInputs
from .classification import Evaluation, EvaluationInputs, write_tables

# What a model keeps of its row of metrics.tsv.
_ESTIMATES = r"^((auc|r)(_adjusted)?(_low|_high)?|mae|verdict|protocol)$"


class _TrainModelInputs(EvaluationInputs):
    factors_files = traits.List(traits.List(File(exists=True)), mandatory=True, desc="for each kernel, its runs")
    participants = traits.List(traits.Str, mandatory=True, desc="the participant that each run belongs to")
    predictions_file = File(exists=True, mandatory=True, desc="from CrossValidate, to calibrate probabilities")
    metrics_file = File(exists=True, mandatory=True, desc="from CrossValidate, to say how far the model can be trusted")
    atlas = File(exists=True, desc="the atlas that the features of connectome were made with")
    about = traits.Dict(desc="more facts to keep in the model")
    export = traits.Bool(False, usedefault=True, desc="write the kernels, connectomes and region time series as tables")
    run_names = traits.List(traits.Str, desc="what the exported files call each run; by default its participant")


class _TrainModelOutputs(TraitedSpec):
    model_file = File(exists=True, desc="for Predict or load_model; needs the nested protocol and an image method")
    fingerprints_file = File(exists=True, desc="who trained the model; keep it beside the model, and do not share it")
    importance_files = traits.List(File(exists=True), desc="a brain map for each method that has one")
    kernel_file = File(exists=True, desc="table of the kernel between the participants, of the model's main method")
    calibration_file = File(exists=True, desc="with a test set, its predicted and observed shares of each class")
    export_dir = Directory(exists=True, desc="with export, the folder of those tables")
    summary = traits.Dict(desc="the weight of each method in the model, and the share of the brain that it reads")


class TrainModel(Evaluation):
    """Weigh the methods and choose their parameters on everyone, as each training fold did, and keep the result."""

    input_spec = _TrainModelInputs
    output_spec = _TrainModelOutputs

    def _evaluate(self, stacks: list[KernelStack], sample: Sample, folder: Path) -> dict[str, Any]:
        stacks = [
            replace(stack, people=People.of(FeatureFiles(list(files)), self.inputs.participants))
            for stack, files in zip(stacks, self.inputs.factors_files, strict=True)
        ]
        stacks = applicable(stacks, sample)
        train = sample.trainable
        fits = fit_all(stacks, sample, train, self._evaluation, prior=self._prior(stacks, sample))
        outputs: dict[str, Any] = {"importance_files": [], "summary": {}}
        for stack in stacks:
            if stack.brains is not None:
                outputs["summary"]["BrainCompared"] = round(share_compared(stack.brains[train], stack.gaps(train)), 3)
            if get_method(stack.method).selectable and (
                image := importance(fits[stack.method].terms[0][1], sample, train)
            ):
                outputs["importance_files"].append(str(folder / f"importance_{stack.method}.nii.gz"))
                image.to_filename(outputs["importance_files"][-1])
        if self.inputs.export:
            outputs["export_dir"] = str(self._export(stacks, fits, sample, folder / "export"))
        if SELECTED not in fits or NESTED not in self.inputs.protocol:
            return outputs
        fit = fits[SELECTED]
        outputs["summary"]["ModelWeights"] = {
            t.stack.method: fit.choice[f"weight_{t.stack.method}"] for _, t in fit.terms
        }
        return outputs | self._model_outputs(fit, stacks, sample, folder)

    def _model_outputs(self, fit: Fit, stacks: list[KernelStack], sample: Sample, folder: Path) -> dict[str, Any]:
        predictions = read_table(self.inputs.predictions_file).query("method == @SELECTED")
        metrics = read_table(self.inputs.metrics_file).query("method == @SELECTED and protocol in [@NESTED, @HELD_OUT]")
        estimate = metrics.iloc[-1].filter(regex=_ESTIMATES).dropna().to_dict()
        nested = predictions[predictions["protocol"] == NESTED]
        calibration = calibrate(sample, *_scores_and_labels(nested, sample), nested["repeat"].nunique())
        prior = self._given("prior_model")
        model = build_model(
            fit,
            stacks,
            sample,
            sample.trainable,
            calibration,
            prior=prior and load_model(prior),
            atlas=self._given("atlas"),
            space=self._given("space") or "",
            about={**(self._given("about") or {}), **estimate, "adjusted_for": _adjusted_for(sample)},
        )
        save_model(folder / "model.npz", model)
        main = max(fit.terms, key=lambda each: each[0])[1]
        tables = {"kernel": kernel_table(main.stack.kernels(sample.trainable)[main.point], sample.participants)}
        if sample.held_out.any() and not sample.numeric:
            scores, labels = _scores_and_labels(predictions[predictions["protocol"] == HELD_OUT], sample)
            tables["calibration"] = calibration_curve(probabilities(calibration, scores), labels, sample.classes)
        files = {"model_file": str(folder / "model.npz"), "fingerprints_file": str(folder / FINGERPRINTS)}
        return files | write_tables(tables, folder)

    def _export(self, stacks: list[KernelStack], fits: dict[str, Fit], sample: Sample, folder: Path) -> Path:
        given = self._given("run_names") or [f"{who}_{n}" for n, who in enumerate(self.inputs.participants, 1)]
        names = [Path(name).name.split(".")[0].removesuffix("_bold") for name in given]
        for stack in stacks:
            term = fits[stack.method].terms[0][1]
            kernel = term.stack.kernels(sample.trainable)[term.point]
            write_tables({f"kernel_{stack.method}": kernel_table(kernel, sample.participants)}, folder)
            assert stack.people
            for name, table in region_tables(stack.people, names, self._given("atlas")):
                write_tables({name: table}, folder)
        return folder


def _adjusted_for(sample: Sample) -> list[str]:
    """Name the covariates behind the verdict that the model keeps."""
    rows = np.flatnonzero(sample.held_out) if sample.held_out.any() else sample.trainable
    return [name for name in usable(sample, rows) if is_varying(sample.covariates[name].iloc[rows])]


def _scores_and_labels(predictions: pd.DataFrame, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    columns = [f"score_{name}" for name in sample.classes] if len(sample.classes) > 2 else ["score"]
    return predictions[columns].to_numpy(float), pd.Index(sample.classes).get_indexer(predictions["label"])


class _PredictInputs(StageInputs):
    model_file = File(exists=True, mandatory=True, desc="a model.npz")
    in_files = InputMultiObject(File(exists=True), mandatory=True, xor=["factors_files"], desc="aligned 4D images")
    factors_files = InputMultiObject(
        File(exists=True), mandatory=True, xor=["in_files"], desc="or features, of each of the model's methods"
    )
    participants = traits.List(traits.Str, desc="the participant of each file; by default each run is one")
    mask_files = InputMultiObject(File(exists=True), desc="a brain mask for each image")
    confounds_files = InputMultiObject(File(exists=True), desc="a table for each image, if the model denoises")
    t_r = traits.Float(desc="repetition time in seconds; by default each header's")
    space = traits.Str(desc="the images' template; by default what their names say")
    cleaned = traits.Bool(False, usedefault=True, desc="the images are cleaned already")
    labels = traits.Dict(desc="each participant's class or number, to test the model with")
    covariates = traits.Dict(traits.Str, traits.Dict, desc="age, sex, site and any others, by participant")
    screened = traits.Dict(traits.Str, traits.Dict, desc="other variables by participant; tested, never adjusted for")
    families = traits.Dict(traits.Str, traits.Str, desc="participants who share a value count as one in intervals")
    persons = traits.Dict(traits.Str, traits.Str, desc="with factors of a paired design, whose condition each one is")
    sources = traits.Dict(desc="where each covariate was read")
    drop_covariates = traits.List(traits.Str, desc="covariates not to adjust for")


class _PredictOutputs(TraitedSpec):
    predictions_file = File(exists=True, desc="class, score and probability of each participant")
    metrics_file = File(exists=True, desc="with labels, the figures of those who did not train the model")
    sites_file = File(exists=True, desc="with labels, the figures within each site")
    covariates_file = File(exists=True, desc="with labels, each covariate's balance and relation to the score")
    classes_file = File(exists=True, desc="with labels of three or more classes, the figures of each pair")
    extreme_values_file = File(exists=True, desc="with labels, the numbers that were winsorised")
    calibration_file = File(exists=True, desc="with labels, the predicted and observed shares of each class")


class Predict(Stage):
    """Apply a saved model, with its own cleaning, grid and number of volumes, to new scans."""

    input_spec = _PredictInputs
    output_spec = _PredictOutputs

    def _outputs_in(self, folder: Path) -> dict[str, Any]:
        model = load_model(self.inputs.model_file)
        owners = self._given("participants")
        covariates = self._given("covariates") or {}
        if self._given("factors_files"):
            features = self._stored_features(owners)
        else:
            images = list(self.inputs.in_files)
            runs = model.describe(
                images,
                masks=self._given("mask_files"),
                confounds=self._given("confounds_files"),
                t_r=self._given("t_r"),
                space=self._given("space"),
                cleaned=self.inputs.cleaned,
            )
            features = {name: People.of(own, owners or images) for name, own in runs.items()}
        tables = {"predictions": model.classify(features, covariates, self._given("persons"))}
        if labels := self._given("labels"):
            people = features[model.methods[0]]
            families = self._given("families") or {}
            settings = self._settings(EvaluationSettings)
            sources = self._given("sources") or {}
            screened = self._given("screened") or {}
            tables = external_tables(
                model, people, tables["predictions"], labels, covariates, screened, families, settings, sources
            )
        return write_tables(tables, folder)

    def _stored_features(self, owners: list[str] | None) -> dict[str, People]:
        files = list(self.inputs.factors_files)
        runs = defaultdict(list)
        whose = defaultdict(list)
        for file, owner in zip(files, owners or files, strict=True):
            features = load_features(file)
            runs[features.method].append(features)
            whose[features.method].append(owner)
        first = next(iter(whose.values()))
        return {name: People.of(own, whose[name] if owners else first) for name, own in runs.items()}
