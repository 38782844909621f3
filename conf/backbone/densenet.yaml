# @package model.backbone
name: densenet121.tv_in1k
