# What the experiments of the classification study share.
defaults:
  - data: images
  - preparation: default
  - crop: default
  - evaluator: cross_validation
  - grouping: default
  - trainer: default
  - _self_

_target_: dem.studies.classification.ClassificationStudy
keep: null
profile: null
paper: null
