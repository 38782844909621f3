# @package _global_
defaults:
  - /study: classification
  - _self_
  - override /features: [colour, lbp, gabor, gabor_centred, size, intensity, glcm, fractal, radial, crystal_regions,
                         crystal_lines, densenet, dinov2, densenet_texture, densenet_detail, dinov2_texture, radam, border]
  - override /classifier: [logistic, ridge, fine_tuned]

name: compare
pipelines:
  - each/logistic
  - colour+lbp+gabor/logistic
  - densenet_texture+densenet_detail+dinov2_texture/ridge
  - pixels/fine_tuned
learning_curve: true
evaluator:
  repeats: 3
