gabor:
  _target_: dem.features.gabor.Gabor
  size: 256
  scales: 4
  orientations: 6
