# @package _global_
# Kim et al. (2012)
defaults:
  - /classification
  - /features: [colour, lbp, gabor, size]
  - /classifier: [nearest, weighted_nearest]
  - override /data/simulator: stains
  - _self_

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
