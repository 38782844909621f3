# @package _global_
defaults:
  - /study: texture
