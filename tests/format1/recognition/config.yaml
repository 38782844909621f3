name: spm
seed: 0
trainer:
  accelerator: auto
  devices: 1
  nodes: 1
  bf16: false
  resident: false
  fused: false
  compile: false
  workers: 0
data:
  cube: recognition/cube.npy
  dataset: null
  spectral_axis: null
  labels: null
  labels_dataset: null
  rectangles:
  - - 5
    - 0
    - 0
    - 4
    - 4
  - - 7
    - 4
    - 0
    - 4
    - 4
  topography: null
  topography_dataset: null
  simulator:
    side: 128
    seed: 0
model:
  components: null
  smoothing: null
  hidden: null
  classic: false
  despike: true
  epochs: 1
  tolerance: 1.5
  clusters: 3
