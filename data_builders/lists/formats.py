"""Tells which kind of list a file is, and has its reader give the rows."""

import json
import mimetypes
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harjax.data.sources import ARCHIVE_SUFFIXES, is_video
from harjax.data_builders.lists import activitynet, boris, elan, kinetics, label_studio, something
from harjax.data_builders.lists.columns import is_header
from harjax.data_builders.lists.finder import Finder
from harjax.data_builders.lists.mmaction2 import read_mmaction2
from harjax.data_builders.lists.rows import Row, reading_json
from harjax.data_builders.lists.sheets import Sheet, column_names, find_table
from harjax.data_builders.lists.tables import read_table, with_header
from harjax.data_builders.lists.workbooks import WORKBOOK_SUFFIXES, find_tables, read_workbook
from harjax.errors import HarjaxError, first_few
from harjax.progress import note
from harjax.storage import read_text, require_short

TEXT_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".list", ".lst"}
LIST_SUFFIXES = {*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ".json", ".eaf"}
MAX_LINES = 2_000_000
_MMACTION2_LINE = re.compile(r"[^,;|\t]*(\.\w+|[/\\][^,;|\t]*|\S +\d+) +\d+")

# The first that knows a header reads the table.
_TABLES: list[tuple[Callable[[Sequence[str]], bool], Callable[[Sheet, Finder], Iterable[Row]]]] = [
    (kinetics.is_kinetics, kinetics.read_kinetics),
    (boris.is_boris, boris.read_boris),
    (label_studio.is_label_studio_csv, label_studio.read_label_studio_csv),
    (elan.is_elan_header, elan.read_elan_columns),
    (is_header, read_table),
]
_JSON: dict[str, tuple[Callable[[Any], bool], Callable[[Path, Any, Finder], Iterable[Row]]]] = {
    "ActivityNet": (activitynet.is_activitynet, activitynet.read_activitynet),
    "Kinetics": (kinetics.is_kinetics_json, kinetics.read_kinetics_json),
    "Label Studio": (label_studio.is_label_studio, label_studio.read_label_studio),
    "Something-Something": (something.is_something, something.read_something),
}
_AS_CSV = "List the videos in a CSV with the columns path and label"
_OTHER_FILES = {
    **dict.fromkeys(
        (".xls", ".xlsb", ".ods", ".numbers"), "a workbook that harjax does not read. Save it as .xlsx or CSV"
    ),
    **dict.fromkeys(ARCHIVE_SUFFIXES, "an archive. Unpack it first"),
    **dict.fromkeys((".srt", ".vtt"), f"subtitles. {_AS_CSV}, and start and end"),
    **dict.fromkeys((".pkl", ".pickle"), f"a pickle, which is never opened, as it could run code. {_AS_CSV}"),
    **dict.fromkeys((".npy", ".npz"), "an array. Give the folder of class folders that holds it"),
    ".boris": "a BORIS project. Export its aggregated events, and give that file",
    ".xml": f"XML, as CVAT writes. {_AS_CSV}",
    ".jsonl": f"JSON Lines. {_AS_CSV}",
}
_OTHER_JSON = {
    "observations": _OTHER_FILES[".boris"],
    "people": "one frame of OpenPose's keypoints. Give the folder of class folders that holds it",
    "images": f"COCO's annotations of still images. {_AS_CSV}",
    "fingerprint": "the index of a dataset that is already prepared",
}


def read_rows(path: Path, finder: Finder) -> list[Row]:
    suffix = path.suffix.lower()
    if suffix == ".eaf":
        require_short(path)
        return list(elan.read_eaf(path, finder))
    if suffix in WORKBOOK_SUFFIXES:
        return _of_workbook(path, finder)
    if suffix not in LIST_SUFFIXES:
        raise HarjaxError(f"{path} seems to be {_kind_of_file(path)}.")
    text = read_text(path)
    if suffix == ".json":
        return _of_json(path, text, finder)
    if text.count("\n") > MAX_LINES:
        raise HarjaxError(f"{path} has more than {MAX_LINES:,} lines, the limit for a list.")
    table = find_table(path, text, _is_plain_header) or find_table(path, text, _is_any_header)
    if not table and not _MMACTION2_LINE.fullmatch(text.lstrip().partition("\n")[0].rstrip()):
        table = find_table(path, text, _is_row)
    return list(_of_table(table, finder) if table else read_mmaction2(path, text, finder))


def _of_workbook(path: Path, finder: Finder) -> list[Row]:
    sheets = read_workbook(path)
    tables = find_tables(sheets, _is_any_header) or find_tables(sheets, lambda cells: sum(map(bool, cells)) > 1)
    rows = {table.name: list(_of_table(table, finder)) for table in tables}
    # A legend of ids and labels has a header like a list's.
    legends = [name for name in rows if not any(is_video(row.path) or row.path.exists() for row in rows[name])]
    if 0 < len(legends) < len(rows):
        note(f"{path}: not using the sheet(s) {', '.join(map(repr, legends))}, which name no footage.")
        rows = {name: each for name, each in rows.items() if name not in legends}
    return [row for each in rows.values() for row in each]


def _is_plain_header(cells: list[str]) -> bool:
    return {"path", "label"} <= {cell.lower() for cell in cells}


def _is_any_header(cells: list[str]) -> bool:
    header = column_names(cells)
    return not any(is_video(Path(cell)) for cell in cells) and any(knows(header) for knows, _ in _TABLES)


def _is_row(cells: list[str]) -> bool:
    """Of a table with no known header. In MMAction2's lists, a path may hold a comma, and tabs may part the numbers."""
    if elan.names_media(cells[0]):
        return False
    if sum(map(bool, cells)) < 2 or (
        len(cells) in (3, 4) and not is_video(Path(cells[0])) and "".join(cells[1:]).isdecimal()
    ):
        return False
    return any(is_video(Path(cell)) for cell in cells) or not re.search(r"\.\w+\s+\S+$|\s\d+\s+\d+$", cells[-1])


def _of_table(table: Sheet, finder: Finder) -> Iterable[Row]:
    number, first = table.lines[0]
    if _is_any_header(first):
        return next(read for knows, read in _TABLES if knows(table.header))(table, finder)
    if table.separator == "\t" and elan.is_elan_line(first):
        return elan.read_elan_lines(table, finder)
    if len(first) in (7, 8) and all(re.fullmatch(r"[01]\.\d+", cell) for cell in first[2:6]):
        raise HarjaxError(f"{table.path} seems to be AVA's boxes around people, which harjax does not read. {_AS_CSV}.")
    if first == [*map(str, range(len(first)))] and table.lines[1:] and not finder.at("0").exists():
        return _of_table(replace(table, lines=table.lines[1:]), finder)  # pandas numbers columns that have no names
    name = next(filter(None, first))
    if (
        not any(is_video(Path(cell)) for cell in first)
        and not re.search(r"[\d/\\]", name)
        and not finder.at(name).exists()
    ):
        raise HarjaxError(
            f"{table.path}, {table.place(number)}: expected a header with the columns path and label, "
            f"not {first_few([repr(cell) for cell in first], 6)}."
        )
    return read_table(with_header(table), finder)


def _of_json(path: Path, text: str, finder: Finder) -> list[Row]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise HarjaxError(f"{path} is not valid JSON: {error}.") from error
    for name, (knows, read) in _JSON.items():
        if knows(content):
            with reading_json(path, name):
                return list(read(path, content, finder))
    first = content[0] if isinstance(content, list) and content else content
    keys = list(first) if isinstance(first, dict) else []
    unknown = (
        f"JSON{f' with the fields {first_few(keys)}' if keys else ''}, and no list of {', '.join(_JSON)}. {_AS_CSV}"
    )
    raise HarjaxError(f"{path} seems to be {next((_OTHER_JSON[k] for k in keys if k in _OTHER_JSON), unknown)}.")


def _kind_of_file(path: Path) -> str:
    if is_video(path):
        return f"one video, with no label. Give a folder of class folders. Or {_AS_CSV[0].lower()}{_AS_CSV[1:]}"
    kind = f"a file of the type {mimetypes.guess_type(path)[0] or path.suffix or 'that has no suffix'}"
    return _OTHER_FILES.get(path.suffix.lower(), f"{kind}, and no list that harjax reads. {_AS_CSV}")
