size:
  _target_: dem.features.size.Size
