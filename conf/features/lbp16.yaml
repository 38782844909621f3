lbp16:
  _target_: dem.features.lbp.LBP
  size: 256
  points: 16
  radius: 2
  method: nri_uniform
