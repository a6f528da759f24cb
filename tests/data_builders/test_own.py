"""Users' own folders, tables and lists. Listing opens no video, so those are empty."""

import os
import re
import unicodedata

import pytest

from harjax import HarjaxError, LabelledVideo, storage
from harjax.data_builders.lists import formats
from harjax.data_builders.own import HarjaxOwn
from tests.support import touch

CLEAN = """\
path,label,group,split,start,end
clips/a b.mp4,NA,anna,train,1.5,3723.25
clips/café.mp4,007,bo,test,,
clips/跑.mp4,"跑, fast",cy,val,0,90
"""
EXPECTED = [
    ("a b.mp4", "NA", "anna", ("train",), (1.5, 3723.25)),
    ("café.mp4", "007", "bo", ("test",), None),
    ("跑.mp4", "跑, fast", "cy", ("validation",), (0, 90)),
]


def read(*sources, root=None):
    samples = HarjaxOwn.list_samples(sources, root).samples
    assert all(sample.path.exists() for sample in samples)
    return [(sample.path.name, sample.label, sample.group, sample.official, sample.span) for sample in samples]


def labels_and_sides(*sources, root=None):
    return [(name, label, *official) for name, label, _, official, _ in read(*sources, root=root)]


@pytest.fixture
def table(tmp_path):
    touch(tmp_path / "clips", *(row[0] for row in EXPECTED))

    def write(text):
        (tmp_path / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "labels.csv"

    return write


def separated_by(separator):
    return re.sub(r",(?! fast)", separator, CLEAN)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        separated_by("\t"),
        separated_by("|"),
        "sep=;\n" + separated_by(";").replace("1.5", "1,5").replace("3723.25", "1:02:03,25"),
        CLEAN.replace("path,label,group", ' Path ,"LABEL", Group').replace(",NA,", ", NA ,").replace("anna", "Anna"),
        'Labels, "as of May,,,\n,,,,,\n' + CLEAN.replace("\n", "\n,,,,,\n\n"),
        CLEAN.replace("/", "\\").replace("train", "Training"),
        CLEAN.replace("\n", ",,\n").replace("end,,", "end,notes,").replace("90,,", '90,"two\nlines",'),
        CLEAN.replace(",90", ",01:30").replace("3723.25", "01:02:03.250").replace("test,,", "test"),
        CLEAN.replace("café", unicodedata.normalize("NFD", "café")),
        CLEAN.replace(", fast", ",\u00a0 fast"),
        CLEAN + CLEAN,
        separated_by("\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("path,label,group,split,start,end", "File Name,Class,group,Partition,Start (s),endSeconds"),
        CLEAN.replace(".mp4", ""),
    ],
)
def test_a_table_as_spreadsheets_save_it(table, text):
    assert read(table(text)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + CLEAN.replace(",007,", ",,"), "line 5: the label is empty"),
        (CLEAN.replace("1.5", "soon"), "line 2: the start 'soon' is not seconds or h:mm:ss"),
        (CLEAN.replace("1.5", "-1"), "line 2: the start '-1'"),
        (CLEAN.replace("1.5", "0:75"), "line 2: the start '0:75'"),
        (CLEAN.replace("1.5", '"1,500"'), "line 2: '1,500' could be thousands"),
        (CLEAN.replace("0,90", "90,90"), "line 4: the end '90' is not after the start"),
        (CLEAN.replace("test", "holdout"), "line 3: the split 'holdout'"),
        (CLEAN.replace("test", ""), "line 3: other videos are split"),
        (CLEAN.replace("train", "").replace("val,", ","), "line 2: other videos are split"),
        (CLEAN.replace("train", "val"), "none for training"),
        (
            CLEAN.replace("end", "end,notes").replace('"跑, fast"', "x").replace("3.25", '3.25,"dark'),
            "line 2: a cell runs over",
        ),
        (CLEAN.replace("end", "stop"), "line 2: the stop '3723.25' could be seconds, milliseconds or frames"),
        (CLEAN.replace("end", "duration"), "the duration '3723.25' could be"),
        (CLEAN.replace("a b", "a" * 300), "line 2: "),
        (CLEAN.replace('"跑, fast"', "跑, fast"), "line 4: more cells than columns"),
        (CLEAN.replace("NA", '"NA'), "line 2: "),
        (CLEAN + "clips/café.mp4,008,bo,test,,\n", "line 5: labels.csv, line 3 gives clips/café.mp4 another label"),
        (CLEAN.replace("group", "group_id"), "line 1: call the column 'group_id' just 'group'"),
        (CLEAN.replace("split", "label"), "two 'label' columns"),
        (CLEAN.replace("path", "Datei"), "line 1: expected a header with the columns path and label"),
        (CLEAN.replace("clips/", "elsewhere/"), "--root"),
        (CLEAN.splitlines()[0], "lists no videos"),
        (CLEAN.encode("utf-16-le"), "is not text in UTF-8, UTF-16 or Windows-1252"),
    ],
)
def test_an_error_in_a_table_gives_its_line(table, text, message):
    with pytest.raises(HarjaxError, match=re.escape(message)):
        read(table(text))


def test_lists_past_the_limits_are_refused(table):
    with pytest.raises(HarjaxError, match="more than 2,000,000 lines"):
        read(table(CLEAN + "\n" * formats.MAX_LINES))
    os.truncate(huge := table(CLEAN), storage.MAX_TEXT_BYTES + 1)
    with pytest.raises(HarjaxError, match="larger than 256 MB"):
        read(huge)


def test_mmaction2_lists(tmp_path):
    touch(tmp_path / "videos", "walk/take 2.mp4", "run/b.avi")
    touch(tmp_path / "rawframes", "walk/take 2/img_00001.jpg", "walk/take 2/flow_x_00001.jpg")
    texts = {"x_train_videos.txt": "walk/take 2.mp4 0\r\n\r\n", "x_val_videos.txt": "run/b.avi 007"}
    texts |= {"x_rawframes.txt": "walk/take 2 150 3\n", "multi.txt": "run/b.avi 0\nrun/b.avi 1 3\n"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    assert labels_and_sides(tmp_path / "x_train_videos.txt", tmp_path / "x_val_videos.txt") == [
        ("take 2.mp4", "0", "train"),
        ("b.avi", "007", "test"),
    ]
    (frames,) = HarjaxOwn.list_samples([tmp_path / "x_rawframes.txt"]).samples
    assert (frames.label, [path.name for path in frames.streams["frames"].images]) == ("3", ["img_00001.jpg"])
    with pytest.raises(HarjaxError, match="line 2: this is one of MMAction2's lists with several labels"):
        read(tmp_path / "multi.txt")
    (tmp_path / "videos").rename(tmp_path / "moved")
    assert labels_and_sides(tmp_path / "x_val_videos.txt", root=tmp_path / "moved") == [("b.avi", "007")]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["walk/a.MP4", "run/day 1/b.mov"], [("b.mov", "run"), ("a.MP4", "walk")]),
        (["zip/inner/walk/a.mp4", "zip/inner/run/b.mp4", "zip/cover.jpg"], [("b.mp4", "run"), ("a.mp4", "walk")]),
        (["walk/a/1.png", "walk/a/2.png", "run/b/1.jpg"], [("b", "run"), ("a", "walk")]),
        (
            [
                "walk/a.mp4",
                "walk/a.jpg",
                "walk/thumbs/a.jpg",
                "walk/._a.mp4",
                "__MACOSX/walk/a.mp4",
                "run/b.mp4",
                "c.mp4",
            ],
            [("b.mp4", "run"), ("a.mp4", "walk")],
        ),
        (["walk/a.mp4", "walk/b/1.png", "walk/b/2.png"], [("a.mp4", "walk"), ("b", "walk")]),
        (
            ["Train/walk/a.mp4", "val/walk/b.mp4", "test/walk/c/1.png"],
            [("a.mp4", "walk", "train"), ("b.mp4", "walk", "validation"), ("c", "walk", "test")],
        ),
        (["train/walk/a.mp4", "valid/walk/b.mp4"], [("a.mp4", "walk", "train"), ("b.mp4", "walk", "test")]),
        (["train/walk/a.mp4", "train/run/b.mp4"], [("b.mp4", "run"), ("a.mp4", "walk")]),
        (["train/walk/a.mp4", "test/unlabelled.mp4"], [("a.mp4", "walk")]),
        (["train_set/walk/a.mp4", "eval/walk/b.mp4"], [("b.mp4", "walk", "test"), ("a.mp4", "walk", "train")]),
        (["walk/a.mp4", "walk/a/1.jpg", "walk/a/2.jpg"], [("a.mp4", "walk")]),
        (["train/a.mp4", "bus/b.mp4"], [("b.mp4", "bus"), ("a.mp4", "train")]),
    ],
)
def test_folders(tmp_path, files, expected):
    touch(tmp_path, *files)
    assert labels_and_sides(tmp_path) == expected


def test_a_folder_that_may_be_a_split_or_a_class_is_refused(tmp_path):
    touch(tmp_path, "bus/day/a.mp4", "train/day/b.mp4")
    with pytest.raises(HarjaxError, match="are train splits, or classes like bus"):
        read(tmp_path)


def test_frames_numbered_like_the_videos_beside_them_are_all_kept(tmp_path):
    touch(tmp_path, "walk/1.mp4", "walk/2/1.jpg", "walk/2/2.jpg")
    assert len(HarjaxOwn.list_samples([tmp_path]).samples[1].streams["frames"].images) == 2


def test_a_tables_group_adds_to_the_one_that_a_name_implies(tmp_path, table):
    names = ["v_Biking_g01_c01.avi", "v_Biking_g01_c02.avi", "v_Biking_g02_c01.avi"]
    touch(tmp_path, *names)
    source = table("path,label,group\n" + "".join(f"{name},a,camera {name}\n" for name in names))
    one, two, other = (sample.describe([sample.name]).groups for sample in HarjaxOwn.list_samples([source]).samples)
    assert (len(one), len(one & two), len(one & other)) == (2, 1, 0)


def test_subject_action_and_take_are_not_taken_for_ut_interactions_names(tmp_path):
    touch(tmp_path, "walk/1_1_1.avi", "walk/2_1_2.avi", "run/1_2_1.avi")
    assert [group for _, _, group, *_ in read(tmp_path)] == [None] * 3


def test_split_folders_given_as_sources(tmp_path):
    touch(tmp_path, "train/walk/a.mp4", "test/walk/b.mp4")
    assert labels_and_sides(tmp_path / "train", tmp_path / "test") == [
        ("a.mp4", "walk", "train"),
        ("b.mp4", "walk", "test"),
    ]


def test_links_are_followed_but_not_in_circles_and_nothing_is_left_out_unsaid(tmp_path, capsys):
    touch(tmp_path, "source/walk/a.mp4", "source/walk/b.xyz", "source/jump/notes.txt", "elsewhere/c.mp4")
    (tmp_path / "source/run").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "source/walk/loop").symlink_to(tmp_path / "source")
    assert labels_and_sides(tmp_path / "source") == [("c.mp4", "run"), ("a.mp4", "walk")]
    assert re.search(r"Left out 1 file.*b\.xyz\nNo videos in the folder\(s\) jump", capsys.readouterr().err)


def test_a_registered_function_gives_segments_splits_and_groups_and_a_blank_cell_is_no_group(tmp_path):
    (path,) = touch(tmp_path, "day 1/a.mp4")

    def videos(source):
        yield LabelledVideo(path, 0, group=7, split="train", end=1.5)
        yield LabelledVideo(str(path), "b", group=float("nan"), split="test", start=2)

    found = HarjaxOwn.list_samples([tmp_path], list_videos=videos).samples
    assert [(each.name, each.label, each.group, each.official, each.span) for each in found] == [
        ("day 1/a.mp4 0-1.5 s", "0", "7", ("train",), (0, 1.5)),
        ("day 1/a.mp4 2-end s", "b", None, ("test",), (2, None)),
    ]
    for wrong, message in [([], "lists no videos"), ([path], "must yield"), ([LabelledVideo("a.mp4", "a")], "whole")]:
        with pytest.raises(HarjaxError, match=message):
            HarjaxOwn.list_samples([tmp_path], list_videos=lambda source: wrong)  # noqa: B023
