"""The whole pipeline on generated videos."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harjax.inference.model import Prediction, load
from harjax.progress import note, progress_bar
from harjax.storage import claim, replacing
from harjax.video.encode import write_video
from harjax.workflows.evaluate import Evaluation, evaluate
from harjax.workflows.figures import ACTIONS, FPS, Figure
from harjax.workflows.prepare import prepare
from harjax.workflows.train import train

_FIGURES = {"train": range(40), "test": range(40, 55)}
_SMALL_AND_QUICK = {
    "window.frames": 6,
    "window.size": 32,
    "augment.min_crop": 0.85,
    "augment.flip": True,
    "encoder.widths": [16, 32, 32],
    "train.epochs": 15,
}
_NOTICE, _TABLE = "GENERATED.txt", "labels.csv"


@dataclass(frozen=True)
class Demo:
    run: Path
    evaluation: Evaluation
    video: Path
    prediction: Prediction


def demo(out: str | os.PathLike[str]) -> Demo:
    """Renders `out`/videos, prepares `out`/data, trains `out`/run, and scores it on figures that it never saw."""
    out = Path(out)
    with claim(out, _NOTICE):
        with replacing(out / _NOTICE) as notice:
            notice.write_text("`harjax demo` generated the videos here. They show no real people.\n")
        note(f"Generating videos of jointed figures in {out / 'videos'}. No real footage is used.")
        video = _render(out / "videos")[-1]
        prepare(out / "videos" / _TABLE, out / "data")
        run = train("da_cnn_bigru", out / "data", out / "run", overrides=_SMALL_AND_QUICK)
    return Demo(run, evaluate(run), video, load(run).predict(video))


def _render(folder: Path) -> list[Path]:
    """Writes the videos in class folders, and a table that adds each one's figure and side."""
    paths, rows = [], ["path,label,group,split"]
    with progress_bar("Rendering", sum(map(len, _FIGURES.values()))) as advance:
        for side, numbers in _FIGURES.items():
            for number in numbers:
                figure = Figure.random(np.random.default_rng(number))
                for take, action in enumerate(ACTIONS, start=1):
                    path = folder / action / f"figure{number:02d}.mp4"
                    paths.append(path)
                    rows.append(f"{action}/{path.name},{action},{path.stem},{side}")
                    if not path.exists():
                        path.parent.mkdir(parents=True, exist_ok=True)
                        with replacing(path) as partial:
                            write_video(partial, figure.perform(action, np.random.default_rng([number, take])), FPS)
                advance()
    (folder / _TABLE).write_text("\n".join(rows) + "\n")
    return paths
