# @package _global_
# The published procedure. What it changes in an experiment is in changes/<experiment>_paper.yaml.
