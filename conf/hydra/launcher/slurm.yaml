# A Slurm job for each run of a sweep. Set the partition, and gpus_per_node=1 for a card.
defaults:
  - submitit_slurm

name: peerage
partition: null
gpus_per_node: null
cpus_per_task: 4
mem_gb: 16
timeout_min: 240
array_parallelism: 32
max_num_timeout: 3  # A job that runs out of time is queued again; a network resumes.
