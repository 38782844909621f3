# @package _global_
defaults:
  - override /hydra/launcher: submitit_slurm

launcher:
  partition: null
  account: null
  minutes: 120
  memory_gb: 16
  cpus: 4  # a process
  gpus: ${trainer.devices}  # a node; 0 for none
  requeues: 10  # after the time limit; a pre-empted job is always requeued

hydra:
  launcher:
    name: dem
    submitit_folder: ${hydra.sweep.dir}/%j
    partition: ${launcher.partition}
    account: ${launcher.account}
    timeout_min: ${launcher.minutes}
    mem_gb: ${launcher.memory_gb}
    cpus_per_task: ${launcher.cpus}
    nodes: ${trainer.num_nodes}
    tasks_per_node: ${trainer.devices}
    max_num_timeout: ${launcher.requeues}
    setup:
      - export SRUN_CPUS_PER_TASK=${launcher.cpus}  # from SLURM 22.05 to 23.10, srun does not inherit it
    additional_parameters:
      requeue: true
