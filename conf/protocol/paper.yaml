# @package _global_
defaults:
  - paper/${experiment}
