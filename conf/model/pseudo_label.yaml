_target_: dem.models.clustering.PseudoLabelClustering
backbone:
  name: densenet121.tv_in1k
  weights: null
  pretrained: true
trained_stages: 1
views: 2
epochs: 10
batch_size: 32
learning_rate: 0.0003
head_learning_rate: 0.003
init: labels
families: 3
holdout: 0.4
split: droplet
cross_fit: false
