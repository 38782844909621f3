# @package model.augmentation
_target_: albumentations.NoOp
