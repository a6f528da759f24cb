"""The parts of a report that are drawn from scores."""

import io
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from PIL import Image

from harjax.metrics import Scores
from harjax.reports.page import bar, image, table, tag
from harjax.training.log import read_metrics
from harjax.video.resize import resize

_POINTS = 200  # on a training curve
_STRIP_HEIGHT = 120


def per_class(scores: Scores) -> Element:
    rows = [*scores.per_class.items(), ("(macro)", scores.macro), ("(weighted)", scores.weighted)]
    return table(
        ["Class", "Precision", "Recall", "F1", "Videos"],
        ([name, bar(row.precision), bar(row.recall), bar(row.f1), str(row.videos)] for name, row in rows),
    )


def confusion_matrix(scores: Scores) -> Element:
    """Right answers are blue and mistakes red, so that a lone mistake shows among a hundred classes."""
    names = [tag("span", name, title=name) for name in scores.classes]

    def cell(truth: int, guess: int) -> Element:
        if not (count := scores.confusion[truth][guess]):
            return tag("td")
        strength = 0.2 + 0.8 * count / scores.per_class[scores.classes[truth]].videos
        colour = f"rgb({'31 119 180' if truth == guess else '214 39 40'}/{strength:.0%})"
        title = f"{count} of {scores.classes[truth]} taken for {scores.classes[guess]}"
        return tag("td", str(count), style=f"background:{colour}{';color:#fff' * (strength > 0.7)}", title=title)

    head = tag("thead", tag("tr", tag("th"), *(tag("th", name) for name in names)))
    rows = (tag("tr", tag("th", name), *(cell(n, m) for m in range(len(names)))) for n, name in enumerate(names))
    side, text = (34, 14) if len(names) <= 25 else (18, 11) if len(names) <= 55 else (11, 9)
    matrix = tag("table", head, tag("tbody", *rows), class_="matrix", style=f"--cell:{side}px;--text:{text}px")
    return tag("div", matrix, class_="wide")


def precision_recall(truth: np.ndarray, probabilities: np.ndarray, classes: Sequence[str]) -> Element:
    """A curve for each class that has videos, with the worst first."""
    from sklearn.metrics import average_precision_score, precision_recall_curve  # slow to import

    figures = []
    for number in np.unique(truth):
        precision, recall, _ = precision_recall_curve(truth == number, probabilities[:, number], drop_intermediate=True)
        area = average_precision_score(truth == number, probabilities[:, number])
        steps = np.column_stack([recall.repeat(2)[1:-1], 1 - precision.repeat(2)[:-2]])
        line = tag("polyline", points=" ".join(dict.fromkeys(f"{x:.2f},{y:.2f}" for x, y in steps)))
        caption = tag(
            "figcaption",
            classes[number],
            tag("br"),
            tag("small", f"average precision {area:.2f}"),
            title=classes[number],
        )
        plot = tag("svg", line, viewBox="-0.03 -0.03 1.06 1.06", width=138, height=100, preserveAspectRatio="none")
        figures.append((area, tag("figure", plot, caption)))
    return tag("div", *(figure for _, figure in sorted(figures, key=lambda pair: pair[0])), class_="curves")


def training_curves(runs: Sequence[Path]) -> Element | None:
    """A line a run, each point the mean of the steps since the last."""
    logs = [rows for rows in map(read_metrics, runs) if rows]
    if not logs:
        return None
    figure = Figure((11, 2.8), layout="constrained")
    panels = dict(zip(("loss", "accuracy", "learning_rate"), figure.subplots(1, 3), strict=True))
    for rows in logs:
        values = np.array([[row[key] for key in ("step", *panels)] for row in rows])
        means = np.array([part.mean(0) for part in np.array_split(values, min(_POINTS, len(rows) // 4 + 1))])
        for column, panel in enumerate(panels.values(), start=1):
            panel.plot(
                means[:, 0], means[:, column], color="#1f77b4", alpha=1 if len(logs) == 1 else 0.4, linewidth=1.2
            )
    for panel, title in zip(panels.values(), ("Loss", "Accuracy on training batches", "Learning rate"), strict=True):
        panel.set_title(title, loc="left", fontsize="medium")
        panel.set(xlabel="Step", ylim=(0, None))
        panel.spines[["top", "right"]].set_visible(False)
    panels["accuracy"].yaxis.set_major_formatter(PercentFormatter(1))
    figure.savefig(drawing := io.BytesIO(), format="svg")
    return image(drawing.getvalue(), "svg+xml", "Loss, accuracy and learning rate by step")


def strip(frames: Sequence[np.ndarray], description: str) -> Element:
    width = min(2 * _STRIP_HEIGHT, max(1, frames[0].shape[1] * _STRIP_HEIGHT // frames[0].shape[0]))
    picture = Image.fromarray(np.hstack([resize(frame, _STRIP_HEIGHT, width) for frame in frames]))
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return image(jpeg.getvalue(), "jpeg", description)
