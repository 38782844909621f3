# @package _global_
defaults:
  - /data: images
  - /preparation: default
  - /sampling: full_texture
  - /model: pseudo_label
  - /evaluator: texture
  - /trainer: default

_target_: dem.studies.texture.TextureStudy
name: vaq
