defaults:
  - common
  - study/measurement
  - launcher: none
  - _self_

hydra:
  help:
    header: |
      Usage: python -m dem.measure data.root=DIR [key=value ...]

      Writes features.csv, a row an image. With a subfolder a variant, the report tests each measurement.
