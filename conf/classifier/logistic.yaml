logistic:
  _target_: dem.models.classifiers.Logistic
  c: 1
