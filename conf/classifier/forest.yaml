forest:
  _target_: dem.models.classifiers.Forest
  trees: 200
