gabor_centred:
  _target_: dem.features.gabor.CentredGabor
  size: 150
  scales: 8
  orientations: 8
