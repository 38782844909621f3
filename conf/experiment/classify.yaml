# @package _global_
# Ridge regression on the pooled stages of frozen DenseNet121, at two scales, and DINOv2. See docs/classification.md.
defaults:
  - /study: classification  # derived from the class in dem/studies/classification/study.py
