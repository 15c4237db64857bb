# A profile of your own is a YAML file with any of these keys. Without partition or account, SLURM's default holds.
partition: null
account: null
# Of the worker jobs:
jobs: 8
cores: 16
memory: 32GiB
walltime: 1h
# For each job of the stages that compute. With any, --device is gpu by default.
gpus: 0
# What differs in those jobs: partition, account, jobs, cores, memory, walltime, setup or directives.
gpu_jobs: {}
# The network between the nodes, such as ib0. Without it, that of the driver node's host name.
interface: null
# Shell lines that run first in every job, such as `module load python`.
setup: []
# More options for sbatch, such as `--qos=short`.
directives: []
# The job that runs the flow and trains the model. Its own setup lines follow those above.
# It takes cores, memory, walltime, resubmissions and setup.
driver: {}
