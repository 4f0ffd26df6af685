"""From a raw run to template space."""

from nipype import IdentityInterface, Node, Workflow

from .. import interfaces as steps

_INPUTS = [
    "bold_file",
    "t_r",
    "dummy_scans",
    "slice_timing",
    "slice_encoding_direction",
    "t1w_file",
    "t1w_transform_file",
    "fieldmap_file",
    "magnitude_file",
    "echo_time_difference",
    "fieldmap_units",
    "phase_encoding_direction",
    "total_readout_time",
    "metadata",
]
_OUTPUTS = [
    "bold_file",
    "mask_file",
    "confounds_file",
    "t_r",
    "start_time",
    "blank_volumes",
    "t1w_transform_file",
    "views_file",
    "quality",
    "distortion_quality",
]


def init_preproc_wf(*, name: str = "preproc_wf") -> Workflow:
    """Realign a run, correct its slice timing and distortion, and normalise it, with one resampling.

    Parameters
    ----------
    name : str
        The workflow's name.

    Returns
    -------
    nipype.Workflow
        A run whose registration fails raises ``Excluded``.

    Notes
    -----
    Only ``bold_file`` is needed. The fields of ``inputnode`` are:

    bold_file
        The raw run.
    t_r
        The repetition time in seconds, in place of the header's.
    dummy_scans
        The number of non-steady-state volumes. By default, those that are too bright.
    slice_timing, slice_encoding_direction
        BIDS's ``SliceTiming`` and ``SliceEncodingDirection``.
    t1w_file
        A T1w, or a list of which the first that registers is used.
    t1w_transform_file
        In place of ``t1w_file``, the output of that name from another run of the same person.
    fieldmap_file, magnitude_file
        A phase difference or a ready field map, and its magnitude image.
    echo_time_difference
        For a phase difference, ``EchoTime2`` minus ``EchoTime1`` in seconds.
    fieldmap_units
        BIDS's ``Units``. A ready field map needs ``"Hz"``, ``"rad/s"`` or ``"T"``. A phase difference may also have
        ``"rad"`` or ``"deg"``; without units, its range is taken to be 2π.
    phase_encoding_direction, total_readout_time
        For either, BIDS's ``PhaseEncodingDirection`` and ``TotalReadoutTime`` of the run.
    metadata
        The run's sidecar as a dictionary, from which those two are derived where they are not given.

    The fields of ``outputnode`` are:

    bold_file, mask_file, confounds_file, t_r
        The run in template space and what belongs to it, for ``init_features_wf``.
    start_time
        After slice-timing correction, the time of the first volume in seconds, which is BIDS's ``StartTime``.
    blank_volumes
        The volumes without signal, counted from 0. They are zero in ``bold_file``.
    t1w_transform_file
        The registration of the T1w, if one registered.
    views_file
        Slices that show the registration.
    quality, distortion_quality
        The measures of the registration, and those of the distortion correction.

    Examples
    --------
    >>> workflow = init_preproc_wf()
    >>> workflow.inputs.inputnode.bold_file = "sub-01_task-rest_bold.nii.gz"
    >>> "resample" in workflow.list_node_names()
    True
    """
    inputnode = Node(IdentityInterface(_INPUTS, mandatory_inputs=False), "inputnode")
    outputnode = Node(IdentityInterface(_OUTPUTS, mandatory_inputs=False), "outputnode")
    prepare = Node(steps.PrepareBold(), "prepare")
    anatomy = Node(steps.RegisterT1w(), "register_t1w")
    realign = Node(steps.EstimateMotion(), "realign")
    timing = Node(steps.CorrectSliceTiming(), "slice_timing")
    distortion = Node(steps.EstimateDistortion(), "distortion")
    register = Node(steps.RegisterBold(), "register")
    warp = Node(steps.EstimateWarp(), "warp")
    resample = Node(steps.ResampleBold(), "resample")
    confounds = Node(steps.ComputeConfounds(), "confounds")

    workflow = Workflow(name)
    # fmt: off
    workflow.connect([
        (inputnode, prepare, [("bold_file", "in_file"), ("t_r", "t_r"), ("dummy_scans", "dummy_scans")]),
        (inputnode, anatomy, [("t1w_file", "in_file"), ("t1w_transform_file", "transform_file")]),

        (inputnode, realign, [("bold_file", "source_file")]),
        (prepare, realign, [("out_file", "in_file"), ("reference_file", "reference_file")]),

        (inputnode, timing, [("bold_file", "source_file"),
                             ("slice_timing", "slice_timing"),
                             ("slice_encoding_direction", "slice_encoding_direction")]),
        (prepare, timing, [("out_file", "in_file"),
                           ("t_r", "t_r"),
                           ("dummy_scans", "dummy_scans"),
                           ("blank_volumes", "blank_volumes")]),

        (inputnode, distortion, [("bold_file", "source_file"),
                                 ("fieldmap_file", "fieldmap_file"),
                                 ("magnitude_file", "magnitude_file"),
                                 ("echo_time_difference", "echo_time_difference"),
                                 ("fieldmap_units", "fieldmap_units"),
                                 ("phase_encoding_direction", "phase_encoding_direction"),
                                 ("total_readout_time", "total_readout_time"),
                                 ("metadata", "metadata")]),
        (prepare, distortion, [("reference_file", "reference_file")]),

        (inputnode, register, [("bold_file", "source_file")]),
        (prepare, register, [("reference_file", "distorted_file")]),
        (distortion, register, [("reference_file", "reference_file"), ("magnitude_file", "magnitude_file")]),
        (anatomy, register, [("transform_file", "t1w_transform_file")]),

        (inputnode, warp, [("bold_file", "source_file")]),
        (register, warp, [("transform_file", "transform_file")]),

        (inputnode, resample, [("bold_file", "source_file")]),
        (prepare, resample, [("t_r", "t_r"), ("blank_volumes", "blank_volumes")]),
        (timing, resample, [("out_file", "in_file")]),
        (realign, resample, [("motion_file", "motion_file")]),
        (distortion, resample, [("shifts_file", "shifts_file"), ("shift_axis", "shift_axis")]),
        (warp, resample, [("transform_file", "transform_file")]),

        (prepare, confounds, [("dummy_scans", "dummy_scans"), ("blank_volumes", "blank_volumes")]),
        (realign, confounds, [("motion_file", "motion_file")]),
        (resample, confounds, [("out_file", "in_file"), ("mask_file", "mask_file")]),

        (prepare, outputnode, [("t_r", "t_r"), ("blank_volumes", "blank_volumes")]),
        (timing, outputnode, [("start_time", "start_time")]),
        (anatomy, outputnode, [("transform_file", "t1w_transform_file")]),
        (distortion, outputnode, [("quality", "distortion_quality")]),
        (register, outputnode, [("quality", "quality"), ("views_file", "views_file")]),
        (resample, outputnode, [("out_file", "bold_file"), ("mask_file", "mask_file")]),
        (confounds, outputnode, [("confounds_file", "confounds_file")]),
    ])
    # fmt: on
    return workflow
