dinov2_texture:
  _target_: dem.features.deep.Deep
  backbone:
    name: vit_small_patch14_dinov2.lvd142m
    weights: null
    pretrained: true
  size: 224
  pooling: texture
  views: 4
