"""What the pose network saw, and which people were followed."""

import cv2
import jax.numpy as jnp
import numpy as np

from harjax.data.index import Stream
from harjax.data.windows import spread
from harjax.methods.pose.estimator import PoseEstimator
from harjax.methods.pose.tracking import Tracks, track
from harjax.models.light_pose import MAPS, STRIDE
from harjax.models.motion_history import DURATION, motion_history
from harjax.pipeline.fixed import FixedStages
from harjax.pipeline.views import HEIGHT, Views, coloured, overlaid, sized
from harjax.video.clips import Clip
from harjax.video.skeleton import JOINTS, draw_skeletons


def pose_views(stages: FixedStages, clip: Clip, stream: Stream, count: int) -> Views:
    sampled = np.array(stages.frames_at_rate(len(clip)))
    taken = clip.read(sampled.tolist())
    skeletons = list(taken if stream == "keypoints" else stages.encode(taken))
    tracks = track(skeletons)
    chosen = np.array(spread(len(tracks.places), count))
    frames, rows = sampled[tracks.first_frame + chosen].tolist(), {}
    pictures = [np.zeros((HEIGHT, HEIGHT * 16 // 9, 3), np.uint8)] * len(frames)
    if stream == "frames":
        pictures, estimator = [sized(frame) for frame in clip.read(frames)], stages.frozen_encoder
        assert isinstance(estimator, PoseEstimator)
        outputs = [_over_picture(each, pictures[0], estimator.height) for each in estimator.outputs(clip.read(frames))]
        rows["Confidence maps"] = [
            overlaid(p, each[..., :JOINTS].max(-1)) for p, each in zip(pictures, outputs, strict=True)
        ]
        rows["Affinity fields, coloured by direction"] = list(map(_with_fields, pictures, outputs))
    rows["The actors' smoothed skeletons, and in white what was detected"] = [
        draw_skeletons(
            draw_skeletons(picture, skeletons[tracks.first_frame + place], (255, 255, 255)), tracks.places[place]
        )
        for picture, place in zip(pictures, chosen, strict=True)
    ]
    rows["Motion history of the skeletons"] = [_history(tracks, place, np.zeros_like(pictures[0])) for place in chosen]
    return Views(frames, rows, (sampled[tracks.first_frame + np.arange(len(tracks.places))], tracks.motion))


def _over_picture(output: np.ndarray, picture: np.ndarray, working_height: int) -> np.ndarray:
    """The part of a canvas's output that lies over the frame, at half the picture's size."""
    size, cells_a_pixel = np.array(picture.shape[1::-1]) // 2, working_height / STRIDE / (HEIGHT // 2)
    corner = (np.array(output.shape[1::-1]) - 1) / 2 - (size - 1) / 2 * cells_a_pixel
    to_cells, flags = np.column_stack([np.eye(2) * cells_a_pixel, corner]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.dstack(
        [cv2.warpAffine(plane, to_cells, size.tolist(), flags=flags) for plane in output.transpose(2, 0, 1)]
    )


def _with_fields(picture: np.ndarray, output: np.ndarray) -> np.ndarray:
    vectors = output[..., MAPS::2] + 1j * output[..., MAPS + 1 :: 2]
    strongest = np.take_along_axis(vectors, np.abs(vectors).argmax(-1)[..., None], -1)[..., 0]
    hsv = np.dstack([np.angle(strongest, deg=True) % 360, np.ones(strongest.shape), np.abs(strongest).clip(0, 1)])
    colours = cv2.resize(cv2.cvtColor(hsv.astype(np.float32), cv2.COLOR_HSV2RGB), picture.shape[1::-1])
    return np.asarray(0.3 * picture.mean(-1, keepdims=True) + 0.7 * 255 * colours, np.uint8)


def _history(tracks: Tracks, place: int, blank: np.ndarray) -> np.ndarray:
    recent = np.arange(place - DURATION, place + 1).clip(0)
    drawn = np.stack([draw_skeletons(blank, tracks.places[each], (255, 255, 255))[..., 0] > 127 for each in recent])
    return coloured(np.asarray(motion_history(jnp.asarray(drawn))[-1]) / DURATION)
