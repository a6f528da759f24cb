"""Results, on standard output. Plain `print`, so that no name of a user's is read as markup."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from harjax.errors import first_few

if TYPE_CHECKING:
    from harjax.inference.model import Prediction
    from harjax.runs.recipe import Recipe
    from harjax.watching.segments import Segment
    from harjax.workflows.bench import Benchmark
    from harjax.workflows.crossval import CrossValidation
    from harjax.workflows.evaluate import Evaluation

_WIDEST_MATRIX = 25  # classes; past this, lines would wrap
_CONFUSIONS_SHOWN = 15


def print_json(result: Any, **first: Any) -> None:
    print(json.dumps({**first, **dataclasses.asdict(result)}), flush=True)


def print_cross_validation(result: CrossValidation) -> None:
    print(f"Folds of protocol {result.protocol}")
    rows = [[fold.fold, f"{fold.correct}/{fold.videos}", f"{fold.accuracy:.1%}"] for fold in result.folds]
    print_table(["Fold", "Right", "Accuracy"], rows)
    spread = "" if result.deviation is None else f" (standard deviation {result.deviation:.1%})"
    print(f"\nMean of the folds: {result.mean_accuracy:.1%}{spread}\n\nPooled over the folds")
    print_evaluation(result)


def print_evaluation(result: Evaluation) -> None:
    low, high = result.interval
    print(f"Recipe    {result.recipe}")
    print(f"Protocol  {result.protocol}" + (f", fold {result.fold}" if result.fold else ""))
    count = f"{result.correct}/{result.videos} videos"
    print(f"Accuracy  {result.accuracy:.1%} ({count}; 95% interval {low:.1%} to {high:.1%})")
    if (alone := result.by_window).windows > result.videos:
        unit = window_unit(alone.frames)
        print(f"{'By ' + unit:<10}{alone.accuracy:.1%} ({alone.correct}/{alone.windows} {unit}s)")
    print(f"Balanced  {result.balanced_accuracy:.1%} (the mean of the classes' recalls)")
    print(f"Baseline  {result.majority_accuracy:.1%} (always answering the commonest class, {result.majority_class})")
    if result.has_top5:
        print(f"Top-5     {result.top5:.1%}")
    if names := [f"{name} ({reason})" for name, reason in result.unanswered.items()]:
        print(f"No answer {len(names)} video(s), which count as wrong: {first_few(names, 5)}")
    print_notes(result.missing, result.caveats)
    rows = [*result.per_class.items(), ("(macro)", result.macro), ("(weighted)", result.weighted)]
    print_table(
        ["Class", "Precision", "Recall", "F1", "Videos"],
        [[name, f"{row.precision:.1%}", f"{row.recall:.1%}", f"{row.f1:.1%}", row.videos] for name, row in rows],
    )
    _print_confusion(result)


def window_unit(frames: int) -> str:
    return "frame" if frames == 1 else "window"


def print_notes(missing: Mapping[str, str], caveats: Sequence[str]) -> None:
    if names := [f"{name} ({reason})" for name, reason in missing.items()]:
        print(f"Missing   {len(names)} video(s) could not be scored: {first_few(names, 5)}")
    for caveat in caveats:
        print(f"Note      {caveat}")


def _print_confusion(result: Evaluation) -> None:
    if len(classes := result.classes) <= _WIDEST_MATRIX:
        rows = [
            [f"{n + 1:>2} {classes[n]}", *(count or "." for count in row)] for n, row in enumerate(result.confusion)
        ]
        print_table(["Truth \\ predicted", *range(1, len(classes) + 1)], rows)
    else:
        mistakes = [(f"{truth} as {guess}", n) for truth, guess, n in result.commonest_mistakes(_CONFUSIONS_SHOWN)]
        print_table(["Commonest mistakes (--json has the matrix)", "Videos"], mistakes)


def print_prediction(video: str, prediction: Prediction) -> None:
    if prediction.label is None:
        print(f"{video}: no answer, as {prediction.reason}", flush=True)
        return
    best, *others = (f"{label} {probability:.1%}" for label, probability in prediction.top(3))
    print(f"{video}: {best}  (then {', '.join(others)})", flush=True)
    if prediction.caveat:
        print(f"  {prediction.caveat}", flush=True)


def print_segment(segment: Segment) -> None:
    answer = f"{segment.label} {segment.confidence:.1%}" if segment.reason is None else f"no label, as {segment.reason}"
    print(f"{segment.start:9.2f} to {segment.end:9.2f} s  {answer}", flush=True)


def print_benchmark(result: Benchmark) -> None:
    print(f"{result.recipe} on {result.device} in {result.dtype}, batches of {list(result.batch_shape)}")
    print(f"Inference       {result.inference_fps:10,.0f} frames a second")
    if result.training_fps is not None:
        cached = ", the head alone on cached features" if result.frozen else ""
        print(f"Training        {result.training_fps:10,.0f} frames a second{cached}")
    if result.features_fps is not None:
        print(f"Clip features   {result.features_fps:10,.0f} frames a second, from generated footage")
    if result.input_fps is not None:
        print(f"Input pipeline  {result.input_fps:10,.0f} frames a second")
    print(f"Compilation     {result.compile_seconds:10.1f} seconds")
    print(f"Peak memory     {result.peak_memory_bytes / 1e9:10.2f} GB on the host")


def print_recipes(recipes: Sequence[Recipe]) -> None:
    width = max(len(recipe.name) for recipe in recipes)
    for recipe in recipes:
        print(f"{recipe.name:<{width}}  {recipe.description}")


def print_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> None:
    """The first column is set left and the others right, by their width on a terminal."""
    lines = [[str(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    print()
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        print(line[0] + gaps[0], *(gap + cell for gap, cell in zip(gaps[1:], line[1:], strict=True)), sep="  ")
