sttk-import athena athena-bids --input-type cleaned --space NIHPD \
  --pattern "{site}/{subject}/sfnwmrda{subject}_session_{session}_rest_{run}.nii.gz"
sttk athena-bids out group --labels athena/NYU/NYU_phenotypic.csv athena/KKI/KKI_phenotypic.csv \
  --classes TD=0 ADHD=1,2,3 --where "QC_Rest_{run}=1"
