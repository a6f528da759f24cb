"""Other tools' lists, in the forms that their own exports have."""

import csv
import io
import json

import pytest

from harjax import HarjaxError
from tests.support import numbered, touch, write_video


def test_kinetics_with_trimmed_clips_and_whole_videos(listed, tmp_path):
    touch(tmp_path, "train/wave/one_000010_000012.mp4")
    write_video(tmp_path / "two.mp4", numbered(range(10)), 5)
    write_video(tmp_path / "-three.mkv", numbered(range(70)), 5)
    keys = ("one", "two", "-three")
    expected = [("one_000010_000012.mp4", "wave"), ("two.mp4", "wave"), ("-three.mkv", "wave", (10, 12))]
    rows = "".join(f"wave,{key},10,12,validate,0\n" for key in keys)
    assert listed(f"label,youtube_id,time_start,time_end,split,is_cc\n{rows}") == expected
    entry = {"annotations": {"label": "wave", "segment": [10.0, 12.0]}, "subset": "train"}
    assert listed(dict.fromkeys(keys, entry), "k.json") == expected


def test_something_something_is_labelled_by_template(listed, tmp_path):
    touch(tmp_path, "20bn/78.webm", "20bn/79/00001.jpg")
    entries = [{"id": n, "label": "holding a cup", "template": "Holding [something]"} for n in ("78", "79")]
    assert listed(entries, "l.json") == [("78.webm", "Holding something"), ("79", "Holding something")]


def test_activitynet(listed, tmp_path, capsys):
    touch(tmp_path, "videos/v_c.mkv")
    segments = [{"segment": [1, 2.5], "label": "x"}, {"segment": [3, 3], "label": "x"}]
    subsets = {"a": ("training", segments), "c": ("validation", segments[:1]), "b": ("testing", [])}
    database = {key: {"subset": subset, "annotations": each} for key, (subset, each) in subsets.items()}
    assert listed({"database": database}, "l.json") == [
        ("a.mp4", "x", (1, 2.5), "train"),
        ("v_c.mkv", "x", (1, 2.5), "test"),
    ]
    assert "1 video(s) with no annotations, and 1 segment(s)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("start", "label", "cause"), [(1, None, "the label is empty"), (float("nan"), "x", "not within a video")]
)
def test_a_gap_in_activitynets_entry_is_refused(listed, start, label, cause):
    with pytest.raises(HarjaxError, match=f"video a: .*{cause}"):
        listed({"database": {"a": {"annotations": [{"segment": [start, 2], "label": label}]}}}, "l.json")


AGGREGATED = """\
Observation id,Source,Time offset (s),FPS (frame/s),Subject,Behavior,Behavior type,Start (s),Stop (s),Media file name
o1,player #1:T:/lab/a.mp4,10.0,25,m1,groom,STATE,11.000,12.500,T:/lab/a.mp4
o1,player #1:T:/lab/a.mp4,10.0,25,m1,sniff,POINT,13.000,13.000,T:/lab/a.mp4
o1,player #1:T:/lab/a.mp4,10.0,25,m2,rear,STATE,12.000,14.000,T:/lab/a.mp4
"""
TABULAR = """\
Observation id,o1
Time offset (s),10.0

Time,Media file path,Total length,FPS,Subject,Behavior,Status
11.000,/lab/a.mp4,60,25,m1,groom,START
12.000,/lab/a.mp4,60,25,m2,rear,START
12.500,/lab/a.mp4,60,25,m1,groom,STOP
13.000,/lab/a.mp4,60,25,m1,sniff,POINT
14.000,/lab/a.mp4,60,25,m2,rear,STOP
"""


@pytest.mark.parametrize("text", [AGGREGATED, TABULAR, TABULAR.replace(",", "\t").replace("Status", "Behavior type")])
def test_boris(listed, text):
    assert listed(text) == [("a.mp4", "groom", (1, 2.5), "m1"), ("a.mp4", "rear", (2, 4), "m2")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (AGGREGATED.replace("#1:", "#1:T:/lab/b.mp4;"), "several files in a row"),
        (TABULAR.replace("rear,STOP", "rear,POINT"), "line 6: 'rear' starts, and never stops"),
        (TABULAR.replace("m2,rear,START", "m1,groom,START"), "line 6: 'groom' starts again"),
        (AGGREGATED.replace("10.0", "12.0"), "from -1 to 0.5"),
        (AGGREGATED + "o2,,0,25,m1,rear,STATE,1,2,T:/ward/a.mp4\n", "could be either"),
    ],
)
def test_what_boris_leaves_in_doubt_is_refused(listed, text, cause):
    with pytest.raises(HarjaxError, match=cause):
        listed(text)


EAF = """<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT><HEADER TIME_UNITS="milliseconds">
<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/lab/a.wav"/>
<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/lab/my%20take.mp4" TIME_ORIGIN="500"/></HEADER>
<TIME_ORDER><TIME_SLOT TIME_SLOT_ID="t1" TIME_VALUE="0"/><TIME_SLOT TIME_SLOT_ID="t2" TIME_VALUE="2000"/>
<TIME_SLOT TIME_SLOT_ID="t3" TIME_VALUE="3000"/></TIME_ORDER>
<TIER TIER_ID="gesture" PARTICIPANT="p1"><ANNOTATION><ALIGNABLE_ANNOTATION TIME_SLOT_REF1="t1" TIME_SLOT_REF2="t2">
<ANNOTATION_VALUE>wave &amp; nod</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>
<TIER TIER_ID="sitting" PARTICIPANT="p2"><ANNOTATION><ALIGNABLE_ANNOTATION TIME_SLOT_REF1="t2" TIME_SLOT_REF2="t3">
<ANNOTATION_VALUE/></ALIGNABLE_ANNOTATION></ANNOTATION></TIER></ANNOTATION_DOCUMENT>"""


def test_elans_own_file(listed, tmp_path):
    touch(tmp_path, "my take.mp4")
    assert listed(EAF, "x.eaf") == [
        ("my take.mp4", "wave & nod", (0.5, 2.5), "p1"),
        ("my take.mp4", "sitting", (2.5, 3.5), "p2"),
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "gesture\t\t00:00:01.000\t1.0\t00:00:02.500\t2.5\t00:00:01.500\t1.5\twave\n"),
        ("a.txt", "gesture\t1.0\t2.5\twave\ngesture\t3.0\t4.0\t\n"),
        ("b.txt", '"#file:///C:/lab/a.mp4 -- offset: 0, duration: 00:01:00.000"\n\ngesture\t1.0\t2.5\twave\n'),
        ("all.txt", "gesture\t\t1.0\t2.5\t1.5\twave\ta.eaf\tC:/lab/a.eaf\n"),
        ("a.txt", "Begin Time - msec\tEnd Time - msec\tDuration - msec\tgesture\tgaze\n1000\t2500\t1500\twave\t\n"),
        ("all.csv", '"Begin Time - ss.msec","End Time - ss.msec","gesture","File"\n1.0,2.5,"wave","a.eaf"\n'),
    ],
)
def test_elans_exports(listed, name, text):
    assert listed(text, name) == [("a.mp4", "wave", (1, 2.5))]


def test_an_export_whose_video_has_an_offset_is_refused(listed):
    with pytest.raises(HarjaxError, match="has an offset"):
        listed('"#file:///a.mp4 -- offset: 2000, duration: 9"\ngesture\t1.0\t2.5\twave\n', "a.txt")


def test_label_studios_data_is_never_a_label(listed):
    header = "annotation_id,annotator,lead_time,source,video,choice\n"
    assert listed(f"{header}1,1,3,youtube,a.mp4,walk\n2,1,3,youtube,b.mp4,\n") == [("a.mp4", "walk")]
    with pytest.raises(HarjaxError, match="an entry has no 'end'"):
        listed(header + '1,1,3,youtube,a.mp4,"[{""ranges"": [{""start"": 1}], ""timelinelabels"": [""x""]}]"\n')


def task(video, *annotations, **data):
    results = [{"result": [{"value": value} for value in values]} for values in annotations]
    return {"id": 1, "data": {"video": video, **data}, "annotations": results}


def test_label_studios_three_exports(listed):
    region = {"ranges": [{"start": 26, "end": 50}], "timelinelabels": ["fall"]}
    videos = ["/data/upload/3/0a1b2c3d-a.mp4", "/data/local-files/?d=clips%2Fb.mp4"]
    full = [task(videos[0], [{"choices": ["sit"]}]), task(videos[1], [region]), task("s3://bucket/c.mp4")]
    shared = {"annotation_id": 1, "annotator": 1, "lead_time": 2.5, "created_at": "2024-01-05T10:00:00Z"}
    flat = [{"video": videos[0], "choice": "sit", **shared}, {"video": videos[1], "videoLabels": [region], **shared}]
    writer = csv.DictWriter(table := io.StringIO(), [*shared, "choice", "video", "videoLabels"])
    writer.writeheader()
    writer.writerows([flat[0], flat[1] | {"videoLabels": json.dumps([region])}])
    for content, name in ((full, "l.json"), (flat, "l.json"), (table.getvalue(), "l.csv")):
        assert listed(content, name) == [("a.mp4", "sit"), ("b.mp4", "fall", range(25, 50))]
    assert listed([task("b.mp4", [region], fps=25)], "l.json") == [("b.mp4", "fall", (1, 2))]


@pytest.mark.parametrize(
    ("annotations", "cause"),
    [
        ([[{"choices": ["sit"]}], [{"choices": ["lie"]}]], "annotations differ"),
        ([[{"choices": ["sit", "eat"]}]], "2 labels"),
        ([[{"sequence": [], "labels": ["person"]}]], "boxes"),
    ],
)
def test_what_label_studio_leaves_in_doubt_is_refused(listed, annotations, cause):
    with pytest.raises(HarjaxError, match=f"task 1: .*{cause}"):
        listed([task("a.mp4", *annotations)], "l.json")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("take 2 20 3\ntake 2\t19\t3", [("take 2", "3")]),
        ("take 2 3", [("take 2", "3")]),
        ("take 2 12 3", [("take 2", "3", range(12))]),
        ("take 2 0 5 3\ntake 2 12 8 4", [("take 2", "3", range(5)), ("take 2", "4", range(12, 20))]),
        ("take 2 20 1 3", "several labels"),
        ("take 2 18 1 3", "several labels"),
        ("take 2 20 1 3 5", "several labels"),
        ("take 2 20 1\ntake 2 9 1 3", "several labels"),
    ],
)
def test_each_form_of_mmaction2s_raw_frame_lists(listed, tmp_path, text, expected):
    touch(tmp_path / "take 2", *(f"img_{number:05d}.jpg" for number in range(1, 21)))
    if isinstance(expected, str):
        with pytest.raises(HarjaxError, match=expected):
            listed(text, "l.txt")
    else:
        assert listed(text, "l.txt") == expected
