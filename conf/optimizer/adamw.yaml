# @package model.optimizer
_target_: torch.optim.AdamW
