"""The results of `tune`, `classifiers`, `spread` and `compare`, on standard output."""

import json
import shlex
from collections.abc import Iterable
from pathlib import Path

from harjax.cache_folder import with_addresses
from harjax.cli.output import print_notes, print_table, window_unit
from harjax.workflows.compare import Comparison
from harjax.workflows.refit import ClassifierTable
from harjax.workflows.spread import Spread
from harjax.workflows.tune import Tuning


def print_tuning(result: Tuning, data: Path, protocol: str | None) -> None:
    print(f"The best of {result.trials} trials" + (f", of which {result.failed} failed:" if result.failed else ":"))
    for key, value in result.settings.items():
        print(f"  {key} = {json.dumps(value)}")
    right = round((1 - result.error) * result.validation_videos)
    print(
        f"It got {right}/{result.validation_videos} validation videos right. They chose it, so that is no test score."
    )
    print(f"Progress is drawn in {result.plot}")
    command: Iterable[object] = [
        *("harjax", "train", result.recipe, "--data", with_addresses(str(data))),
        *(["--protocol", protocol] if protocol else []),
        *(["--fold", result.fold] if result.fold > 1 else []),
    ]
    print(f"Next: {shlex.join(map(str, command))} --out RUN")


def print_classifiers(table: ClassifierTable) -> None:
    unit = window_unit(table.frames_per_window)
    print(f"Recipe    {table.recipe}\nProtocol  {table.protocol}, fold {table.fold}")
    print(f"Test      {table.videos} videos, {table.windows} {unit}s")
    print_notes(table.missing, table.caveats)
    rows = [
        [
            f"{row.name} {list(row.widths) or '(the head)'}",
            f"{row.accuracy:.1%} ({row.correct}/{table.videos})",
            f"{row.window_accuracy:.1%}",
            f"{row.false_negative_rate:.1%}",
            "-" if row.fit_seconds is None else f"{row.fit_seconds:.2f} s",
            "-" if row.predict_seconds is None else f"{1000 * row.predict_seconds:.1f} ms",
        ]
        for row in table.classifiers
    ]
    print_table(["Classifier", "By video", f"By {unit}", "False negatives", "Fit", "Predict"], rows)


def print_spread(result: Spread) -> None:
    print(f"Protocol  {result.protocol}")
    print_notes({}, result.caveats)
    rows = [[row.run, row.recipe, f"{row.correct}/{result.videos}", f"{row.accuracy:.1%}"] for row in result.models]
    print_table(["Run", "Recipe", "Right", "Accuracy"], rows)
    print(f"\nMean {result.mean:.1%}, standard deviation {result.deviation:.1%}")
    print(f"Spread across models: +/- {result.spread:.1%}. It is not the uncertainty of any one score.")


def print_comparison(result: Comparison) -> None:
    print(f"{len(result.runs)} runs on the same {result.videos} videos, timed on {result.device}")
    print_notes({}, result.caveats)
    rows = [
        row.cells(result.videos, f"{row.accuracy:.1%} ({row.interval[0]:.0%} to {row.interval[1]:.0%})")
        for row in result.runs
    ]
    print_table(["Run", "Recipe", "Protocol", "Right", "Accuracy", "p", "Size", "A clip takes"], rows)
    print("\np is McNemar's test against the first run. Above 0.05, these videos cannot tell the two apart.")
