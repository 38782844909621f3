# @package _global_
defaults:
  - /classification
  - /features: [colour, lbp, gabor, gabor_centred, size, intensity, glcm, fractal, crystal_regions, crystal_lines,
                densenet, dinov2, densenet_texture, dinov2_texture, border]
  - /classifier: [logistic, ridge, fine_tuned]
  - _self_

name: compare
pipelines:
  - each/logistic
  - colour+lbp+gabor/logistic
  - densenet_texture+dinov2_texture/ridge
  - pixels/fine_tuned
evaluator:
  repeats: 3
