import itertools
import shutil

import av
import cv2
import numpy as np
import pytest

import harjax
from harjax import HarjaxError
from harjax.data import Dataset, copies
from harjax.data.protocols import make_splits
from harjax.data.signatures import LEVEL_BITS, Signature
from harjax.runs.run import Run
from tests.pretrained import quick
from tests.scenes import backdrop, passer_by
from tests.support import remux, write_video


def copy_sets(index):
    found = itertools.groupby(
        sorted((v.copy_set, v.name) for v in index.videos if v.copy_set is not None), lambda v: v[0]
    )
    return sorted([name for _, name in names] for _, names in found)


def scaled(frames, width, height):
    return [cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA) for frame in frames]


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    """Different clips from one fixed camera."""
    folder = tmp_path_factory.mktemp("camera") / "videos"
    for number in range(8):
        write_video(folder / ("NA", "b")[number % 2] / f"{number}.mp4", passer_by(number))
    return folder


def write_copies(original, folder):
    frames = harjax.read_video(original)
    remux(original, folder / "remuxed.mkv")
    write_video(folder / "encoded.avi", frames, codec="mpeg4")
    write_video(folder / "scaled.mp4", scaled(frames, 112, 64))
    write_video(folder / "trimmed.mp4", frames[7:43])
    write_video(folder / "faster.mp4", frames[np.arange(4, 70) * 25 // 30], rate=30)
    return sorted(path.name for path in folder.iterdir())


def test_copies_of_every_kind_stay_on_one_side_of_every_split(camera, tmp_path):
    videos = shutil.copytree(camera, tmp_path / "videos")
    names = ["NA/0.mp4", *(f"b/more/{name}" for name in write_copies(videos / "NA/0.mp4", videos / "b/more"))]
    index = harjax.prepare(videos, tmp_path / "data")
    assert copy_sets(index) == [names]
    for protocol in ("by-video:3", "random:3", "random:0.5"):
        for split in make_splits(index, protocol):
            assert sum(video.name in names for video in split.test) in (0, len(names))


def test_still_scenes_clocks_flicker_and_a_shared_cut_make_no_copies(tmp_path):
    wall = backdrop(0, 120, 160) // 2 + np.random.default_rng(0).integers(0, 90, (30, 40, 1), np.uint8).repeat(
        4, 0
    ).repeat(4, 1)
    for take in range(2):
        still = wall + np.random.default_rng(take).integers(0, 4, (100, *wall.shape), np.uint8)
        clock = [cv2.putText(f.copy(), f"{take}:{n // 5:02}", (4, 13), 0, 0.5, (255,) * 3) for n, f in enumerate(still)]
        kinds = {
            "still": still,
            "clock": clock,
            "flicker": np.uint8(still * (0.9 + 0.1 * np.sin(np.arange(100) / 2 + take))[:, None, None, None]),
            "cut": np.concatenate([passer_by(take)[:30], 255 - passer_by(5 + take)[:30]]),
        }
        for (kind, frames), codec in itertools.product(kinds.items(), ("libx264", "mpeg4")):
            write_video(tmp_path / codec / kind / f"{take}.avi", frames, codec=codec)
    for codec in ("libx264", "mpeg4"):
        remux(tmp_path / codec / "still/0.avi", tmp_path / codec / "still/again.avi")
        found = copy_sets(harjax.prepare(tmp_path / codec, tmp_path / f"{codec} data"))
        assert not [names for names in found if {name[-5] for name in names} >= {"0", "1"}]
        assert any({"still/0.avi", "still/again.avi"} <= set(names) for names in found)


def test_a_run_refuses_copies_wherever_it_is_and_so_do_those_that_start_from_it(camera, weights, tmp_path):
    harjax.prepare(camera, tmp_path / "data")
    settings = {"overrides": quick(weights, train__epochs=1)}
    run = harjax.train("dinov2_linear", tmp_path / "data", tmp_path / "run", all_data=True, **settings)
    count = len(write_copies(camera / Run.open(run).train[0].name, tmp_path / "videos/NA"))
    for number in (20, 21):
        write_video(tmp_path / f"videos/b/{number}.mp4", passer_by(number))
    harjax.prepare(tmp_path / "videos", tmp_path / "copies", fps=30, short_side=96)
    shutil.rmtree(tmp_path / "data")
    refusal = f"{count} of the {count + 2} videos are copies of ones that it trained on .NA/encoded.avi of NA/0.mp4"
    with pytest.raises(HarjaxError, match=refusal):
        harjax.evaluate(run, tmp_path / "copies")
    with pytest.raises(HarjaxError, match="are copies of ones"):
        harjax.crossval("dinov2_linear", tmp_path / "copies", tmp_path / "folds", start_from=run, **settings)

    for number in (22, 23):
        write_video(tmp_path / f"others/{('NA', 'b')[number % 2]}/{number}.mp4", passer_by(number))
    harjax.prepare(tmp_path / "others", tmp_path / "other data")
    child = harjax.train(
        "dinov2_linear", tmp_path / "other data", tmp_path / "child", all_data=True, start_from=run, **settings
    )
    assert harjax.evaluate(run, tmp_path / "other data").videos == 2
    (run / "signatures.npz").write_bytes(b"damaged")
    assert "cannot recognise re-encoded copies of 8" in harjax.evaluate(run, tmp_path / "other data").caveats[0]
    shutil.rmtree(run)
    with pytest.raises(HarjaxError, match=refusal):
        harjax.evaluate(child, tmp_path / "copies")


@pytest.mark.parametrize("dataset", ["ucf101", None])
def test_a_published_fold_keeps_its_copies_and_names_them_and_a_users_own_split_gives_them_up(
    dataset, camera, weights, tmp_path
):
    clips = {"test/Biking/v_Biking_g01_c01": 0, "test/Diving/v_Diving_g01_c01": 1}
    clips |= {"train/Biking/v_Biking_g09_c01": 2, "train/Diving/v_Diving_g09_c01": 3}
    clips |= {"train/Diving/v_Diving_g10_c01": 1}
    for name, number in clips.items():
        (path := tmp_path / f"videos/{name}.mp4").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(next(camera.glob(f"*/{number}.mp4")), path)
    write_video(tmp_path / "videos/train/Biking/v_Biking_g10_c01.mp4", passer_by(0)[5:])
    harjax.prepare(tmp_path / "videos", tmp_path / "data", dataset=dataset)
    run = harjax.train("dinov2_linear", tmp_path / "data", tmp_path / "run", overrides=quick(weights, train__epochs=1))
    said = [caveat for caveat in harjax.evaluate(run).caveats if "copies" in caveat]
    assert (len(Run.open(run).train), len(said)) == ((4, 1) if dataset else (2, 0))
    if dataset:
        assert all(f"{name}_g01_c01.mp4 of {name}/v_{name}_g10_c01.mp4" in said[0] for name in ("Biking", "Diving"))


def test_signatures_that_are_lost_come_back_from_the_records(camera, tmp_path):
    index = harjax.prepare(camera, tmp_path)
    stored = Dataset(tmp_path).signatures
    (tmp_path / index.signatures_file).unlink()
    for key, signature in Dataset(tmp_path).signatures.items():
        assert signature.digest == stored[key].digest
        assert copies.margin(signature.moments, stored[key].moments, 0) > 0


def test_the_comparisons_grow_with_the_footage_and_not_with_its_square(data, monkeypatch):
    rng, compared, margin = np.random.default_rng(0), [], copies.margin
    monkeypatch.setattr(copies, "margin", lambda *arguments: compared.append(1) or margin(*arguments))
    moments = rng.integers(0, 2**64, (3000, 60), np.uint64) >> np.uint64(LEVEL_BITS) << np.uint64(
        LEVEL_BITS
    ) | np.uint64(5)
    # Each of the last 100 is one of the first 100, trimmed, and with three bits of each moment changed.
    noise = np.bitwise_or.reduce(np.uint64(1) << rng.integers(LEVEL_BITS, 64, (3, 100, 45), np.uint64))
    signatures = [*moments, *(moments[:100, 10:55] ^ noise)]
    video = Dataset(data).index.videos[0]
    videos = [video.model_copy(update={"hashes": (str(number),)}) for number in range(len(signatures))]
    found = copies.copy_sets(videos, {v.content_key: Signature(0, s) for v, s in zip(videos, signatures, strict=True)})
    assert (found[:100], len(set(found[:100])), set(found[100:3000])) == (found[3000:], 100, {None})
    assert len(compared) < 120


@pytest.mark.samples
def test_real_copies_are_found_and_real_clips_from_one_camera_are_not(samples, tmp_path):
    clips = sorted(samples.glob("ut_interaction/**/*.avi"))[::3] + sorted(samples.glob("weizmann/*/[is]*.avi"))
    for number, path in enumerate(clips):
        (folder := tmp_path / "videos" / str(number)).mkdir(parents=True)
        (folder / path.name).symlink_to(path)
        if number % 7 == 0:
            with av.open(path) as container:
                rate = container.streams.video[0].average_rate
            write_video(folder / "copy.mp4", scaled(harjax.read_video(path)[4:], 160, 120), rate)
    found = copy_sets(harjax.prepare([tmp_path / "videos"], tmp_path / "data"))
    assert sorted([int(name.split("/")[0]) for name in names] for names in found) == [[n, n] for n in (0, 7, 14, 21)]
    assert not copy_sets(
        harjax.prepare(samples / "weizmann/original_masks.mat", tmp_path / "masks", dataset="weizmann")
    )
