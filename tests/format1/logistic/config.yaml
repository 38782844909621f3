name: classify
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
  exclude: []
  region: image
  centre: 0.7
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
  simulator:
    seed: 0
    variants: 2
    droplets: 6
    days: 0
    width: 160
    height: 128
    effect: 1.0
    day_effect: 0.3
    flask_effect: 0.2
preparation:
  method: paraboloid
  radius: 50.0
  threshold_floor: 15
  highlights: 0.01
crop:
  to: image
  margin: 0.05
  sampling:
    size: 128
    per_image: 8
    candidates: 400
    max_overlap: 0.3
    max_skewness_sd: 0.95
    max_skewness_slope: 0.51
    min_foreground: 0.05
    outlier_components: 5
    outlier_quantile: 0.999
features:
  glcm:
    kind: glcm
    distances:
    - 1
    by_angle: false
  fractal:
    kind: fractal
    window: 31
    largest_box: 64
  lbp:
    kind: lbp
    size: 256
    points: 8
    radius: 1.0
    method: uniform
classifier:
  logistic:
    kind: logistic
    c: 1.0
pipelines:
- all/logistic
keep: null
evaluator:
  permutations: 9999
  resamples: 1000
  seed: 0
  folds: 5
  repeats: 1
  train_per_class: null
  critical: []
grouping:
  features: []
  algorithms:
  - k-means
  - average linkage
  - spectral
  - random
  scaled: true
  per_class: null
  repeats: 5
profile: null
