"""From a cohort's features to cross-validated results and a model."""

from collections.abc import Sequence

from nipype import IdentityInterface, MapNode, Node, Workflow

from ..interfaces import ComputeKernel, CrossValidate, Permute, Sensitivity, TrainModel
from ..interfaces.base import set_inputs
from ..interfaces.maps import MapBrain
from ..settings import EvaluationSettings

# What every stage that fits a model knows of the study.
_DESIGN = [
    ("labels", "labels"),
    ("targets", "targets"),
    ("positive_class", "positive_class"),
    ("sites", "sites"),
    ("covariates", "covariates"),
    ("families", "families"),
    ("persons", "persons"),
    ("test_set", "test_set"),
    ("prior_model", "prior_model"),
    ("space", "space"),
]
_FILES = ["factors_files", "rate_factors_files", "participants", "run_names", "atlas", "cache_dir"]
_INPUTS = [*_FILES, *(name for name, _ in _DESIGN), "screened", "not_applicable", "sources", "about", "region_names"]
_RESULTS = [
    ("metrics_file", "metrics_file"),
    ("predictions_file", "predictions_file"),
    ("folds_file", "folds_file"),
    ("sites_file", "sites_file"),
    ("permutations_file", "permutations_file"),
    ("covariates_file", "covariates_file"),
    ("classes_file", "classes_file"),
    ("extreme_values_file", "extreme_values_file"),
    ("lookalikes_file", "lookalikes_file"),
    ("learning_curve_file", "learning_curve_file"),
]
_MODEL = [
    ("model_file", "model_file"),
    ("fingerprints_file", "fingerprints_file"),
    ("importance_files", "importance_files"),
    ("kernel_file", "kernel_file"),
    ("calibration_file", "calibration_file"),
    ("export_dir", "export_dir"),
    ("summary", "summary"),
]
_MAPS = [
    ("regions_file", "regions_file"),
    ("connections_file", "connections_file"),
    ("maps_file", "maps_file"),
    ("maps_dir", "maps_dir"),
]
_OUTPUTS = ["kernel_files", "sensitivity_file", *(name for _, name in _RESULTS + _MODEL + _MAPS)]


def init_classification_wf(
    *,
    settings: EvaluationSettings | None = None,
    sensitivity_rates: Sequence[float] | None = None,
    permutation_batches: int = 0,
    export: bool = False,
    omp_nthreads: int = 1,
    mem_gb: float = 2,
    name: str = "classification_wf",
) -> Workflow:
    """Compute each method's kernels, cross-validate all methods on the same folds, and train a model.

    Parameters
    ----------
    settings : EvaluationSettings, optional
        The protocols, folds, permutations and what is done about covariates.
    sensitivity_rates : list of float, optional
        Evaluate ``sttk``, which must be the first method, at each rank and at these extraction rates.
    permutation_batches : int
        Make so many nodes of the permutations, for a cluster. This needs ``cache_dir``.
    export : bool
        Write each method's kernel, the connectomes and the region time series as tables.
    omp_nthreads, mem_gb : number
        The CPUs and the memory of each node.
    name : str
        The workflow's name.

    Inputs
    ------
    factors_files
        For each run, its files of every method, as ``init_features_wf`` gives them.
    participants
        The participant of each run. In a paired design it names a condition of a person.
    labels, targets
        Each participant's class, or else their number.
    positive_class, sites, covariates, families, persons, test_set, prior_model, space
        Optional. They describe the study, as for ``CrossValidate``.
    screened, atlas, about, not_applicable, sources, run_names, cache_dir
        Optional, as for ``CrossValidate`` and ``TrainModel``.
    region_names
        Optional. Each region's name, by its number in the atlas.
    rate_factors_files
        With ``sensitivity_rates``, each run's files of ``sttk`` at those rates.

    Outputs
    -------
    kernel_files
        One for each method. The other outputs are those of ``CrossValidate``, ``TrainModel``, ``MapBrain``
        and ``Sensitivity``.

    Examples
    --------
    >>> init_classification_wf(settings=EvaluationSettings(repeats=2)).list_node_names()
    ['inputnode', 'kernels', 'maps', 'outputnode', 'train', 'validate']
    """
    settings = settings or EvaluationSettings()
    resources = {"n_procs": omp_nthreads, "mem_gb": mem_gb}
    inputnode = Node(IdentityInterface(_INPUTS, mandatory_inputs=False), "inputnode")
    outputnode = Node(IdentityInterface(_OUTPUTS, mandatory_inputs=False), "outputnode")
    kernels = MapNode(ComputeKernel(), "factors_files", name="kernels", **resources)
    validate = set_inputs(Node(CrossValidate(), "validate", **resources), settings)
    train = set_inputs(Node(TrainModel(export=export), "train", **resources), settings)
    maps = set_inputs(Node(MapBrain(), "maps", **resources), settings)

    workflow = Workflow(name)
    # fmt: off
    workflow.connect([
        (inputnode, kernels, [
            (("factors_files", _by_method), "factors_files"),
            ("participants", "participants"),
            ("cache_dir", "cache_dir"),
        ]),
        (inputnode, validate, [
            *_DESIGN,
            ("screened", "screened"),
            ("not_applicable", "not_applicable"),
            ("sources", "sources"),
            ("run_names", "run_names"),
            ("cache_dir", "cache_dir"),
        ]),
        (inputnode, train, [
            *_DESIGN,
            (("factors_files", _by_method), "factors_files"),
            ("participants", "participants"),
            ("run_names", "run_names"),
            ("atlas", "atlas"),
            ("about", "about"),
        ]),
        (inputnode, maps, [*_DESIGN, ("atlas", "atlas"), ("region_names", "region_names")]),
        (kernels, maps, [("kernel_file", "kernel_files")]),
        (kernels, validate, [("kernel_file", "kernel_files")]),
        (kernels, train, [("kernel_file", "kernel_files")]),
        (validate, train, [("predictions_file", "predictions_file"), ("metrics_file", "metrics_file")]),
        (kernels, outputnode, [("kernel_file", "kernel_files")]),
        (validate, outputnode, _RESULTS),
        (train, outputnode, _MODEL),
        (maps, outputnode, _MAPS),
    ])
    if permutation_batches:
        batches = Permute(batches=permutation_batches)
        permute = set_inputs(MapNode(batches, "batch", name="permute", **resources), settings)
        permute.inputs.batch = list(range(permutation_batches))
        workflow.connect([
            (inputnode, permute, [*_DESIGN, ("cache_dir", "cache_dir")]),
            (kernels, permute, [("kernel_file", "kernel_files")]),
            (permute, validate, [("count", "permuted")]),
        ])
    if sensitivity_rates is not None:
        sweep = set_inputs(Node(Sensitivity(rates=list(sensitivity_rates)), "sensitivity", **resources), settings)
        workflow.connect([
            (inputnode, sweep, _DESIGN),
            (kernels, sweep, [("kernel_file", "kernel_files")]),
            (sweep, outputnode, [("sensitivity_file", "sensitivity_file")]),
        ])
    if sensitivity_rates:
        by_rate = MapNode(ComputeKernel(), "factors_files", name="rate_kernels", **resources)
        workflow.connect([
            (inputnode, by_rate, [
                (("rate_factors_files", _by_method), "factors_files"),
                ("participants", "participants"),
                ("cache_dir", "cache_dir"),
            ]),
            (by_rate, sweep, [("kernel_file", "rate_kernel_files")]),
        ])
    # fmt: on
    return workflow


def _by_method(by_run: list) -> list:
    return [list(files) for files in zip(*[[run] if isinstance(run, str) else run for run in by_run], strict=True)]
