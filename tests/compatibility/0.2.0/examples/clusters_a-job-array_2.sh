sbatch --array=3 run.sh
