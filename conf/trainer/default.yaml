_target_: dem.models.hardware.Hardware
accelerator: auto
precision: 32-true
workers: 0
