# @package _global_
defaults:
  - override /hydra/launcher: joblib

launcher:
  jobs: null  # at a time; by default one a GPU, or one a core up to 4
