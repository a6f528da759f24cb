"""PyTorch's usual input pipelines for DA-CNN: a DataLoader over videos, or over frames extracted as JPEG files."""

from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, RandomSampler

from benchmarks.peers import Setting, torch_work
from benchmarks.torch_layers import Weights
from benchmarks.turns import Work
from harjax.process import usable_cores
from harjax.video.containers import VIDEO_SUFFIXES

_FRAMES, _SIZE = 16, 112


def _videos(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in VIDEO_SUFFIXES)


def extract_frames(videos: Path, out: Path) -> None:
    for path in _videos(videos):
        (folder := out / path.parent.name / path.stem).mkdir(parents=True)
        with av.open(path) as container:
            for number, frame in enumerate(container.decode(video=0)):
                cv2.imwrite(
                    str(folder / f"{number:06d}.jpg"), frame.to_ndarray(format="bgr24"), [cv2.IMWRITE_JPEG_QUALITY, 90]
                )


class Clips(Dataset):
    """A random frame from each of 16 parts. Only those are converted, and JPEGs are decoded at half size."""

    def __init__(self, folder: Path) -> None:
        self.paths = _videos(folder) or sorted(folder.glob("*/*"))
        self.classes = sorted({path.parent.name for path in self.paths})
        self.images = {path: sorted(map(str, path.iterdir())) for path in self.paths if path.is_dir()}

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, number: int) -> tuple[np.ndarray, int]:
        cv2.setNumThreads(1)
        path = self.paths[number]
        if images := self.images.get(path):
            pictures: list[Any] = [cv2.imread(image, cv2.IMREAD_REDUCED_COLOR_2) for image in self._chosen(images)]
            pictures = [cv2.cvtColor(cv2.resize(each, (_SIZE, _SIZE)), cv2.COLOR_BGR2RGB) for each in pictures]
        else:
            with av.open(path) as container:
                frames = self._chosen(list(container.decode(video=0)))
            pictures = [frame.to_ndarray(format="rgb24", width=_SIZE, height=_SIZE) for frame in frames]
        return np.stack(pictures), self.classes.index(path.parent.name)

    def _chosen(self, frames: list[Any]) -> list[Any]:
        places = (torch.arange(_FRAMES) + torch.rand(_FRAMES)) * len(frames) / _FRAMES
        return [frames[min(int(place), len(frames) - 1)] for place in places]


def work(source: Path, params: Weights, setting: Setting, platform: str) -> Work:
    frames = np.zeros((setting.batch, _FRAMES, _SIZE, _SIZE, 3), np.uint8)
    peer = torch_work(
        "da_cnn", "training", params, {"frames": frames, "labels": np.zeros(setting.batch)}, setting, platform
    )
    clips = Clips(source)
    sampler = RandomSampler(clips, replacement=True, num_samples=10**8)
    batches = iter(
        DataLoader(clips, setting.batch, sampler=sampler, num_workers=usable_cores(), pin_memory=platform == "gpu")
    )
    return lambda count: peer(count, batches)
