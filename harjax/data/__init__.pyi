from harjax.data.augment import Augmentation as Augmentation
from harjax.data.own_loops import batches as batches
from harjax.data.records import Dataset as Dataset
from harjax.data.windows import Window as Window
