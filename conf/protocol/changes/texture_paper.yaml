# @package _global_
sampling:
  min_foreground: 0
model:
  split: patch
  trained_stages: all
  label_smoothing: 0
  validation: 0
evaluator:
  paper_statistics: true
