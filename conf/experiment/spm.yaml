# @package _global_
# Nikiforov et al. (2009)
defaults:
  - /data: cube
  - /model: recognition
  - /trainer: default

_target_: dem.studies.recognition.RecognitionStudy
name: spm
