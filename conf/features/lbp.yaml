lbp:
  _target_: dem.features.lbp.LBP
  size: 256
  points: 8
  radius: 1
  method: uniform
