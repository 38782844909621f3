# @package _global_
# Nikiforov et al. (2009)
defaults:
  - /study: recognition
  - /model: null
