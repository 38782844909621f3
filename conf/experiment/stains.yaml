# @package _global_
# Kim et al. (2012)
defaults:
  - /study: classification
  - _self_
  - override /features: [colour, lbp, gabor, size]
  - override /classifier: [nearest, weighted_nearest]
  - override /data/simulator: stains

name: stains
paper: kim2012
crop:
  to: deposit
pipelines: [each/nearest, all/weighted_nearest]
keep: all/weighted_nearest
evaluator:
  folds: 2
grouping:
  features: [colour]
