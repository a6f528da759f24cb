"""Lists in the encodings and workbooks that spreadsheets save."""

import datetime
import os
import subprocess

import openpyxl
import pytest
from hypothesis import given, strategies as st

from harjax import HarjaxError
from harjax.data import Dataset
from harjax.storage import read_text
from tests.support import command, numbered, write_video

WORDS = st.sampled_from(["café", "Müller", "€5", "à", "œuf", "“walk”", "Ærø", "ß", "É", "sit", "v_01/x-9_%20"])


@given(st.lists(WORDS, min_size=1, max_size=5), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
def test_a_short_text_comes_out_as_it_was_written(tmp_path_factory, words, encoding):
    path, text = tmp_path_factory.mktemp("text") / "a.csv", "".join(f"a.mp4,{word},,,\n" for word in words)
    path.write_text(text, encoding, newline="\r\n")
    assert read_text(path) == text


def test_only_windows_1252_is_remarked_on(listed, capsys):
    for encoding in ("utf-8", "utf-16", "cp1252"):
        assert listed("path;label\r\na.mp4;übung\r\n".encode(encoding)) == [("a.mp4", "übung")]
        assert ("Windows-1252" in capsys.readouterr().err) == (encoding == "cp1252")


@pytest.fixture
def workbook(tmp_path, listed):
    def read(rows, change=lambda page: None):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        change(book.active)
        book.save(tmp_path / "list.xlsx")
        return listed(None, "list.xlsx")

    return read


def test_a_workbooks_cells_are_read_as_they_are_shown(workbook):
    def format_cells(page):
        page["B4"].number_format, page["D5"].number_format, page["E5"].number_format = "000", "h:mm", "mm:ss.0"
        page.merge_cells("C4:C5")
        page["A1000000"].number_format = "@"

    rows = [
        *(["Falls in May"], [], ["Path", "Label", "Group", "Start", "End"]),
        ["a.mp4", 7, 12.0, 0.1 + 0.2, datetime.timedelta(hours=1, seconds=2.5)],
        ["b.mp4", True, None, datetime.time(1, 30), datetime.time(0, 1, 40, 500_000)],
    ]
    assert workbook(rows, format_cells) == [("a.mp4", "007", (0.3, 3602.5), "12"), ("b.mp4", "TRUE", (90, 100.5), "12")]


def test_each_visible_sheet_with_a_header_is_read_and_may_name_a_split(workbook, capsys):
    def add_sheets(page):
        page.title = "Train"
        for name, rows in (
            ("Notes", [["by", "Al"]]),
            *((n, [["path", "label"], ["b.mp4", n]]) for n in ("test", "old")),
        ):
            sheet = page.parent.create_sheet(name)
            for row in rows:
                sheet.append(row)
        sheet.sheet_state = "hidden"

    assert workbook([["path", "label"], ["a.mp4", "x"]], add_sheets) == [
        ("a.mp4", "x", "train"),
        ("b.mp4", "test", "test"),
    ]
    assert "not using the sheet(s) 'Notes'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("start", "cause"),
    [("=1+1", "no saved value"), ("#REF!", "error #REF!"), (datetime.date(2024, 5, 1), "is not seconds")],
)
def test_a_cell_with_no_usable_value_is_refused_with_its_place(workbook, start, cause):
    with pytest.raises(HarjaxError, match=f"sheet 'Sheet', row 2: .*{cause}"):
        workbook([["path", "label", "start"], ["a.mp4", "x", start]])


@pytest.mark.parametrize(
    ("name", "content", "seems"),
    [
        ("a.xlsx", "path,label", "is no .xlsx workbook"),
        ("a.ods", "x", "Save it as .xlsx"),
        ("a.zip", "x", "Unpack"),
        ("a.mp4", "x", "one video"),
        ("a.pkl", "x", "a pickle"),
        ("a.pdf", "x", "application/pdf"),
        ("a.json", {"images": [], "annotations": []}, "COCO"),
        ("a.json", [{"clip": "a.mp4", "tag": 1}], "JSON with the fields clip, tag"),
        (
            "a.json",
            {"database": {"a": {"annotations": [{"label": "x"}]}}},
            "ActivityNet, but an entry has no 'segment'",
        ),
        ("a.json", "{", "not valid JSON"),
        ("a.csv", "abc,0902,0.077,0.151,0.283,0.811,80,1\n", "AVA"),
    ],
)
def test_any_other_file_is_called_what_it_seems_to_be(listed, name, content, seems):
    with pytest.raises(HarjaxError, match=seems):
        listed(content, name)


@pytest.mark.parametrize(
    ("cells", "span"),
    [
        ("770;1.774,5", (770, 1774.5)),
        ("770;1\u00a0774,5", (770, 1774.5)),
        ("770\t1,774.5", (770, 1774.5)),
        ("7,70E+02;1'774", (770, 1774)),
        ("1,125;3", (1.125, 3)),
        ("11.000;12.500", (11, 12.5)),
        ("0.5;1.125", (0.5, 1.125)),
        ("1;1.774", None),
        ("0,5;1.774", None),
        ("0.5\t1,774", None),
        ("1.200;1.210", None),
    ],
)
def test_marks_for_thousands_are_never_taken_for_decimals(listed, cells, span):
    text = f"path;label;start;end\na.mp4;x;{cells}\n".replace(";", "\t" if "\t" in cells else ";")
    if span:
        assert listed(text) == [("a.mp4", "x", span)]
    else:
        with pytest.raises(HarjaxError, match=r"line 2: .* could be thousands or decimals"):
            listed(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.mp4 0\nb.mp4\t1\n", [("a.mp4", "0"), ("b.mp4", "1")]),
        ("Video, class\npath,label\na.mp4,x\n", [("a.mp4", "x")]),
        ("0,1\na.mp4,x\n", [("a.mp4", "x")]),
        (
            "a;Holding it, then dropping it\nb;Pushing\n",
            [("a.mp4", "Holding it, then dropping it"), ("b.mp4", "Pushing")],
        ),
        ("path\tlabel\tstart\tend\na.mp4\tx\t1.250\t3\n", [("a.mp4", "x", (1.25, 3))]),
        ("path,label,end,annotator,annotation_id,lead_time\na.mp4,x,2,1,1,9\n", [("a.mp4", "x", (0, 2))]),
    ],
)
def test_a_list_that_resembles_another_kind(listed, text, expected):
    assert listed(text) == expected


def test_a_row_that_was_sorted_above_the_header_is_not_taken_for_a_title(listed):
    with pytest.raises(HarjaxError, match=r"the row for a\.mp4 stands above the header"):
        listed("a.mp4,x\npath,label\nb.mp4,y\n")


def test_a_workbook_with_a_legend_and_times_whose_seconds_are_hidden(listed, tmp_path):
    book = openpyxl.Workbook()
    for row in (["path", "label", "start", "end"], ["a.mp4", "x", datetime.time(0, 1), datetime.time(0, 1, 30)]):
        book.active.append(row)
    book.active["C2"].number_format = book.active["D2"].number_format = "h:mm"
    book.create_sheet("Legend").append(["id", "label"])
    book["Legend"].append([1, "x"])
    book.save(tmp_path / "list.xlsx")
    assert listed(None, "list.xlsx") == [("a.mp4", "x", (60, 90))]


def test_a_label_keeps_its_letters_in_an_ascii_locale(tmp_path):
    write_video(tmp_path / "a.mp4", numbered(range(3)))
    (tmp_path / "list.csv").write_text("path,label\na.mp4,café\n", "cp1252")
    locale = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    subprocess.run(command("prepare", "list.csv", "--out", "data"), cwd=tmp_path, env=locale, check=True)
    assert list(Dataset(tmp_path / "data").index.classes) == ["café"]
