sttk adhd200/NYU out group --add-dataset adhd200/KKI adhd200/WashU --task-id rest reststudy1 reststudy2 reststudy3 \
  --classes "TD=Typically Developing Children" "ADHD=ADHD-Combined,ADHD-Inattentive,ADHD-Hyperactive/Impulsive"
