import numpy as np
import pytest
from scipy.sparse import coo_array, csgraph

import harjax
from harjax import HarjaxError
from harjax.data.groups import components, spelling_key
from harjax.data.protocols import families, make_splits
from harjax.data_builders.grouping import kind_of
from harjax.data_builders.own import HarjaxOwn
from harjax.runs.run import Run
from tests.pretrained import quick
from tests.support import CLASSES, class_folders, touch


def listing(tmp_path, *tables, prefixes=()):
    """Each table is a header and rows, less the path and the label."""
    paths = []
    for number, (header, *rows) in enumerate(tables):
        names = [path.name for path in touch(tmp_path, *(f"{number}-{row}.mp4" for row in range(len(rows))))]
        lines = [f"path,label,{header}", *(f"{name},a,{row}" for name, row in zip(names, rows, strict=True))]
        paths.append(tmp_path / f"list{number}.csv")
        paths[-1].write_text("\n".join(lines))
    return HarjaxOwn.list_samples(paths, None, prefixes)


def groups(found):
    return [sample.group and spelling_key(sample.group) for sample in found.samples]


@pytest.mark.parametrize(
    ("kind", "columns"),
    [
        (
            "person",
            "subject,subjects,subject_id,subject id,subjectid,participant no.,person #,id_person,actor1,patient_uuid",
        ),
        ("camera", "camera,cam,camera_id,view,cam 2,source_camera,cam_serial"),
        (None, "subject_age,number of persons,camera_angle,annotator,name,id,notes,viewer,personal,camb"),
    ],
)
def test_what_a_header_plainly_names(kind, columns):
    assert {column: kind_of(column) for column in columns.split(",")} == dict.fromkeys(columns.split(","), kind)


@pytest.mark.parametrize(
    ("table", "expected", "named"),
    [
        (["Subject ID", "Anna", "anna", "Bo"], ["anna", "anna", "bo"], []),
        (["camera,person", "x,1", "y,1", "x,2"], ["1", "1", "2"], ["same 'camera'"]),
        (["camera,person", "x,1", "y,1", "x,1"], ["x", "y", "x"], ["by 'camera'", "same 'person'"]),
        (["camera", "x", "x", "x"], [None] * 3, ["same 'camera'"]),
        (["camera,split", "x,train", "y,train", "x,test"], [None] * 3, ["same 'camera'"]),
        (["person_a,person_b", "1,2", "2,3"], ["1", "2"], ["same 'person_b'"]),
        (["group,subject", "x,1", "x,2", "y,3"], ["x", "x", "y"], []),
        (["group,subject", "x,1", "y,01", "y,3"], ["x", "y", "y"], ["same 'subject'"]),
    ],
)
def test_people_or_else_cameras_are_the_groups_and_any_column_that_they_split_is_named(
    table, expected, named, tmp_path
):
    found = listing(tmp_path, table)
    assert groups(found) == expected
    assert all(words in caveat for words, caveat in zip(named, found.caveats, strict=True))


def test_lists_share_their_people_unless_a_prefix_tells_them_apart(tmp_path):
    tables = ["subject", "01", "02"], ["group", "1"]
    assert groups(listing(tmp_path, *tables)) == ["1", "2", "1"]
    assert groups(listing(tmp_path, *tables, prefixes=["Lab"])) == ["lab/1", "lab/2", "lab/1"]
    assert groups(listing(tmp_path, *tables, prefixes=["lab", "ward"])) == ["lab/1", "lab/2", "ward/1"]
    with pytest.raises(HarjaxError, match="once for each of the 2 sources"):
        listing(tmp_path, *tables, prefixes=["a", "b", "c"])


def test_a_group_is_the_same_however_a_spreadsheet_spells_it():
    alike = [
        "1|01|001|1.0|1,00|'01|\uff11",
        "10|010|10.0",
        "0|00|0.0",
        "100",
        "1.5|1.50|01,5",
        "1.05",
        "p1|P01|p_1|P 01",
    ]
    alike += ["p10", "1_11|01_011", "11_1", "lab/1|lab/01|lab/1.0", "anna|ANNA", "s1c2|S001C002", "s12"]
    keys = [{spelling_key(name) for name in names.split("|")} for names in alike]
    assert [len(each) for each in keys] == [1] * len(alike)
    assert len(set().union(*keys)) == len(alike)


def write_list(path, videos, header, cells):
    files = sorted(videos.glob("*/*.mp4"))
    rows = [f'"{file}",{file.parent.name},{cells(int(file.stem[-1]))}' for file in files]
    path.write_text("\n".join([f"path,label,{header}", *rows]), encoding="utf-8")
    return path


def test_segments_keep_their_people_apart_and_without_people_the_score_says_so(videos, weights, tmp_path, cli):
    people = write_list(
        tmp_path / "a.csv", videos, "subject,start,end", lambda take: f"{take % 3:0{1 + take % 2}},0,0.1"
    )
    index = harjax.prepare(people, tmp_path / "people")
    assert (index.protocol, len(set(families(index.videos)))) == ("grouped", 3)
    for split in make_splits(index):
        assert {int(video.group) for video in split.train}.isdisjoint(int(video.group) for video in split.test)

    nobody = write_list(tmp_path / "b.csv", videos, "start,end", lambda take: "0,0.1")
    assert "Groups are not known" in cli("prepare", nobody, "--out", tmp_path / "nobody").out
    runs = {
        name: harjax.train(
            "dinov2_linear", tmp_path / name, tmp_path / f"{name} run", overrides=quick(weights, train__epochs=1)
        )
        for name in ("people", "nobody")
    }
    assert harjax.evaluate(runs["people"]).caveats == ()
    assert "if one person or scene is in both" in harjax.evaluate(runs["nobody"]).caveats[0]

    person = int(Run.open(runs["people"]).train[0].group)
    other = write_list(
        tmp_path / "c.csv", class_folders(tmp_path / "others", 1, seed=9), "group", lambda _: f"{person}.0"
    )
    harjax.prepare(other, tmp_path / "other")
    with pytest.raises(HarjaxError, match=r"share a group.*--group-prefix"):
        harjax.evaluate(runs["people"], tmp_path / "other")
    assert cli("prepare", other, "--out", tmp_path / "other", "--group-prefix", "ward", "--update").status == 0
    assert harjax.evaluate(runs["people"], tmp_path / "other").videos == len(CLASSES)


@pytest.mark.parametrize("links", [0, 30, 150, 600])
def test_linked_items_are_numbered_as_scipy_numbers_them(links):
    pairs = np.random.default_rng(links).integers(200, size=(links, 2))
    _, expected = csgraph.connected_components(coo_array((np.ones(links), pairs.T), shape=(200, 200)), directed=False)
    assert components(200, pairs.tolist()) == expected.tolist()
