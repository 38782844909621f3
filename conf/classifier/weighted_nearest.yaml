weighted_nearest:
  _target_: dem.models.classifiers.Nearest
  scaled: true
  weighted: true
