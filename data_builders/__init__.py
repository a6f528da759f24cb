"""One TFDS builder a dataset. Each states names, labels, groups and official folds."""

from harjax.data_builders.casia import HarjaxCasia
from harjax.data_builders.hca import HarjaxHca
from harjax.data_builders.hmdb51 import HarjaxHmdb51
from harjax.data_builders.kth import HarjaxKth
from harjax.data_builders.published import PublishedBuilder
from harjax.data_builders.registered import register_dataset
from harjax.data_builders.ucf import HarjaxUcf11, HarjaxUcf50, HarjaxUcf101
from harjax.data_builders.ut import HarjaxUtInteraction, HarjaxUtTower
from harjax.data_builders.weizmann import HarjaxWeizmann

PUBLISHED: dict[str, type[PublishedBuilder]] = {
    "ucf101": HarjaxUcf101,
    "ucf50": HarjaxUcf50,
    "ucf11": HarjaxUcf11,
    "hmdb51": HarjaxHmdb51,
    "kth": HarjaxKth,
    "weizmann": HarjaxWeizmann,
    "ut_interaction": HarjaxUtInteraction,
    "ut_tower": HarjaxUtTower,
    "casia": HarjaxCasia,
    "hca": HarjaxHca,
}
for _name, _builder in PUBLISHED.items():
    register_dataset(_name)(_builder)
