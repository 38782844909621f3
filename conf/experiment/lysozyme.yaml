# @package _global_
# Gorr et al. (2014)
defaults:
  - /study: classification
  - _self_
  - override /features: []
  - override /classifier: [nearest]
  - override /data/simulator: arrays

name: lysozyme
paper: gorr2014
crop:
  to: array
features:
  scales_6: {kind: gabor_centred, scales: 6}
  scales_8: {kind: gabor_centred, scales: 8}
  scales_10: {kind: gabor_centred, scales: 10}
  scales_12: {kind: gabor_centred, scales: 12}
classifier:
  nearest:
    scaled: false
pipelines: [each/nearest]
keep: scales_8/nearest
profile: scales_8
evaluator:
  folds: 2
  repeats: 5
  train_per_class: 10
grouping:
  features: [scales_6, scales_8, scales_10, scales_12]
  algorithms: [k-means]
  scaled: false
  per_class: 20
