"""From one aligned run to its features."""

from collections.abc import Sequence

from nipype import IdentityInterface, Merge, Node, Workflow

from ..interfaces import CleanBold, ExtractTimeSeries, FactorizeTensor
from ..interfaces.base import set_inputs
from ..methods import get_method
from ..settings import CleaningSettings, FeatureSettings, Recipe


def init_features_wf(
    *,
    methods: Sequence[str | Recipe] = ("sttk",),
    cleaning: CleaningSettings | None = None,
    settings: FeatureSettings | None = None,
    use_companions: bool = True,
    omp_nthreads: int = 1,
    name: str = "features_wf",
) -> Workflow:
    """Clean a run once, and compute each method's features from it.

    Runs can be compared if they share a grid and ``settings.timepoints``.

    Parameters
    ----------
    methods : list of str or Recipe
        The methods. One that is given as a ``Recipe`` has settings of its own.
    cleaning : CleaningSettings, optional
        How the run is cleaned.
    settings : FeatureSettings, optional
        What the methods keep of it.
    use_companions : bool
        As for :func:`sttk_nipype.clean_bold`.
    omp_nthreads : int
        The CPUs of each node.
    name : str
        The workflow's name.

    Inputs
    ------
    bold_file
        An aligned run.
    mask_file, confounds_file, t_r, grid
        Optional, as for ``CleanBold``.

    Outputs
    -------
    factors_files
        One for each method.
    energy_file
        Of the first method that extracts volumes.
    scan_file, quality
        From ``CleanBold``.

    Examples
    --------
    >>> init_features_wf(methods=["sttk-net"]).list_node_names()
    ['clean', 'collect', 'factorize_sttknet', 'inputnode', 'outputnode']
    """
    workflow = Workflow(name)
    optional = ["mask_file", "confounds_file", "t_r", "grid"]
    inputnode = Node(IdentityInterface(["bold_file", *optional], mandatory_inputs=False), "inputnode")
    outputs = ["factors_files", "energy_file", "scan_file", "quality"]
    outputnode = Node(IdentityInterface(outputs, mandatory_inputs=False), "outputnode")
    clean = Node(CleanBold(write_nifti=False, use_companions=use_companions), "clean", n_procs=omp_nthreads)
    set_inputs(clean, cleaning or CleaningSettings())
    collect = Node(Merge(len(methods)), "collect", run_without_submitting=True)
    # fmt: off
    workflow.connect([
        (inputnode, clean, [
            ("bold_file", "in_file"),
            ("mask_file", "mask_file"),
            ("confounds_file", "confounds_file"),
            ("t_r", "t_r"),
            ("grid", "grid"),
        ]),
        (clean, outputnode, [("scan_file", "scan_file"), ("quality", "quality")]),
        (collect, outputnode, [("out", "factors_files")]),
    ])
    # fmt: on

    extractors = []
    for number, method in enumerate(methods, 1):
        recipe = Recipe(method, settings or FeatureSettings()) if isinstance(method, str) else method
        factorize = Node(FactorizeTensor(method=recipe.method), f"factorize_{recipe.label}", n_procs=omp_nthreads)
        workflow.connect(clean, "scan_file", set_inputs(factorize, recipe.settings), "in_file")
        workflow.connect(factorize, "factors_file", collect, f"in{number}")
        if get_method(recipe.method).extracts:
            interface = ExtractTimeSeries(method=recipe.method, write_nifti=False)
            extract = Node(interface, f"extract_{recipe.label}", n_procs=omp_nthreads)
            extract.inputs.lenient = bool(recipe.variant)
            workflow.connect(clean, "scan_file", set_inputs(extract, recipe.settings), "in_file")
            workflow.connect(extract, "volumes", factorize, "volumes")
            extractors.append(extract)
    if extractors:
        workflow.connect(extractors[0], "energy_file", outputnode, "energy_file")
    return workflow
