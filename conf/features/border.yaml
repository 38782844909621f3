border:
  _target_: dem.features.border.Border
