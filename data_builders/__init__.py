"""One TFDS builder a dataset. Each states names, labels, groups and official folds."""

from harjax.data.builder import VideoDatasetBuilder
from harjax.data_builders.folders import HarjaxFolders
from harjax.data_builders.ucf101 import HarjaxUcf101

BUILDERS: dict[str, type[VideoDatasetBuilder]] = {"folders": HarjaxFolders, "ucf101": HarjaxUcf101}
