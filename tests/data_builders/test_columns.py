"""A table's columns: their other names, their units of time, and tables without a header."""

import re

import numpy as np
import pytest
from PIL import Image

import harjax
from harjax import HarjaxError
from harjax.data import Dataset
from tests.support import numbered, numbers_in, touch, write_video


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("Onset (s),Offset (s)", "1.5,2"),
        ("Begin Time - ss.msec,end", "1.5,2"),
        ("start_ms,end_ms", "1500,2000"),
        ("start_ms,end_ms", '"1,500",2.00E+03'),
        ("startTimeSeconds,end_time_s", "1.5,2"),
        ("startTimeMillis,stopTimeMillis", "1500.0,2000.0"),
        ("From [sec],To [sec]", "1.5,2"),
        ("start time in seconds,end time in seconds", "1.5,2"),
        ("start_time,end_time", "0:01.5,00:00:02"),
        ("start (hh:mm:ss.ms),start (msec),end (hh:mm:ss.ms)", "00:00:01.5,1500,00:00:02"),
        ("start,duration (s)", "1.5,0.5"),
        ("start,end,start_frame,end_frame,duration,timestamp", "1.5,2,37,50,0.5,12:00"),
    ],
)
def test_times_in_the_unit_that_the_header_states(listed, columns, cells):
    assert listed(f"path,label,{columns}\na.mp4,x,{cells}\n") == [("a.mp4", "x", (1.5, 2))]


@pytest.mark.parametrize(
    ("columns", "cells", "named"),
    [
        ("start_time,end_time", "1,2", "the start_time '1' could be seconds"),
        ("start times,end times", "1,2", "the start times '1' could be seconds"),
        ("start_ts,end_ts", "1500000,2500000", "could be seconds"),
        ("start (mm:ss:ms),end", "01:30:10,99", "more colons"),
        ("label_time", "0:01-0:03", "'label_time'"),
        ("Time code", "00:00:30:05", "'time code'"),
        ("debut,duree", "5,2", "'debut'"),
        ("position,duration", "5,2", "'position'"),
        ("alku,loppu", "1m30s,1m40s", "'alku'"),
        ("alku,loppu", "1,2\nb.mp4,x,-,-", "'alku' and 'loppu'"),
        ("t0,t1", "1,2", "'t0'"),
        ("in,out", "1,2", "'in'"),
        ("tmin,tmax", "1,2", "'tmin'"),
        ("time", "1", "'time'"),
        ("frame", "25", "'frame'"),
        ("frames", "25-50", "'frames'"),
        ("when", "0:01", "'when'"),
        ("segment", '"[1.0, 2.0]"', "'segment'"),
        ("Anfang,Ende", "1,2", "'anfang'"),
        ("시작,끝", "1,2", "'시작' and '끝'"),
        ("strat,end", "1,2", "'strat'"),
        ("offset (s),duration (s)", "1,2", "'offset (s)'"),
        ("start (min),end (min)", "1,2", "'start (min)'"),
        ("start_min,start_sec,end_min,end_sec", "1,2,3,4", "'start_min'"),
        ("start_s,start_ms,end", "5,200,9", "the start_ms '200' disagrees"),
        ("start,end_frame", "1,50", "'start' is in seconds"),
        ("start_frame,num_frames", "25,50", "'num_frames'"),
        ("start_ms,end_ms", "1.500,2.000", "not a plain number"),
        ("start,end,onset", ",,3", "only the column 'onset'"),
        ("start,end", "00:01:02,500", "could be one time or two cells"),
        ("start,end,notes,more", "00:01:02,500,00:01:04,250", "could be one time or two cells"),
        ("start,end,notes", "00:01:02.5,00:01:04,250", "could be one time or two cells"),
        ("start,end,notes,more", "0:00:01,5,0:00:03,5", "could be one time or two cells"),
        ("start,end", "#N/A,2", "the spreadsheet's error #N/A"),
    ],
)
def test_a_column_that_may_hold_times_is_never_passed_over(listed, columns, cells, named):
    with pytest.raises(HarjaxError, match=re.escape(named)):
        listed(f"path,label,{columns}\na.mp4,x,{cells}\n")


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("duration,fps,num_frames", "0:04,25,100"),
        ("height,width,size in bytes", "480,640,9000"),
        ("time of day,first name,gender,friend", "night,Al,1,1"),
        ("date,created_at,age,segment_id", "2024-01-05,2024-01-05 10:00,20-30,7"),
        ("min_temp,max_temp,lat,lon", "3,12,3.1,12.2"),
        ("in_focus,downloaded_from", "1,site1"),
        ("start,end,start_date", ",,2024-01-05"),
        ("#time,#a,#b", "12:00,1,2"),
        ("start_time,end_time", ","),
    ],
)
def test_other_columns_are_not_taken_for_times(listed, columns, cells):
    assert listed(f"path,label,{columns}\na.mp4,x,{cells}\n") == [("a.mp4", "x")]


def test_a_three_digit_person_may_follow_a_time(listed):
    assert listed("path,label,start,end,group\na.mp4,x,0:01,0:02,101\n") == [("a.mp4", "x", (1, 2), "101")]


def test_frame_numbers_count_the_frames_of_a_video_or_a_folder(tmp_path):
    write_video(tmp_path / "a.mkv", numbered(range(40)), 10, times=[*np.arange(10) / 10, *np.arange(30, 60) / 10])
    for number, frame in enumerate(numbered(range(100, 140))):
        Image.fromarray(frame).save(*touch(tmp_path / "b", f"{number}.png"))
    (tmp_path / "list.csv").write_text("path,label,StartFrame,EndFrame\na.mkv,x,15,20\nb,x,15,20\nb,x,38,\n")
    videos, dataset = harjax.prepare(tmp_path / "list.csv", tmp_path / "data").videos, Dataset(tmp_path / "data")
    found = [numbers_in(dataset.clip(video).read(range(video.lengths["frames"]))) for video in videos]
    assert found == [[*range(15, 20)], [*range(115, 120)], [138, 139]]


@pytest.mark.parametrize(
    "text",
    [
        "video,label\na.mp4,sit down\nb.mp4,0\n",
        ",video_path,class_id,class_name\n0,a.mp4,5,sit down\n1,b.mp4,6,0\n",
        "id,Filename,Activity\n1,a.mp4,sit down\n2,b.mp4,0\n",
        "video_id,action\na,sit down\nb,0\n",
        "a.mp4,sit down\nb.mp4,0\n",
        "My list\nsit down;a.mp4;\n0;b.mp4;\n",
        "a.mp4\tsit down\nb.mp4\t0\n",
        "a;sit down\nb;0\n",
    ],
)
def test_other_names_for_the_columns_and_no_header(listed, text):
    assert listed(text) == [("a.mp4", "sit down"), ("b.mp4", "0")]


def test_without_a_header_only_what_is_plain_is_taken(listed):
    assert listed("a.mp4,0:01,0:02,x,train\nb.mp4,0:03,0:04,y,test\n")[1] == ("b.mp4", "y", (3, 4), "test")
    for text in ("a.mp4,x,1,2\n", "a.mp4,x,anna\n"):
        with pytest.raises(HarjaxError, match="no header"):
            listed(text)
