"""The TFDS builder that every dataset shares. It needs no TensorFlow and no network."""

import abc
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds
from tensorflow_datasets.core.dataset_builder import FileReaderBuilder

from harjax.data import codec
from harjax.data.copies import with_copy_sets
from harjax.data.cutting import Recording
from harjax.data.index import SHARD_PATTERN, SIGNATURES_PATTERN, Index, Plan
from harjax.data.shards import ShardJob
from harjax.data.signatures import Signature, write_signatures
from harjax.data.sources import Listing
from harjax.data.workers import run_locally
from harjax.errors import HarjaxError

SPLIT = "videos"
_MAX_SHARDS = 128  # a reader keeps every shard open
_MIN_RECORDINGS_PER_SHARD = 4


class VideoDatasetBuilder(FileReaderBuilder):
    """A subclass lists samples with their labels, groups and official folds. The rest is shared.

    TFDS's own writers do not serve: one spills through TensorFlow past 1 GB, the other is sequential, and neither
    resumes. This one streams shards straight into `data_dir`. Their names hold the plan's fingerprint, so a new
    build grows beside the old one, which stays whole until the new index replaces its own.
    """

    VERSION = tfds.core.Version(f"{Index.FORMAT_VERSION}.0.0")

    @classmethod
    @abc.abstractmethod
    def list_samples(cls, sources: Sequence[Path]) -> Listing:
        """The dataset's samples among the files and folders that the user gave."""

    def __init__(
        self,
        plan: Plan,
        recordings: Sequence[Recording],
        data_dir: Path,
        run_jobs: Callable[[Sequence[ShardJob]], None] = run_locally,
    ) -> None:
        self._plan, self._recordings, self._run_jobs = plan, recordings, run_jobs
        super().__init__(data_dir=data_dir.absolute(), file_format="array_record")

    def download_and_prepare(self, **_: Any) -> None:
        """Writes whichever shards are missing, then the metadata. Nothing is downloaded."""
        self._download_and_prepare()

    def _download_and_prepare(self, *_: Any, **__: Any) -> None:
        directory, plan = Path(self.data_dir), self._plan
        template = tfds.core.ShardedFileTemplate(
            data_dir=directory,
            template=f"{{DATASET}}-{{SPLIT}}-{plan.fingerprint}.{{FILEFORMAT}}-{{SHARD_X_OF_Y}}",
            dataset_name=self.name,
            split=SPLIT,
            filetype_suffix="array_record",
        )
        jobs = self._jobs(template)
        self._run_jobs(jobs)
        reports = [job.report() for job in jobs]
        index = Index(
            **plan.model_dump(exclude={"videos"}),
            fingerprint=plan.fingerprint,
            lineage=earlier.lineage if (earlier := Index.read_if_there(directory)) else plan.fingerprint,
            frames_per_record=codec.FRAMES_PER_RECORD,
            shards=tuple(job.path.name for job in jobs),
            videos=tuple(sorted((v for report in reports for v in report.videos), key=lambda video: video.name)),
            skipped=tuple(sorted((v for report in reports for v in report.skipped), key=lambda video: video.name)),
        )
        if not index.videos:
            remove_leftovers(directory)
            raise HarjaxError(f"None of the videos can be used. {index.skipped[0].name}: {index.skipped[0].reason}.")
        signatures = {key: Signature.from_bytes(each) for report in reports for key, each in report.signatures.items()}
        write_signatures(directory / index.signatures_file, signatures)
        index = with_copy_sets(index, signatures)
        size = sum(job.path.stat().st_size for job in jobs)
        split = tfds.core.SplitInfo(SPLIT, [report.records for report in reports], size, filename_template=template)
        self.info.set_splits(tfds.core.SplitDict([split]))
        with tempfile.TemporaryDirectory(dir=directory, prefix=".") as staging:
            self.info.write_to_directory(staging)
            # TFDS reads the other files once dataset_info.json is there.
            for path in sorted(Path(staging).iterdir(), key=lambda path: path.name == "dataset_info.json"):
                path.replace(directory / path.name)
        index.write(directory)

    def _jobs(self, template: tfds.core.ShardedFileTemplate) -> list[ShardJob]:
        recordings, plan = self._recordings, self._plan
        # A few long recordings get a shard each, so that they still spread over the cores.
        count = min(_MAX_SHARDS, max(min(len(recordings), 16), len(recordings) // _MIN_RECORDINGS_PER_SHARD))
        return [
            ShardJob(number, Path(path), recordings[number::count], plan.fps, plan.short_side)
            for number, path in enumerate(template.sharded_filepaths(count))
        ]

    def _info(self) -> tfds.core.DatasetInfo:
        return _FreshInfo(builder=self, description=self.__doc__, features=codec.features())

    def _build_data_dir(self, given_data_dir: str) -> tuple[str, str]:
        return given_data_dir, given_data_dir


class _FreshInfo(tfds.core.DatasetInfo):
    """Describes the build in hand, and no other."""

    def initialize_from_bucket(self) -> None:
        """TFDS would look a new dataset up in its public bucket."""

    def read_from_directory(self, dataset_info_dir: object) -> None:
        """TFDS would take over the shards of the build that this one replaces."""


def remove_leftovers(directory: Path) -> None:
    """Deletes all of any build's files that the index does not name."""
    current = (*index.shards, index.signatures_file) if (index := Index.read_if_there(directory)) else ()
    for path in (*directory.glob(SHARD_PATTERN), *directory.glob(SIGNATURES_PATTERN)):
        if path.name not in current:
            path.unlink()
    (directory / Plan.FILE).unlink(missing_ok=True)
