"""A picture of a search's progress."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from harjax.search.space import Search, Trial
from harjax.storage import replacing


def plot_search(trials: Sequence[Trial], search: Search, videos: int, path: Path) -> None:
    """The validation error and loss of each trial, and under them each key's value, coloured by that error."""
    numbers = np.arange(1, len(trials) + 1)
    errors = np.array([np.nan if trial.error is None else trial.error for trial in trials])
    failed, best = np.isnan(errors), min(range(len(trials)), key=lambda place: trials[place].cost)
    figure = Figure((8, 4 + 1.6 * len(search.ranges)), layout="constrained")
    panels = figure.subplots(2 + len(search.ranges), sharex=True)

    rows = {"error": np.nan_to_num(errors, nan=1), "loss": np.array([trial.loss for trial in trials], float)}
    for panel, (key, span) in zip(panels[2:], search.ranges.items(), strict=True):
        values = [trial.settings[key] for trial in trials]
        rows[key] = np.array([span.choices.index(value) for value in values] if span.choices else values)
        panel.set_title(key, loc="left", fontsize="medium")
        if span.choices:
            labels = [choice if isinstance(choice, str) else json.dumps(choice) for choice in span.choices]
            panel.set_yticks(range(len(labels)), labels, parse_math=False)
            panel.set_ylim(-0.5, len(labels) - 0.5)
        elif span.log:
            panel.set_yscale("log")
    for panel, heights in zip(panels, rows.values(), strict=True):
        panel.scatter(numbers[~failed], heights[~failed], c=errors[~failed], cmap="viridis", s=24)
        if failed.any():
            panel.scatter(numbers[failed], heights[failed], c="crimson", marker="x", label="failed")
        if not failed.all():
            panel.scatter(numbers[best], heights[best], 150, "none", edgecolors="black", label="winner")
        for boundary in range(search.particles, len(trials), search.particles):
            panel.axvline(boundary + 0.5, color="0.88", zorder=0)

    panels[0].step(numbers, np.fmin.accumulate(errors), where="post", color="0.3", zorder=0, label="best so far")
    panels[0].set_title(f"Error on {videos} validation videos", loc="left", fontsize="medium")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    panels[1].set_title("Their loss, which settles ties", loc="left", fontsize="medium")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
    panels[-1].set_xlabel("Trial (a line ends each iteration)")
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    with replacing(path) as partial:
        figure.savefig(partial, format="png", dpi=110)
