densenet:
  _target_: dem.features.deep.Deep
  backbone:
    name: densenet121.tv_in1k
    weights: null
    pretrained: true
  size: 224
  pooling: plain
  views: 1
