"""Generated people: silhouettes before a fixed camera, and skeletons."""

import json

import cv2
import numpy as np

from harjax.video.skeleton import LIMBS

# x and y of each joint in body heights, from between the feet, seen from the front.
STANDING = np.array(
    [
        *([0, -0.93], [0, -0.82], [-0.11, -0.82], [-0.15, -0.64], [-0.17, -0.47], [0.11, -0.82], [0.15, -0.64]),
        *([0.17, -0.47], [-0.07, -0.5], [-0.08, -0.26], [-0.09, 0], [0.07, -0.5], [0.08, -0.26], [0.09, 0]),
        *([-0.03, -0.97], [0.03, -0.97], [-0.07, -0.95], [0.07, -0.95]),
    ]
)
ACTIONS = ("kick", "walk", "wave")


def perform(action, seed, length=24):
    """`[T, 18, 2]`. A walker moves right."""
    rng = np.random.default_rng([seed, ACTIONS.index(action)])
    poses = np.tile(STANDING * rng.uniform(0.9, 1.1, 2), (length, 1, 1))
    swing = np.sin(np.arange(length) * rng.uniform(0.4, 0.5) + rng.uniform(0, 6))[:, None]
    if action == "wave":
        poses[:, 6:8] += (swing[..., None] + 1.4) * [[0.05, -0.1], [0.1, -0.23]]
    elif action == "kick":
        poses[:, 12:14] += (swing[..., None] + 1) * [[0.09, -0.07], [0.2, -0.17]]
    else:
        poses[:, [9, 10, 12, 13], 0] += swing * [0.07, 0.15, -0.07, -0.15]
        poses[..., 0] += np.linspace(-0.55, 0.55, length)[:, None]
    return poses


def silhouettes(action, seed, length=24):
    """bool `[T, 72, 96]`."""
    masks = np.zeros((length, 72, 96), np.uint8)
    for mask, pose in zip(masks, np.int32(np.round(perform(action, seed, length) * 50 + (48, 62))), strict=True):
        cv2.polylines(mask, [pose[list(limb)] for limb in LIMBS], False, 1, 4)
    return masks > 0


def backdrop(seed, height=72, width=96):
    blotches = np.random.default_rng(seed).integers(150, 170, (height // 4, width // 4, 3), np.uint8)
    return cv2.resize(blotches, (width, height))


def filmed(masks, seed=0):
    """A dark figure before a pale wall, with sensor noise."""
    frames = np.where(masks[..., None], (60, 30, 40), backdrop(seed, *masks.shape[1:]))
    return (frames + np.random.default_rng(seed).integers(-3, 4, frames.shape)).astype(np.uint8)


def passer_by(seed, length=60):
    """`[T, 120, 160, 3]`: someone wanders and waves before the same wall, whatever the seed."""
    rng, frames = np.random.default_rng(seed), np.tile(backdrop(0, 120, 160), (length, 1, 1, 1))
    path = (80, 100) + (50, 8) * np.sin(np.arange(length)[:, None] * rng.uniform(0.03, 0.08, 2) + rng.uniform(0, 6, 2))
    for frame, pose in zip(frames, perform("wave", seed, length) * 80 + path[:, None], strict=True):
        limbs = [np.int32(16 * pose[list(limb)]) for limb in LIMBS]
        cv2.polylines(frame, limbs, False, (60, 30, 40), 5, cv2.LINE_AA, shift=4)
    return frames


def keypoints(action, seed, length=24):
    """`[T, 2, 18, 3]` in pixels: an actor, and an onlooker to the right."""
    people = np.stack([perform(action, seed, length), np.tile(STANDING + np.array([1.4, 0]), (length, 1, 1))], 1)
    pixels = (
        people * 200 + (250, 300) + np.random.default_rng([seed, ACTIONS.index(action)]).normal(0, 0.5, people.shape)
    )
    return np.concatenate([pixels, np.full((length, 2, 18, 1), 0.9)], -1)


def write_openpose(folder, frames):
    folder.mkdir(parents=True)
    for number, people in enumerate(frames):
        listed = [{"person_id": [-1], "pose_keypoints_2d": person.ravel().tolist()} for person in people]
        (folder / f"clip_{number:012d}_keypoints.json").write_text(json.dumps({"version": 1.3, "people": listed}))
    return folder
