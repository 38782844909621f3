# @package model.augmentation
_target_: dem.flips_and_gamma
