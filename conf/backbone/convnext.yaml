# @package model.backbone
name: convnext_tiny.fb_in22k
