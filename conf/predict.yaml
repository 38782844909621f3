defaults:
  - common
  - data: images
  - trainer: default
  - _self_

_target_: dem.studies.prediction.Prediction
name: predict
run: null

hydra:
  help:
    header: |
      Usage: python -m dem.predict run=DIR data.root=DIR [key=value ...]

      Applies the model of a finished run to new images, or to a new cube (data.cube=FILE).
