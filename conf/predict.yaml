defaults:
  - common
  - data: images
  - trainer: default
  - launcher: none
  - _self_

_target_: dem.studies.prediction.prediction
name: predict
run: null
data:
  _target_: builtins.dict  # images or a cube: `prediction` decides
  cube: null
  dataset: null
  spectral_axis: null
  labels: null
  labels_dataset: null
  topography: null
  topography_dataset: null

hydra:
  help:
    header: |
      Usage: python -m dem.predict run=DIR data.root=DIR [key=value ...]

      Applies the model of a finished run to new images, or to a new cube (data.cube=FILE).
