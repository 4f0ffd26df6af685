import shutil
from pathlib import Path

import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from helpers import bold_of, table
from studies import image_of, tiny_run

from sttk_nipype import TensorKernel, clean_bold, load_factors, select_timepoints, volume_energy
from sttk_nipype.interfaces import CleanBold, ComputeKernel, ExtractTimeSeries, FactorizeTensor
from sttk_nipype.settings import EvaluationSettings, FeatureSettings
from sttk_nipype.workflows import init_classification_wf, init_features_wf

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def test_each_node_works_alone_on_nifti_images(template_dataset, template_output):
    bold = bold_of(template_dataset, "01")
    cleaned = CleanBold(in_file=bold).run().outputs
    data = nb.load(cleaned.out_file).get_fdata()
    np.testing.assert_array_equal(data, clean_bold(bold).get_fdata())

    in_app = load_factors(next(template_output.glob("sub-01/func/*_factors.npz")))[2]
    count = len(in_app.factors[3])
    extracted = ExtractTimeSeries(in_file=cleaned.out_file, timepoints=count).run().outputs
    assert extracted.volumes == select_timepoints(*volume_energy(data), count).tolist()
    assert nb.load(extracted.out_file).shape == (*data.shape[:3], count)

    factors = FactorizeTensor(in_file=cleaned.out_file, volumes=extracted.volumes, ranks=[2]).run().outputs
    np.testing.assert_allclose(
        np.vstack(load_factors(factors.factors_file)[2].factors), np.vstack(in_app.factors), atol=1e-3
    )


def test_outputs_are_named_after_their_input():
    paths = []
    for seed in range(2):
        image_of(tiny_run(seed)).to_filename(f"run{seed}.nii.gz")
        cleaned = CleanBold(in_file=f"run{seed}.nii.gz").run().outputs
        results = [cleaned, ExtractTimeSeries(in_file=cleaned.out_file).run().outputs]
        for method in ("sttk", "connectome"):
            results.append(FactorizeTensor(in_file=cleaned.scan_file, method=method, ranks=[1]).run().outputs)
        own = [Path(value) for result in results for name, value in result.get().items() if name.endswith("_file")]
        assert all(path.name.startswith(f"run{seed}_") for path in own)
        paths += own
    assert len(set(paths)) == 16 and all(path.exists() for path in paths)


def mask_beside(bold):
    return bold.replace("preproc_bold", "brain_mask")


def test_workflows_join_into_a_users_own_and_equal_the_app(template_dataset, template_output, tmp_path):
    from nipype import IdentityInterface, JoinNode, Node, Workflow

    people = pd.read_csv(template_dataset / "participants.tsv", sep="\t")
    source = Node(IdentityInterface(["bold"]), "source")
    source.iterables = ("bold", sorted(map(str, template_dataset.glob("*/func/*_bold.nii.gz"))))
    count = pd.read_csv(next(template_output.glob("sub-01/func/*energy*.tsv")), sep="\t")["selected"].sum()
    features = init_features_wf(settings=FeatureSettings(timepoints=int(count), ranks=(1, 2)))
    join = JoinNode(IdentityInterface(["files"]), name="join", joinsource="source", joinfield="files")
    classify = init_classification_wf(settings=EvaluationSettings(repeats=2))
    classify.inputs.inputnode.participants = people["participant_id"].tolist()
    classify.inputs.inputnode.labels = dict(zip(people["participant_id"], people["group"], strict=True))
    workflow = Workflow("lab", base_dir=str(tmp_path))
    workflow.config["execution"].update(poll_sleep_duration=0.02, parameterize_dirs=False)
    workflow.connect(source, "bold", features, "inputnode.bold_file")
    workflow.connect(source, ("bold", mask_beside), features, "inputnode.mask_file")
    workflow.connect(features, "outputnode.factors_files", join, "files")
    workflow.connect(join, "files", classify, "inputnode.factors_files")
    workflow.run("MultiProc", {"n_procs": 2})
    predictions = pd.read_csv(next(tmp_path.rglob("predictions.tsv")), sep="\t")
    pd.testing.assert_frame_equal(predictions, table(template_output, "predictions"), check_exact=True)


def factors_of(seed, ranks=(1,), **cleaning):
    image_of(tiny_run(seed)).to_filename("run.nii")
    cleaned = CleanBold(in_file="run.nii", **cleaning).run().outputs.out_file
    return shutil.move(FactorizeTensor(in_file=cleaned, ranks=list(ranks)).run().outputs.factors_file, f"{seed}.npz")


@pytest.mark.parametrize("change", [{"ranks": (1, 2)}, {"smoothing": 4}, {"low_pass": 0.1}])
def test_features_of_different_settings_are_never_mixed(change):
    files = [factors_of(0), factors_of(1), factors_of(2, **change)]
    ComputeKernel(factors_files=files[:2], participants=["a", "b"]).run()
    with pytest.raises(ValueError, match="different settings"):
        ComputeKernel(factors_files=files, participants=["a", "b", "c"]).run()


def test_a_cleaned_image_remembers_its_censored_volumes():
    moved = np.arange(100) % 4 == 1
    pd.DataFrame({"framewise_displacement": np.where(moved, 2, 0.1)}).to_csv("run_motion.tsv", sep="\t", index=False)
    image_of(tiny_run(0, length=100)).to_filename("run.nii")
    clean_bold("run.nii", confounds="run_motion.tsv").to_filename("function.nii.gz")
    node = shutil.move(CleanBold(in_file="run.nii", confounds_file="run_motion.tsv").run().outputs.out_file, "node.nii")
    untouched = CleanBold(in_file=node, smoothing=0, high_pass=0, low_pass=0, detrend=False).run().outputs
    for path in ("function.nii.gz", node, untouched.scan_file, untouched.out_file):
        volumes = ExtractTimeSeries(in_file=path, timepoints=70).run().outputs.volumes
        assert len(volumes) == 70 and not moved[volumes].any()
    with pytest.raises(ValueError, match="75 usable volumes"):
        TensorKernel(timepoints=76).fit(["function.nii.gz"])
    with pytest.raises(ValueError, match="filtered already"):
        CleanBold(in_file=node).run()


@pytest.mark.parametrize("method", ["sttk", "sttk-net", "connectome"])
def test_the_number_of_threads_changes_no_bit(template_dataset, method):
    def arrays(count):
        image = nb.load(bold_of(template_dataset, "01"))
        nb.Nifti1Image(image.get_fdata().repeat(2, 0).repeat(2, 1), image.affine, image.header).to_filename("big.nii")
        scan = CleanBold(in_file="big.nii", num_threads=count).run().outputs.scan_file
        factors = (
            FactorizeTensor(in_file=scan, method=method, ranks=[2, 5], num_threads=count).run().outputs.factors_file
        )
        kernels = ComputeKernel(factors_files=[factors] * 60, participants=list(map(str, range(60))), num_threads=count)
        return dict(np.load(factors)), dict(np.load(kernels.run().outputs.kernel_file))

    np.testing.assert_equal(arrays(1), arrays(3))
