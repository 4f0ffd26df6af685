from sttk_nipype import load_model

stem = "bids/sub-01/func/sub-01_task-rest_space-MNI152NLin2009cAsym_desc-"
model = load_model("out/group/main/model.npz")
table = model.predict([stem + "preproc_bold.nii.gz"], masks=[stem + "brain_mask.nii.gz"])
