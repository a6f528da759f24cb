"""The published datasets, on generated trees with their real names. Listing opens no video, so those are empty."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import harjax
from harjax import HarjaxError
from harjax.data import Dataset
from harjax.data.protocols import make_splits
from harjax.data_builders import PUBLISHED
from harjax.data_builders.own import HarjaxOwn
from tests.support import numbered, numbers_in, touch, write_video

HMDB_TAGS = "f_nm_np1_fr_med"


def listed(dataset, *sources):
    return PUBLISHED[dataset].list_samples(sources).samples


def folds_testing(sample):
    return [fold for fold, side in enumerate(sample.official, start=1) if side == "test"]


def test_ucf101_follows_its_lists_and_says_what_is_missing(tmp_path):
    clips = ["HandstandPushups/v_HandStandPushups_g01_c01.avi", "Archery/v_Archery_g02_c01.avi"]
    touch(tmp_path / "UCF-101", *clips, "Archery/v_Archery_g09_c09.avi", "Archery/._v_Archery_g02_c01.avi")
    (tmp_path / "ucfTrainTestlist").mkdir()
    (tmp_path / "ucfTrainTestlist/trainlist01.txt").write_text(f"\ufeff{clips[0]} 37\r\nA/v_A_g08_c01.avi 1\r\n\r\n")
    with pytest.raises(HarjaxError, match=r"missing: testlist01\.txt"):
        listed("ucf101", tmp_path)
    (tmp_path / "ucfTrainTestlist/testlist01.txt").write_text(clips[1].replace("/", "\\"))
    for source in (tmp_path, tmp_path / "UCF-101"):
        listing = PUBLISHED["ucf101"].list_samples([source])
        assert {s.label: s.official for s in listing.samples} == {"HandstandPushups": ("train",), "Archery": ("test",)}
        assert "2 of its 101 classes are here; 2 of its 3 listed clips" in listing.caveats[0]
    (tmp_path / "ucfTrainTestlist/testlist01.txt").write_text(f"{clips[1]}\n<html>")
    with pytest.raises(HarjaxError, match=r"testlist01\.txt, line 2"):
        listed("ucf101", tmp_path)


def test_ucf101_without_lists_or_class_folders(tmp_path):
    touch(tmp_path, *(f"v_Biking_g{group:02d}_c01.avi" for group in (7, 8, 21, 22)))
    samples = listed("ucf101", tmp_path)
    assert [(s.label, folds_testing(s)) for s in samples] == [("Biking", folds) for folds in ([1], [2], [3], [])]


def test_ucf50(tmp_path):
    touch(
        tmp_path / "UCF50",
        "Billiards/v_Billards_g25_c23.avi",
        "PullUps/v_Pullup_g01_c01.avi",
        "PullUps/v_Pullup_g26_c01.avi",
    )
    samples = listed("ucf50", tmp_path)
    assert [(s.label, folds_testing(s)) for s in samples] == [("Billiards", [25]), ("PullUps", [1]), ("PullUps", [1])]
    assert len({sample.group for sample in samples}) == 3


def test_ucf11(tmp_path):
    touch(
        tmp_path / "UCF11_updated_mpg",
        "basketball/v_shooting_01/v_shooting_01_02.mpg",
        "basketball/Annotation/v_shooting_01_02.xgtf",
        "walking/v_walk_dog_12/v_walk_dog_12_01.avi",
        "walking/v_walk_dog_12/v_walk_dog_12_03.avi",
    )
    samples = listed("ucf11", tmp_path)
    assert [(s.label, folds_testing(s)) for s in samples] == [("basketball", [1]), ("walking", [12]), ("walking", [12])]
    assert len({sample.group for sample in samples}) == 2


def test_split_folders_are_not_taken_for_classes(tmp_path):
    touch(tmp_path, "train/v_shooting_01_02.mpg")
    with pytest.raises(HarjaxError, match="named after its class"):
        listed("ucf11", tmp_path)


def test_hmdb51(tmp_path):
    clips = {
        "sword": [f"A_(film)_[1]_#&;~@_sword_{HMDB_TAGS}_{n}.avi" for n in (0, 12)],
        "sword_exercise": [f"A_(film)_[1]_#&;~@_sword_exercise_{HMDB_TAGS}_3.avi"],
    }
    touch(tmp_path / "hmdb51_org", *(f"{label}/{name}" for label, names in clips.items() for name in names))
    assert PUBLISHED["hmdb51"].list_samples([tmp_path]).protocol == "grouped"
    for fold in (1, 2, 3):
        for label, names in clips.items():
            (path,) = touch(tmp_path / "testTrainMulti_7030_splits", f"{label}_test_split{fold}.txt")
            path.write_text("".join(f"{name} {fold % 3} \n" for name in names))
    samples = listed("hmdb51", tmp_path / "hmdb51_org")
    assert [s.label for s in samples] == ["sword", "sword", "sword_exercise"]
    assert {s.official for s in samples} == {("train", "test", "unused")}
    assert len({sample.group for sample in samples}) == 2


def test_kth_cuts_its_ranges_to_the_frame(tmp_path):
    for name in ("person11_boxing_d1", "walking/person02_walking_d3", "person01_running_d2"):
        write_video(tmp_path / f"kth/{name}_uncomp.avi", numbered(range(40)), codec="mpeg4")
    (tmp_path / "kth/00sequences.txt").write_text(
        "Training:   person11, 12, 13\r\nperson01, 04 are for validation\r\n\r\n"
        "person11_boxing_d1\t\tframes\t1-5, 21-40,  4-9\r\n"
        "person02_walking_d3 \tframes 33-33\r\nperson01_running_d2\tframes\t2-3\r\n"
        "person13_handclapping_d3\t*missing*\r\n"
    )
    harjax.prepare(tmp_path / "kth", tmp_path / "data", dataset="kth")
    dataset = Dataset(tmp_path / "data")
    found = [
        (v.official[0], numbers_in(dataset.clip(v).read(range(v.lengths["frames"])))) for v in dataset.index.videos
    ]
    assert sorted(found) == [
        ("test", [32]),
        ("train", [0, 1, 2, 3, 4]),
        ("train", [3, 4, 5, 6, 7, 8]),
        ("train", list(range(20, 40))),
        ("validation", [1, 2]),
    ]


@pytest.mark.parametrize(
    "line", ["person01_boxing_d1 frames 9-5", "person01_boxing_d1 1-5", "persn01_boxing_d1 frames 1-5"]
)
def test_a_bad_line_of_kths_ranges_is_not_taken_for_prose(tmp_path, line):
    (tmp_path / "00sequences.txt").write_text(f"Prose\n{line}")
    with pytest.raises(HarjaxError, match="line 2"):
        listed("kth", tmp_path)


def test_weizmann_keeps_videos_and_masks_at_their_own_lengths(tmp_path):
    rng = np.random.default_rng(0)
    masks = {name: rng.integers(0, 2, (32, 64, 35), np.uint8) for name in ("lena_run2", "eli_wave2", "ido_bend")}
    savemat(tmp_path / "classification_masks.mat", {"original_masks": masks, "aligned_masks": {"eli_wave2": 0}})
    write_video(tmp_path / "videos/run/lena_run2.avi", numbered(range(5)), codec="mpeg4")
    touch(tmp_path / "videos", "bend/ido_bend.avi", "bg_015.avi", "lena_bg_jack.avi")
    sources = [tmp_path / "videos", tmp_path / "classification_masks.mat"]
    index = harjax.prepare(sources, tmp_path / "data", dataset="weizmann")
    assert [(v.label, v.lengths, v.problem) for v in index.videos] == [
        ("bend", {"masks": 35}, "the file is empty"),
        ("run", {"frames": 5, "masks": 35}, None),
        ("wave2", {"masks": 35}, None),
    ]
    assert (index.protocol, index.main_stream, len(make_splits(index))) == ("leave-one-group-out", "masks", 3)
    dataset, both = Dataset(tmp_path / "data"), index.videos[1]
    stored = np.stack(list(dataset.clip(both, "masks").read(range(35))))
    np.testing.assert_array_equal(stored[..., 0], 255 * masks["lena_run2"].transpose(2, 0, 1))
    assert numbers_in(dataset.clip(both).read(range(5))) == list(range(5))


def test_ut_interaction_scores_each_set_on_its_own(tmp_path):
    touch(tmp_path, "segmented_set1/0_1_4.avi", "segmented_set1/59_10_0.avi", "segmented_set1/Thumbs.db")
    assert PUBLISHED["ut_interaction"].list_samples([tmp_path]).protocol == "leave-one-group-out"
    touch(tmp_path, "segmented_set2/0_11_2.avi")
    listing = PUBLISHED["ut_interaction"].list_samples([tmp_path])
    assert listing.protocol == "official"
    assert [(s.label, s.official[0], s.official[10]) for s in listing.samples] == [
        ("punch", "test", "unused"),
        ("shake_hands", "train", "unused"),
        ("kick", "unused", "test"),
    ]


def test_ut_tower_reads_frames_in_order_and_not_its_masks(tmp_path):
    for folder, first in (("Video_Frames", 0), ("Foreground_Masks", 100)):
        for sequence in ("im01_01", "im09_12", "im01_12"):
            for number, frame in enumerate(numbered(range(first, first + 12)), start=1):
                Image.fromarray(frame).save(*touch(tmp_path / "tower" / folder, f"{sequence}_{number}.bmp"))
    index = harjax.prepare(tmp_path / "tower", tmp_path / "data", dataset="ut_tower")
    assert (index.fps, index.classes, len({video.group for video in index.videos})) == (10, ("jumping", "pointing"), 3)
    assert numbers_in(Dataset(tmp_path / "data").clip(index.videos[0]).read(range(12))) == list(range(12))


def test_casia_keeps_the_views_of_a_take_together(tmp_path):
    views = ("angleview_p01p02_fight_a1.avi", "topdownview/p01p02_fight_a1.avi", "horizontalview/p01p02_fight_a1.avi")
    touch(tmp_path, *views, "angleview_p01p02_fight_a2.avi", "angleview_p03_walk_a1.avi")
    samples = listed("casia", tmp_path)
    assert (Counter(s.label for s in samples), len({s.name for s in samples})) == ({"fight": 4, "walk": 1}, 5)
    assert sorted(Counter(s.group for s in samples).values()) == [1, 1, 3]


def test_hca_takes_its_classes_from_three_sources(tmp_path):
    touch(tmp_path / "ut", *(f"{label}_3_{label}.avi" for label in range(6)))
    touch(
        tmp_path / "hmdb",
        *(f"{c}/film_{c}_{HMDB_TAGS}_0.avi" for c in ("sword", "sword_exercise", "shoot_gun", "kick")),
    )
    touch(tmp_path / "casia", "angleview_p01p02_fight_a1.avi", "angleview_p01p02_rob_a1.avi")
    listing = PUBLISHED["hca"].list_samples([tmp_path / name for name in ("ut", "hmdb", "casia")])
    assert [s.label for s in listing.samples] == ["kick", "punch", "push", "shoot_gun", "sword", "fight"]
    assert (listing.protocol, listing.caveats, len({s.group for s in listing.samples})) == ("grouped:10", [], 4)
    assert "no clips of shoot_gun, sword, fight" in PUBLISHED["hca"].list_samples([tmp_path / "ut"]).caveats[0]


@pytest.mark.parametrize("dataset", PUBLISHED)
def test_an_archive_or_a_wrong_folder_shows_the_layout_and_the_publisher(tmp_path, dataset):
    archive, _ = touch(tmp_path, "download.rar", "holiday/beach.mp4")
    for source in (archive, tmp_path):
        with pytest.raises(HarjaxError, match=r"(?s)Unpack download\.rar first.*<.*>.*Published at http"):
            listed(dataset, source)


@pytest.mark.parametrize(
    ("first", "sibling", "stranger"),
    [
        ("v_Biking_g01_c01.avi", "v_Biking_g01_c02.mp4", "v_Biking_g02_c01.avi"),
        ("v_walk_dog_01_01.mpg", "v_walk_dog_01_02.mpg", "v_walk_dog_02_01.mpg"),
        (f"Film_wave_{HMDB_TAGS}_0.avi", "Film_wave_u_cm_np2_ba_bad_7.avi", f"Other_wave_{HMDB_TAGS}_0.avi"),
        ("person01_boxing_d1_uncomp.avi", "person01_running_d2_uncomp.avi", "person02_boxing_d1_uncomp.avi"),
        ("lena_run1.avi", "lena_wave1.avi", "ido_run.avi"),
        ("0_1_4.avi", "1_1_2.avi", "10_2_1.avi"),
        ("angleview_p01p02_rob_a1.avi", "topdownview_p01p02_rob_a1.avi", "angleview_p01p02_rob_a2.avi"),
    ],
)
def test_known_names_give_groups_without_the_datasets_name(tmp_path, first, sibling, stranger):
    touch(tmp_path, f"a/{first}", f"b/{sibling}", f"c/{stranger}", "d/2024_01_5.mp4")
    groups = [sample.group for sample in HarjaxOwn.list_samples([tmp_path]).samples]
    assert groups[0] == groups[1] != groups[2]
    assert [group is None for group in groups] == [False, False, False, True]
