from collections import Counter

import pytest
from hypothesis import assume, given, strategies as st

from harjax import HarjaxError
from harjax.data.index import Index, SkippedVideo, StoredVideo
from harjax.data.protocols import best_protocol, make_split, make_splits


def video(name, label, group=None, content=None, **fields):
    placed = {"lengths": {"frames": 1}, "source_fps": 25, "shard": 0, "first_record": 0}
    return StoredVideo(checksums={}, name=name, label=label, group=group, hashes=(content or name,), **placed, **fields)


def index_of(videos, skipped=()):
    fixed = {
        "dataset": "own",
        "fps": 25,
        "short_side": 256,
        "frames_per_record": 32,
        "shards": (),
        "knows_copies": True,
    }
    return Index(**fixed, fingerprint="", lineage="", protocol=best_protocol(videos), videos=videos, skipped=skipped)


def people(count=10):
    return [
        video(f"{label}{n}-{take}", label, f"person {n}")
        for n in range(1, count + 1)
        for label in "ab"
        for take in (1, 2)
    ]


def names(videos):
    return [video.name for video in videos]


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 25), st.integers(0, 60)), min_size=12, max_size=40),
    st.sampled_from(["grouped", "grouped:3", "leave-one-group-out", "by-video", "by-video:2"]),
)
def test_folds_test_each_video_once_and_share_no_group_or_content(rows, protocol):
    videos = [video(str(n), label, f"g{group}", f"h{content}") for n, (label, group, content) in enumerate(rows)]
    try:
        splits = make_splits(index_of(videos), protocol)
    except HarjaxError as error:
        assume("too small" not in str(error))
        raise
    assert sorted(name for split in splits for name in names(split.test)) == sorted(names(videos))
    for split in splits:
        assert sorted(names(split.train + split.test)) == sorted(names(videos))
        assert {v.group for v in split.train}.isdisjoint(v.group for v in split.test)
        assert {v.hashes for v in split.train}.isdisjoint(v.hashes for v in split.test)


def test_grouped_folds_are_stratified():
    videos = [
        video(f"{label}{n}", label, f"{label}{n // 2}") for label, count in (("a", 40), ("b", 10)) for n in range(count)
    ]
    splits = make_splits(index_of(videos))
    assert [(s.protocol, Counter(v.label for v in s.test)) for s in splits] == [("grouped:5", {"a": 8, "b": 2})] * 5


def test_groups_are_left_out_in_natural_order():
    splits = make_splits(index_of(people(11)), "leave-one-group-out")
    assert [{v.group for v in split.test} for split in splits] == [{f"person {n}"} for n in range(1, 12)]


def test_random_splits_groups_and_says_so_but_keeps_copies_together():
    copies = [video(f"copy of {v.name}", v.label, content=v.name) for v in people()]
    (split,) = make_splits(index_of(people() + copies), "random")
    assert split.protocol == "random:0.3 (leaking)"
    assert Counter(v.label for v in split.test) == {"a": 12, "b": 12}
    assert {v.group for v in split.train} & {v.group for v in split.test} - {None}
    assert {v.hashes for v in split.train}.isdisjoint(v.hashes for v in split.test)
    assert [(s.protocol, len(s.test)) for s in make_splits(index_of(people()), "random:4")] == [
        ("random:4 (leaking)", 10)
    ] * 4


def test_an_official_test_list_stays_whole_and_training_gives_way():
    videos = [
        video("kept", "a", "g1", official=("train",)),
        video("copy", "a", "g2", "same", official=("train",)),
        video("sibling", "a", "g3", official=("train",)),
        video("validation", "a", "g4", official=("validation",)),
        video("test", "a", "g3", "same", official=("test",)),
    ]
    skipped = [SkippedVideo(name=side, label="a", official=(side,), reason="empty") for side in ("train", "test")]
    split = make_split(index_of(videos, skipped))
    assert [names(side) for side in (split.train, split.test, split.withheld, split.unreadable)] == [
        ["kept"],
        ["test"],
        ["copy", "sibling"],
        ["test"],
    ]
    assert len(make_split(index_of(videos), "all-data").train) == 5


@pytest.mark.parametrize(
    ("videos", "protocol", "fold", "message"),
    [
        (people(), "official", 1, "no official folds"),
        (people(), "grouped:1", 1, "number of folds from 2"),
        (people(), "grouped:0.3", 1, "number of folds from 2"),
        (people(), "random:1.5", 1, "test share"),
        (people(), "leave-one-group-out:3", 1, "number of folds"),
        (people(), "grouped", 0, "folds 1 to 5"),
        (people(3), "grouped:4", 1, "too small for 4 folds"),
        (people(1), None, 1, "--all-data"),
        ([*people(), video("stray", "a")], "grouped", 1, "stray have none"),
        ([video("a", "a", official=("train",))], None, 1, "no test videos"),
        ([video("a", "a", "g", official=("train",)), video("b", "a", "g", official=("test",))], None, 1, "group"),
    ],
)
def test_an_impossible_fold_is_explained(videos, protocol, fold, message):
    with pytest.raises(HarjaxError, match=message):
        make_split(index_of(videos), protocol, fold)


def test_older_work_keeps_the_folds_that_it_had_without_copies_and_respelt_groups():
    videos = [video("a", "x", "01"), video("b", "x", "1"), *(video(name, "x", name, copy_set=0) for name in "cd")]
    index = index_of(videos)
    assert [len(make_splits(each, "leave-one-group-out")) for each in (index, index.without_copies())] == [2, 4]
