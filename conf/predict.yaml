defaults:
  - common
  - study/prediction
  - launcher: none
  - _self_

hydra:
  help:
    header: |
      Usage: python -m dem.predict run=DIR data.root=DIR [key=value ...]

      Applies the model of a finished run to new images, or to a new cube (data.cube=FILE).
