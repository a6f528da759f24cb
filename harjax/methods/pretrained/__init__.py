"""Pretrained image models as encoders: ViT, DINOv2 and the ResNets."""

from harjax.methods.pretrained.encoder import PretrainedEncoder
