defaults:
  - simulator: droplets
  - _self_

_target_: dem.data.source.ImageSource
root: null
manifest: null
label: label
control: null
pattern: null
plane: null
skip_unreadable: false
polarity: auto
bit_depth: null
pixel_size_um: null
resample_um: null
mask: null
exclude: []
region: auto
centre: 0.7
