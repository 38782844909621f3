# @package _global_
# Do the variants differ, in which textures, and how fractal are those? After Acuña et al. (2022); see docs/texture.md.
# dem.TextureStudy takes its defaults from this file too. `--help` adds the keys that all studies share.
defaults:
  - /study: texture  # derived from the class in dem/studies/texture/study.py
  - _self_
  - /model: null
  - override /backbone: densenet
  - override /module: patch_classifier
  - override /optimizer: adamw
  - override /augmentation: flips_and_gamma
  - override /features: [patch_glcm, patch_gabor]  # the handcrafted baselines

# 1. Subtract each image's background, as ImageJ does.
preparation:
  method: paraboloid
  radius: 50.0

# 2. Draw square patches, and keep those that are full of texture.
sampling:
  size: 128
  per_image: 8
  candidates: 400
  max_overlap: 0.3
  max_skewness_sd: 0.95
  max_skewness_slope: 0.51  # degrees
  min_foreground: 0.05
  outlier_components: 5
  outlier_quantile: 0.999

# 3. Train the network on the variants, and then in rounds on its own predictions, until each patch has a cluster.
model:
  init: labels
  holdout: 0.4
  split: droplet
  trained_stages: 0  # only a linear head
  epochs: 10
  batch_size: 32
  learning_rate: 3.0e-4
  head_learning_rate: 3.0e-3
  label_smoothing: 0.1

# 4. Measure each patch's local connected fractal dimension, and compare the clusters and the variants.
evaluator:
  window: 31
