"""Networks as plain `nn.Module`s: timm's backbones, pooling, and the Gabor bank."""
