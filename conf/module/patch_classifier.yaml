# @package model.module
_target_: dem.PatchClassifier
