# @package _global_
defaults:
  - /study: regression
