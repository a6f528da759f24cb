"""What a model looked at in one clip, as a picture or a video."""

from pathlib import Path

import numpy as np
from PIL import Image

from harjax.buckets import PathLike
from harjax.data.index import Stream
from harjax.data.sources import as_text
from harjax.data.windows import spread
from harjax.inference.model import Model, Prediction, load
from harjax.inference.saliency import network_views
from harjax.inference.sources import Source, open_clip
from harjax.pipeline.views import HEIGHT, Views, sized
from harjax.reports.explanation import film, sheet
from harjax.storage import replacing
from harjax.video.clips import Clip, FileClip, SelectedClip
from harjax.video.encode import VIDEO_FORMATS, write_video
from harjax.video.skeleton import draw_skeletons
from harjax.workflows.outputs import PICTURE_SUFFIXES, output_path

_COLUMNS, _FILM_FRAMES = 6, 240


def explain(run: PathLike | Model, video: Source, out: PathLike, *, fps: float | None = None) -> Prediction:
    """Draws what a run or a loaded model looked at in a `video`, which is given as to `Model.predict`.

    The suffix of `out` chooses a picture or a video. It returns the prediction that it explains.
    """
    path = output_path(out, "--out", [*PICTURE_SUFFIXES, *VIDEO_FORMATS], [video])
    model, suffix = run if isinstance(run, Model) else load(run), path.suffix.lower()
    clip, stream = open_clip(video, fps, model.run)
    prediction = model.prediction(scored := model.score_parts(clip, stream))
    seconds = (clip.ticks if isinstance(clip, FileClip) else np.arange(len(clip))) / model.run.fps
    if len(scored) > 1 and prediction.label is not None:  # a long video is explained by the part that is surest of it
        label = model.classes.index(prediction.label)
        surest = np.argmax([each[:, label].mean() if isinstance(each, np.ndarray) else -1 for each in scored])
        part = model.lengths.parts(len(clip))[surest]
        clip, seconds = SelectedClip(clip, part), seconds[part.start :]
    views = _views(model, clip, stream, prediction, _FILM_FRAMES if suffix in VIDEO_FORMATS else _COLUMNS)
    name = f"{model.run.recipe.name} on {'an array' if isinstance(video, np.ndarray) else as_text(Path(video).name)}"
    with replacing(path) as partial:
        if suffix in VIDEO_FORMATS:
            rate = max(1, model.run.fps * len(views.frames) / (views.frames[-1] - views.frames[0] + 1))
            write_video(partial, film(views, prediction, name, seconds), rate, VIDEO_FORMATS[suffix])
        else:
            sheet(views, prediction, name, seconds).save(partial, Image.registered_extensions()[suffix])
    return prediction


def _views(model: Model, clip: Clip, stream: Stream, prediction: Prediction, count: int) -> Views:
    recipe = model.run.recipe
    if prediction.label is not None:
        for stage in (recipe.features, recipe.encoder):
            if views := stage.explain(model.pipeline.fixed, clip, stream, count):
                return views
        if recipe.features.is_absent:
            return network_views(model, clip, model.classes.index(prediction.label), count)
    frames, blank = spread(len(clip), count), np.zeros((HEIGHT, HEIGHT, 3), np.uint8)
    pictures = [sized(each) if stream == "frames" else draw_skeletons(blank, each) for each in clip.read(frames)]
    return Views(frames, {"Frames": pictures})
