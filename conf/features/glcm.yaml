glcm:
  _target_: dem.features.glcm.GLCM
  distances:
  - 1
  by_angle: false
