# @package model.optimizer
_target_: torch.optim.SGD
momentum: 0.9
