plugin: SLURM
plugin_args:
  sbatch_args: --partition=normal --time=60
  max_jobs: 200
