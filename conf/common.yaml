defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

output_dir: null
cache_dir: null
cache_limit_gb: 20

hydra:
  # Hydra writes nothing: a study checks its folder first, and then stores the config itself.
  run:
    dir: .
  output_subdir: null
