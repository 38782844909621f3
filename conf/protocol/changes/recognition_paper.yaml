# @package _global_
model:
  components: 6
  smoothing: 0
  hidden: [3]
  classic: true
  despike: false
