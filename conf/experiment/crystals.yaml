# @package _global_
# Sigdel et al. (2015)
defaults:
  - /study: classification
  - _self_
  - override /features: [crystal_regions, crystal_lines]
  - override /classifier: [tree, forest]
  - override /data/simulator: crystals

name: crystals
paper: sigdel2015
pipelines: [each/tree, all/tree, each/forest, all/forest]
keep: all/forest
evaluator:
  folds: 10
  critical: [small, large]
