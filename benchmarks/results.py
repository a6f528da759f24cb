"""A JSON file of one machine's results, which is saved after every measurement."""

import json
from pathlib import Path
from typing import Any

from benchmarks.summary import TITLES


class Results:
    """New results replace those of the same measurement, and the rest are kept."""

    def __init__(self, path: Path | None, machine: dict[str, Any]) -> None:
        self.path = path
        self.content: dict[str, Any] = {"machine": machine, "networks": []}
        if path and path.exists():
            self.content = json.loads(path.read_text())
            if any(self.content["machine"][key] != machine[key] for key in ("device", "dtype")):
                raise SystemExit(f"{path} holds the results of {self.content['machine']['device']}. Choose another.")

    def row(self, network: str, task: str) -> dict[str, Any] | None:
        return next((row for row in self.content["networks"] if (row["network"], row["task"]) == (network, task)), None)

    def add_row(self, row: dict[str, Any]) -> None:
        others = [each for each in self.content["networks"] if each is not self.row(row["network"], row["task"])]
        self.update(networks=sorted([*others, row], key=lambda row: (list(TITLES).index(row["network"]), row["task"])))

    def update(self, **sections: Any) -> None:
        self.content |= sections
        if self.path:
            partial = self.path.with_suffix(".partial")
            partial.write_text(json.dumps(self.content, indent=1) + "\n")
            partial.replace(self.path)
