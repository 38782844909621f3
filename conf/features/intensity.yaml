intensity:
  _target_: dem.features.intensity.Intensity
