_target_: dem.data.scan.ScanSource
cube: null
dataset: null
spectral_axis: null
labels: null
labels_dataset: null
rectangles: []
topography: null
topography_dataset: null
simulator:
  side: 128
  seed: 0
