# @package _global_
defaults:
  - /classification
  - /features: [densenet_texture, dinov2_texture]
  - /classifier: [ridge]
  - _self_

name: classify
pipelines: [all/ridge]
