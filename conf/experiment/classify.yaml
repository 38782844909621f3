# @package _global_
defaults:
  - /study: classification
