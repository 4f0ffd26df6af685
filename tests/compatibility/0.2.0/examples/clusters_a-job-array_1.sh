basename -a bids/sub-*/ > people.txt
cat > run.sh <<'END'
#!/bin/sh
#SBATCH --job-name=sttk-runs --cpus-per-task=1 --mem=2G --time=30
sttk bids out participant --config-file study.toml --participant-label "$(sed -n "${SLURM_ARRAY_TASK_ID}p" people.txt)"
END
array=$(sbatch --parsable --array="1-$(wc -l < people.txt)" run.sh)
sbatch --dependency="afterany:$array" --cpus-per-task=2 --mem=4G --time=120 \
  --wrap="sttk bids out group --config-file study.toml"
