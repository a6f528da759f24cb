import json
import math
import statistics

import numpy as np
import pytest
from hypothesis import given, strategies as st

import harjax
from harjax.inference.parts import ClipLengths, read_parts
from harjax.video.clips import ArrayClip
from tests.support import CLASSES, tinted, write_video

RED, GREEN, _ = CLASSES


def part_frames(model):
    """The median training clip, which depends on the fold."""
    return int(statistics.median((3, 9, 40)[int(video.name[-5]) % 3] for video in model.run.train))


def test_a_long_video_is_the_mean_of_its_parts_and_disagreement_points_to_watch(model, run, tmp_path, cli):
    labels = [GREEN if number % 4 == 1 else RED for number in range(48)]
    size = part_frames(model)
    clips = [tinted(CLASSES[label], number, size) for number, label in enumerate(labels)]
    found = model.predict(np.concatenate(clips))
    each = [list(model.predict(clip).probabilities.values()) for clip in clips]
    np.testing.assert_allclose(list(found.probabilities.values()), np.mean(each, axis=0), atol=1e-5)
    assert (found.label, found.parts) == (RED, 48)
    assert f"48 parts of {size / 25:.1f} s disagree: {RED} in 36, {GREEN} in 12" in found.caveat

    path = write_video(tmp_path / f"videos/{RED}/long.mp4", np.concatenate(clips))
    assert "`harjax watch`" in cli("predict", run, path).out
    from_file = json.loads(cli("predict", run, path, "--json").out)
    harjax.prepare(tmp_path / "videos", tmp_path / "data")
    (scored,) = harjax.evaluate(run, tmp_path / "data").predictions
    assert (scored.windows, scored.correct_windows) == (48, 36)
    assert scored.probabilities == pytest.approx(from_file["probabilities"], abs=0.02)


def test_parts_that_agree_need_no_caveat_and_a_clip_like_the_training_clips_stays_whole(model):
    long, usual = (model.predict(tinted(CLASSES[RED], 0, length)) for length in (200, 40))
    assert (long.parts, long.caveat, usual.parts) == (math.ceil(200 / part_frames(model)), None, 1)


@given(st.integers(1, 40), st.integers(3, 400), st.integers(1, 5))
def test_parts_cover_a_video_which_is_read_once(model, size, length, stride):
    run = model.run.model_copy(update={"clip_seconds": size / 25, "longest_whole_seconds": 2 * size / 25})
    parts, reads = ClipLengths(run, model.directory).parts(length), []
    assert set().union(*parts) == set(range(length))
    assert {len(part) for part in parts} == {size if length > 2 * size else length}

    class Counted(ArrayClip):
        def read(self, indices):
            reads.append(indices)
            return super().read(indices)

    clips = read_parts(Counted(np.arange(length)), parts, lambda count: range(0, count, stride))
    assert [list(clip.read(range(0, len(clip), stride))) for clip in clips] == [list(part[::stride]) for part in parts]
    assert len(reads) == 1


def test_a_run_that_records_no_limit_keeps_its_answers_for_ordinary_clips(model):
    lengths = ClipLengths(
        model.run.model_copy(update={"longest_whole_seconds": None, "clip_seconds": None}), model.directory
    )
    assert [len(lengths.parts(seconds * 25)) for seconds in (15, 90)] == [1, 90 * 25 // part_frames(model)]
