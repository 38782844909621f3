# @package _global_
# The published procedure. What it changes in a study is in changes/<study>_paper.yaml.
