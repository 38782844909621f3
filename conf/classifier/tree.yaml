tree:
  _target_: dem.models.classifiers.Forest
  trees: 1
