defaults:
  - common
  - data: images
  - preparation: default
  - crop: default
  - features: [intensity, glcm, fractal]
  - trainer: default
  - launcher: none
  - _self_

_target_: dem.studies.measurement.MeasurementStudy
name: measure
save: []
report: true

hydra:
  help:
    header: |
      Usage: python -m dem.measure data.root=DIR [key=value ...]

      Writes features.csv, a row an image. With a subfolder a variant, the report tests each measurement.
