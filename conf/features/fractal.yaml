fractal:
  _target_: dem.features.fractal.Fractal
  window: 31
  largest_box: 64
  least_inside: 0.75
