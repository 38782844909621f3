colour:
  _target_: dem.features.colour.Colour
  size: 256
