ridge:
  _target_: dem.models.classifiers.Ridge
  penalty: 0.02
