from glob import glob
from pathlib import Path

import pandas as pd
from nipype import Function, IdentityInterface, JoinNode, Node, Workflow

from sttk_nipype.settings import EvaluationSettings, FeatureSettings
from sttk_nipype.workflows import init_classification_wf, init_features_wf


def trim(in_file):
    import os

    import nibabel

    nibabel.load(in_file).slicer[..., 4:].to_filename("trimmed.nii")
    return os.path.abspath("trimmed.nii")


runs = sorted(str(Path(path).resolve()) for path in glob("bids/sub-*/func/*_bold.nii.gz"))
people = pd.read_csv("bids/participants.tsv", sep="\t", index_col="participant_id")

own = Node(Function(function=trim), "trim", iterables=("in_file", runs))
features = init_features_wf(methods=["sttk", "sttk-net"], settings=FeatureSettings(timepoints=15, ranks=(1, 2)))
join = JoinNode(IdentityInterface(["files"]), name="join", joinsource="trim", joinfield="files")
classify = init_classification_wf(settings=EvaluationSettings(repeats=2))
classify.inputs.inputnode.participants = [Path(run).name.split("_")[0] for run in runs]
classify.inputs.inputnode.labels = people["group"].to_dict()

workflow = Workflow("lab", base_dir=str(Path("work").resolve()))
workflow.config["execution"]["parameterize_dirs"] = False
workflow.connect(own, "out", features, "inputnode.bold_file")
workflow.connect(features, "outputnode.factors_files", join, "files")
workflow.connect(join, "files", classify, "inputnode.factors_files")
workflow.run()
