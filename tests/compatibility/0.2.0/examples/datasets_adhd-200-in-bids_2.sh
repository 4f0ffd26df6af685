sttk adhd200/NYU out group --add-dataset adhd200/KKI --labels NYU_phenotypic.csv KKI_phenotypic.csv \
  --classes TD=0 ADHD=1,2,3 --where "QC_Rest_{run}=1"
