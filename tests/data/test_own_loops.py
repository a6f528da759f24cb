import itertools

import numpy as np
import pytest

import harjax
from harjax.data import Dataset, Window, batches
from harjax.data.protocols import make_split
from tests.support import numbered, numbers_in, write_video

WINDOW = Window(4, 64, "consecutive")


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    """Video n shows the numbers from 20 n, and has 4 + n frames."""
    folder, rows = tmp_path_factory.mktemp("listed"), ["path,label,split"]
    for n, side in enumerate(["train"] * 4 + ["val"] * 3 + ["test"] * 3):
        write_video(folder / f"{n}.mp4", numbered(range(20 * n, 21 * n + 4)))
        rows.append(f"{n}.mp4,{'ab'[n % 2]},{side}")
    (folder / "list.csv").write_text("\n".join(rows))
    harjax.prepare(folder / "list.csv", folder / "data")
    return folder / "data"


@pytest.mark.parametrize(("side", "videos"), [("validation", [4, 5, 6]), ("test", [7, 8, 9])])
def test_a_held_out_side_gives_each_window_once_with_its_video_and_a_mask(listed, side, videos):
    found = list(batches(listed, 3, WINDOW, side=side))
    assert {batch["frames"].shape for batch in found} == {(3, 4, 64, 64, 3)}
    joined = {name: np.concatenate([batch[name][batch["mask"]] for batch in found]) for name in found[0]}
    expected = [(n, 20 * n + start) for n in videos for start in sorted({*range(0, n + 1, 4), n})]
    assert list(zip(joined["videos"], numbers_in(joined["frames"][:, 0]), strict=True)) == expected
    assert joined["labels"].tolist() == [n % 2 for n, _ in expected]
    assert len(joined["mask"]) < 3 * len(found)
    np.testing.assert_equal(list(batches(listed, 3, WINDOW, side=side, start=1)), found[1:])


def test_without_a_listed_side_validation_is_held_out_of_training_only_when_asked(data):
    window = Window(1, 16, "consecutive")
    with pytest.raises(harjax.HarjaxError, match="no validation videos.*validate=True"):  # noqa: RUF043
        batches(data, 8, window, side="validation")
    with pytest.raises(harjax.HarjaxError, match="Did you mean 'validation'"):
        batches(data, 8, window, side="val")
    (held,) = batches(data, 999, window, side="validation", validate=True)
    index = Dataset(data).usable()
    assert set(held["videos"]) < {index.videos.index(video) for video in make_split(index).train}

    def nearest(**options):
        """Training decodes with quicker rounding, so the same frame differs a little."""
        (batch,) = itertools.islice(batches(data, 600, window, **options), 1)
        differences = batch["frames"][:, None, 0, ::4, ::4] - np.float32(held["frames"][held["mask"], 0, ::4, ::4])
        return np.abs(differences).mean((2, 3, 4)).min()

    assert nearest() < 1.5 < nearest(validate=True)
