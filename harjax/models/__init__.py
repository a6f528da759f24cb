"""Flax modules. They need only JAX, Flax and chex."""

from harjax.models.cnn3d import CNN3D, CNN3DSettings
from harjax.models.da_cnn import DualAttentionCNN, DualAttentionSettings
from harjax.models.inbrwsa import InBRwSA, InBRwSASettings
from harjax.models.light_pose import LightPose
from harjax.models.mean import MeanHead, MeanSettings
from harjax.models.network import ActionNetwork
from harjax.models.recurrent import RecurrentHead, RecurrentSettings
from harjax.models.resnet import ResNet, ResNetArchitecture
from harjax.models.shallow import ShallowNetwork
from harjax.models.vgg_pose import VGGPose
from harjax.models.vit import VisionTransformer, ViTArchitecture
