"""The builders on real files, whose layout docs/development.md gives."""

from collections import Counter

import numpy as np
import pytest
from scipy.io import loadmat

import harjax
from harjax.data import Dataset
from harjax.data.protocols import make_split, make_splits
from harjax.data_builders import PUBLISHED
from harjax.data_builders.kth import read_ranges
from tests.support import touch

pytestmark = pytest.mark.samples


def sides(listing):
    return [Counter(sample.official[fold] for sample in listing.samples) for fold in range(3)]


def test_ucf101_sample(samples):
    listing = PUBLISHED["ucf101"].list_samples([samples / "ucf101"])
    assert sides(listing) == [{"train": 162, "test": 63}] * 3


def test_all_of_ucf101_by_its_lists_and_by_its_group_numbers(samples, tmp_path):
    lists = samples / "ucf101/ucfTrainTestlist"
    touch(tmp_path, *(line.split()[0] for path in lists.glob("*list01.txt") for line in path.read_text().splitlines()))
    listing = PUBLISHED["ucf101"].list_samples([tmp_path, lists])
    assert [(fold["train"], fold["test"]) for fold in sides(listing)] == [(9537, 3783), (9586, 3734), (9624, 3696)]
    assert {sample.label for sample in listing.samples} == set((lists / "classInd.txt").read_text().split()[1::2])
    assert listing == PUBLISHED["ucf101"].list_samples([tmp_path])
    assert not listing.caveats


def test_all_of_hmdb51_by_its_lists(samples, tmp_path):
    lists = samples / "hmdb51/testTrainMulti_7030_splits"
    for path in lists.glob("*_split1.txt"):
        touch(tmp_path / path.name.removesuffix("_test_split1.txt"), *path.read_text().split()[::2])
    listing = PUBLISHED["hmdb51"].list_samples([tmp_path, lists])
    assert sides(listing) == [{"train": 3570, "test": 1530, "unused": 1666}] * 3
    for fold in range(3):
        train, test = ({s.group for s in listing.samples if s.official[fold] == side} for side in ("train", "test"))
        assert train.isdisjoint(test)


def test_hmdb51_sample(samples, tmp_path):
    index = harjax.prepare(samples / "hmdb51", tmp_path, dataset="hmdb51")
    assert sorted(video.official[0] for video in index.videos) == ["test", "train", "unused"]


def test_kth(samples, tmp_path):
    ranges = read_ranges(samples / "kth/00sequences.txt")
    assert (len(ranges), sum(map(len, ranges.values()))) == (599, 2391)
    index = harjax.prepare(samples / "kth", tmp_path, dataset="kth")
    assert (len(index.videos), index.skipped) == (24, ())
    video = next(video for video in index.videos if video.name.endswith("handclapping_d1_uncomp.avi frames 103-182"))
    stored = np.stack(list(Dataset(tmp_path).clip(video).read(range(video.lengths["frames"])))).astype(int)
    source = harjax.read_video(samples / "kth/handclapping/person01_handclapping_d1_uncomp.avi")
    errors = [np.abs(stored - source[first : first + 80]).mean() for first in (101, 102, 103)]
    assert np.argmin(errors) == 1


def test_weizmann(samples, tmp_path):
    index = harjax.prepare(samples / "weizmann", tmp_path, dataset="weizmann")
    assert sorted(len(split.test) for split in make_splits(index)) == [10] * 8 + [13]
    videos = {video.name: video for video in index.videos}
    assert videos["run/lena_run1"].lengths == {"frames": 52, "masks": 28}
    assert (videos["run/lyova_run"].lengths, videos["run/lyova_run"].problem) == ({"masks": 36}, "it is truncated")
    expected = loadmat(samples / "weizmann/original_masks.mat")["original_masks"]["eli_jack"].item()
    stored = list(Dataset(tmp_path).clip(videos["jack/eli_jack"], "masks").read(range(expected.shape[-1])))
    np.testing.assert_array_equal(np.stack(stored, -1)[:, :, 0] > 0, expected)


def test_ut_interaction(samples, tmp_path):
    index = harjax.prepare(samples / "ut_interaction", tmp_path, dataset="ut_interaction", fps=5, short_side=32)
    assert [len(split.test) for split in make_splits(index)] == [6, 6, 6, 6, 6, 5, 6, 7, 6, 6]
    assert set(Counter(video.label for video in index.videos).values()) == {10}
    assert Counter(video.label for video in make_split(index, fold=8).test)["punch"] == 2


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("h265_video.mp4", (10, 128, 128)),
        ("nasa_13013.mp4", (390, 270, 480)),
        ("mmaction2_demo_skeleton.mp4", (72, 1080, 1920)),
    ],
)
def test_other_real_files(samples, name, shape):
    assert harjax.read_video(samples / "misc_videos" / name).shape[:3] == shape
