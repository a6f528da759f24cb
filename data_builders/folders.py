"""Class folders of videos, frame images or keypoints, with or without train, val and test folders above them."""

from pathlib import Path

from harjax.data.sources import Sample, files_in, is_video, note_left_out, nothing_found, side_named, stream_of
from harjax.data_builders.lists.formats import LIST_SUFFIXES
from harjax.errors import HarjaxError, first_few
from harjax.progress import note
from harjax.video.files import footage_at
from harjax.video.footage import Footage
from harjax.video.frame_names import is_image
from harjax.video.images import FrameImages, is_animated
from harjax.video.keypoints import OPENPOSE_SUFFIX, Keypoints, holds_keypoints, is_keypoints

_LAYOUT = """\
<class>/<video>, <class>/<clip>/<frame images or OpenPose JSON>, or <class>/<keypoints>.npy
with or without train/, val/ and test/ above the classes;
or a CSV with the columns path and label; or a published dataset, named with --dataset"""


def read_folders(source: Path) -> list[Sample]:
    files = files_in([source])
    clips = _find_clips(files)
    root = _below_wrappers(source, [clip.path for clip in clips])
    placed = [(clip, clip.path.relative_to(root).parts) for clip in clips if root in clip.path.parents]
    # A folder of videos called "train", beside "bus", is a class.
    tops = [parts for _, parts in placed if len(parts) > 1]
    has_splits = all(side_named(p[0]) for p in tops) or any(side_named(p[0]) and len(p) > 2 for p in tops)
    if has_splits and (others := sorted({p[0] for p in tops if not side_named(p[0])})):
        splits = sorted({p[0] for p in tops if side_named(p[0])})
        raise HarjaxError(
            f"{root}: are {first_few(splits)} splits, or classes like {first_few(others)}? "
            "Move or rename the odd ones out, or list the videos in a CSV."
        )
    samples = []
    for clip, parts in placed:
        inner = side_named(parts[0]) if has_splits else ()
        below = parts[1:] if inner else parts
        if len(below) > 1:
            side = inner or side_named(root.resolve().name)
            samples.append(Sample("/".join((*side, *below)), below[0], stream_of(clip), official=side))
    if not samples:
        if lists := [str(path) for path in files if path.suffix.lower() in LIST_SUFFIXES - {".txt"}]:
            raise HarjaxError(f"{source} has no class folders. If {first_few(lists)} lists the videos, give that file.")
        raise nothing_found("class folders with videos", [source], _LAYOUT)

    used = {sample.path for sample in samples}
    note_left_out([path for path in files if used.isdisjoint((path, path.parent))], "not footage in a class folder")
    filled = {root / path.relative_to(root).parts[0] for path in used}
    if empty := [path.name for path in sorted(root.glob("[!._]*")) if path.is_dir() and path not in filled]:
        note(f"No videos in the folder(s) {first_few(empty)}.")
    return samples


def _find_clips(files: list[Path]) -> list[Footage]:
    """Every video, and every folder of images that is not a video's own frames or the videos' thumbnails."""
    videos = [path for path in files if is_video(path)]
    stems = {path.with_suffix("") for path in videos}
    folders: dict[Path, list[Path]] = {}
    for path in files:
        if is_image(path) and path.with_suffix("") not in stems:
            folders.setdefault(path.parent, []).append(path)
    # Only a folder's first and last image are opened. An animated one between still ones is refused when it is read.
    mixed = [images for images in folders.values() if is_animated(images[0]) or is_animated(images[-1])]
    animated = [path for images in mixed for path in images if is_animated(path)]
    taken = stems | {path.parent for path in (*videos, *animated)}
    frames = [
        FrameImages.of(images)
        for folder, images in folders.items()
        if folder not in taken and not all(folder.parent / path.stem in stems for path in images)
    ]
    footage = [*map(footage_at, (*videos, *animated)), *(each for each in frames if each.images)]
    return [*footage, *_find_keypoints(files, stems | {clip.path for clip in footage})]


def _find_keypoints(files: list[Path], footage: set[Path]) -> list[Footage]:
    """Those that stand for a clip of their own. Among footage, an array of anything else is no fault."""
    folders = dict.fromkeys(path.parent for path in files if path.name.endswith(OPENPOSE_SUFFIX))
    arrays = [path for path in files if is_keypoints(path) and footage.isdisjoint((path.with_suffix(""), path.parent))]
    return [
        *(Keypoints(folder) for folder in folders if folder not in footage),
        *(Keypoints(path) for path in arrays if not footage or holds_keypoints(path)),
    ]


def _below_wrappers(source: Path, clips: list[Path]) -> Path:
    """Archives unpack into a folder of their own. One folder that holds every clip, two levels down, is no class."""
    root = source
    while True:
        below = [
            parts for clip in clips if clip.is_relative_to(root) and len(parts := clip.relative_to(root).parts) > 1
        ]
        if len({parts[0] for parts in below}) != 1 or min(map(len, below)) < 3:
            return root
        root /= below[0][0]
