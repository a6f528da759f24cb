"""Skeletons from part affinity fields, a descriptor of them, and an SVM cascade (Ahmed, Yousaf and Yasin, 2021)."""

from harjax.methods.pose.cascade import SVMCascade
from harjax.methods.pose.descriptor import PoseDescriptor, TrackFeatures
from harjax.methods.pose.encoder import PoseEncoder
