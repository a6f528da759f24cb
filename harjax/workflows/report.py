"""The report and the table that `evaluate` and `crossval` write."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from harjax.data.index import StoredVideo
from harjax.data.records import Dataset
from harjax.errors import first_few
from harjax.progress import note
from harjax.reports import scores
from harjax.reports.contact_sheet import pictures_of
from harjax.reports.page import Content, bar, notes, table, tag, write_page
from harjax.reports.tables import TableWriter
from harjax.storage import replacing
from harjax.workflows.outputs import output_path

if TYPE_CHECKING:
    from harjax.workflows.evaluate import Evaluation

HTML_SUFFIXES = (".html", ".htm")
_MISTAKES, _MOMENTS, _LARGE_MATRIX = 12, (0.125, 0.375, 0.625, 0.875), 25


@dataclass(frozen=True)
class ScoreFiles:
    report: Path | None
    csv: Path | None

    @classmethod
    def named(cls, report: str | os.PathLike[str] | None, csv: str | os.PathLike[str] | None) -> ScoreFiles:
        return cls(
            None if report is None else output_path(report, "--report", HTML_SUFFIXES),
            None if csv is None else output_path(csv, "--csv", [".csv"], begins='"video","truth"'),
        )

    def write(
        self,
        result: Evaluation,
        runs: Sequence[Path],
        dataset: Dataset,
        videos: Sequence[StoredVideo],
        folds: Sequence[Evaluation] = (),
    ) -> None:
        if self.csv:
            header = ["video", "truth", "label", "confidence", "reason", *result.classes]
            with replacing(self.csv) as partial, closing(TableWriter(partial, header)) as rows:
                for each in result.predictions:
                    confidence = max(each.probabilities.values(), default=None)
                    answer = each.label, confidence, each.reason
                    rows.write([each.video, each.truth, *answer, *each.probabilities.values()])
        if self.report:
            title = f"{result.recipe} on {dataset.directory.resolve().name}"
            parts = *_summary(result, folds), *_details(result, runs), *_mistakes(result, dataset, videos)
            write_page(self.report, title, *parts)
            note(f"The report is {self.report}")


def remarks(result: Evaluation) -> Iterator[str]:
    yield from result.caveats
    for videos, what in (
        (result.missing, "could not be scored"),
        (result.unanswered, "had no answer, and count as wrong"),
    ):
        if names := [f"{name} ({why})" for name, why in videos.items()]:
            yield f"{len(names)} video(s) {what}: {first_few(names, 10)}."


def _summary(result: Evaluation, folds: Sequence[Evaluation]) -> Iterator[Content]:
    low, high = result.interval
    count = f"{result.correct} of {result.videos} videos; 95% interval {low:.1%} to {high:.1%}"
    yield tag("p", tag("span", f"{result.accuracy:.1%}", class_="score"), count)
    which = f", pooled over {len(folds)} folds" if folds else f", fold {result.fold}" if result.fold else ""
    yield tag("p", "Protocol ", tag("b", result.protocol), f"{which}.", f" Top-5: {result.top5:.1%}." * result.has_top5)
    yield tag(
        "p",
        f"Balanced accuracy, the mean of the classes' recalls, is {result.balanced_accuracy:.1%}. ",
        f"Always answering the commonest class, {result.majority_class}, would score {result.majority_accuracy:.1%}.",
    )
    yield notes(remarks(result))
    if folds:
        yield tag("h2", "Folds")
        rows = ([str(fold.fold), f"{fold.correct}/{fold.videos}", bar(fold.accuracy, fold.interval)] for fold in folds)
        yield table(["Fold", "Right", "Accuracy, with its interval"], rows)


def _details(result: Evaluation, runs: Sequence[Path]) -> Iterator[Content]:
    if (curves := scores.training_curves(runs)) is not None:
        yield from (tag("h2", "Training"), curves)
    yield tag("h2", "Confusion matrix")
    yield tag("p", "Rows are the truth, and columns the answer. Point at a cell for its names.", class_="aside")
    yield scores.confusion_matrix(result)
    if len(result.classes) > _LARGE_MATRIX and result.correct + len(result.unanswered) < result.videos:
        rows = (list(map(str, mistake)) for mistake in result.commonest_mistakes(15))
        yield from (tag("h2", "Commonest mistakes"), table(["Truth", "Taken for", "Videos"], rows))
    yield from (tag("h2", "By class"), scores.per_class(result), tag("h2", "Precision against recall"))
    guide = "Each class against the rest, worst first. Recall runs across and precision up, from 0 to 1."
    yield tag("p", guide, class_="aside")
    truth = np.array([result.classes.index(each.truth) for each in result.predictions])
    answers = [[each.probabilities.get(name, 0) for name in result.classes] for each in result.predictions]
    yield scores.precision_recall(truth, np.array(answers), result.classes)


def _mistakes(result: Evaluation, dataset: Dataset, videos: Sequence[StoredVideo]) -> Iterator[Content]:
    yield tag("h2", "The most confident mistakes")
    wrong = [each for each in result.predictions if each.label != each.truth]
    wrong.sort(key=lambda each: -max(each.probabilities.values(), default=0))
    stored, figures = {video.name: video for video in videos}, []
    for each in wrong[:_MISTAKES]:
        answer: list[Content] = [f" had no answer, as {each.reason}"]
        if each.label is not None:
            answer = [" taken for ", tag("b", each.label), f" ({each.probabilities[each.label]:.0%})"]
        caption = tag("figcaption", tag("b", each.truth), *answer, tag("br"), tag("small", each.video))
        frames = pictures_of(dataset, stored[each.video], _MOMENTS, 120)
        figures.append(tag("figure", scores.strip(frames, f"Four frames of {each.video}"), caption))
    yield tag("div", *figures, class_="mistakes") if figures else tag("p", "There are none.")
