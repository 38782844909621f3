fine_tuned:
  _target_: dem.models.classifiers.FineTuned
  backbone:
    name: densenet121.tv_in1k
    weights: null
    pretrained: true
  trained_stages: 1
  views: 2
  epochs: 10
  batch_size: 8
  learning_rate: 0.0003
  head_learning_rate: 0.003
  size: 224
