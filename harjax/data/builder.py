"""The TFDS builder that every dataset shares. It needs no TensorFlow and no network."""

import abc
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core.dataset_builder import FileReaderBuilder

from harjax.data.index import Index, Plan, SkippedVideo, StoredVideo
from harjax.data.shards import FRAMES_PER_RECORD, SPLIT, ShardReport, write_shards
from harjax.data.sources import SourceVideo
from harjax.errors import HarjaxError


class VideoDatasetBuilder(FileReaderBuilder):
    """A subclass lists videos with their labels, groups and official folds. The rest is shared.

    TFDS's own writers do not serve: one spills through TensorFlow past 1 GB, the other is sequential, and
    neither resumes. This one streams shards straight into `data_dir`.
    """

    VERSION = tfds.core.Version(f"{Index.FORMAT_VERSION}.0.0")

    @classmethod
    @abc.abstractmethod
    def list_videos(cls, sources: Sequence[Path]) -> list[SourceVideo]:
        """The dataset's videos under the folders that the user gave, in a fixed order."""

    def __init__(self, plan: Plan, paths: Sequence[Path], data_dir: Path) -> None:
        """`paths` are the files of `plan.videos`."""
        self._plan, self._paths = plan, paths
        super().__init__(data_dir=data_dir.absolute(), file_format="array_record")

    def download_and_prepare(self, **_: Any) -> None:
        """Writes whichever shards are missing, then the metadata. Nothing is downloaded."""
        self._download_and_prepare()

    def _download_and_prepare(self, *_: Any, **__: Any) -> None:
        directory = Path(self.data_dir)
        reports = write_shards(self._plan, self._paths, directory, self.info.features.serialize_example)
        index = self._index(reports)
        if not index.videos:
            first = index.skipped[0]
            raise HarjaxError(f"None of the videos can be read. The first, {first.name}: {first.reason}.")
        split = tfds.core.SplitInfo(
            SPLIT, [report.records for report in reports], sum(report.size for report in reports)
        )
        self.info.set_splits(tfds.core.SplitDict([split]))
        with tempfile.TemporaryDirectory(dir=directory, prefix=".") as staging:
            self.info.write_to_directory(staging)
            # TFDS reads the other files once dataset_info.json is there.
            for path in sorted(Path(staging).iterdir(), key=lambda path: path.name == "dataset_info.json"):
                path.replace(directory / path.name)
        index.write(directory)

    def _index(self, reports: Sequence[ShardReport]) -> Index:
        stored, skipped, first_record = [], [], 0
        outcomes = (outcome for report in reports for outcome in report.outcomes)
        for video, outcome in zip(self._plan.videos, outcomes, strict=True):
            if outcome.problem:
                skipped.append(SkippedVideo(**video.model_dump(), reason=outcome.problem))
            else:
                stored.append(StoredVideo(**video.model_dump(), frames=outcome.frames, first_record=first_record))
                first_record += outcome.records
        return Index(
            **self._plan.model_dump(exclude={"videos"}),
            frames_per_record=FRAMES_PER_RECORD,
            videos=tuple(stored),
            skipped=tuple(skipped),
        )

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "video": tfds.features.Text(doc="The video's name in index.json"),
            "label": tfds.features.Text(doc="The class's name"),
            "start": tfds.features.Scalar(np.int64, doc="The place of the first frame in the video"),
            # Sequence(Image) would decode every frame, and Video needs TensorFlow.
            "frames": tfds.features.Tensor(shape=(None,), dtype=np.str_, doc="Consecutive frames, as JPEG"),
        }
        return _LocalInfo(builder=self, description=self.__doc__, features=tfds.features.FeaturesDict(features))

    def _build_data_dir(self, given_data_dir: str) -> tuple[str, str]:
        return given_data_dir, given_data_dir


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would look a new dataset up in its public bucket."""
