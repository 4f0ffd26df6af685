sttk replication out predict --model out/group/main/model.npz --labels replication.tsv
