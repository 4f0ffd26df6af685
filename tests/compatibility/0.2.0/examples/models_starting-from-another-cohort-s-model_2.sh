sttk abide-fmriprep abide-out group --labels Phenotypic_V1_0b.csv --label-column DX_GROUP \
  --classes ASD=1 Control=2 --methods sttk-net connectome confounds --analysis-name prior
