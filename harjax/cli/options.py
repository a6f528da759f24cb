"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

RecipeArgument = Annotated[str, Argument(metavar="RECIPE", help="A name from `harjax recipes`, or a TOML file.")]
RunArgument = Annotated[Path, Argument(metavar="RUN", help="A run directory.")]
SetOption = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting, as train.epochs=10.")
]
DataOption = Annotated[Path, Option(help="A prepared dataset.")]
ProtocolOption = Annotated[
    str | None,
    Option(
        help="official, grouped[:FOLDS], leave-one-group-out, by-video[:FOLDS], or the leaking random[:SHARE|:FOLDS]. "
        "Default: the dataset's usual one."
    ),
]
FromOption = Annotated[
    Path | None, Option("--from", metavar="RUN", help="Start a new run from another's weights. Classes may differ.")
]
MovedDataOption = Annotated[Path | None, Option(help="The run's data, if it has moved.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
HostsOption = Annotated[
    str | None, Option(metavar="N|auto", help="Run as one of N processes. auto asks Slurm or a TPU pod.")
]
HostOption = Annotated[int | None, Option(metavar="I", help="This process's number, from 0.")]
CoordinatorOption = Annotated[str | None, Option(metavar="NAME:PORT", help="The address of process 0.")]
ReportOption = Annotated[Path | None, Option(help="Write a report, as one HTML file.")]
CsvOption = Annotated[Path | None, Option(help="Write each video's answer, as a CSV table.")]


def parse_overrides(settings: list[str] | None) -> dict[str, Any]:
    from harjax.runs.recipe_files import parse_override

    return dict(map(parse_override, settings or []))
