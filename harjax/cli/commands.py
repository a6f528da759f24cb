"""The commands. Each imports its workflow when it runs, so that `--help` answers at once."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from harjax.cli import output
from harjax.errors import HarjaxError
from harjax.process import tune_for_cpu
from harjax.progress import note

app = typer.Typer(
    help="Human action recognition in video. New here? Try: harjax demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

RecipeArgument = Annotated[str, Argument(metavar="RECIPE", help="A name from `harjax recipes`, or a TOML file.")]
RunArgument = Annotated[Path, Argument(metavar="RUN", help="A run directory.")]
SetOption = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting, as train.epochs=10.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]


@app.command()
def demo(out: Annotated[Path, Option(help="The folder to work in.")] = Path("harjax-demo")) -> None:
    """Try the whole pipeline on generated videos, with no download."""
    tune_for_cpu()
    from harjax.workflows.demo import demo

    result = demo(out)
    output.print_evaluation(result.evaluation)
    print()
    output.print_prediction(str(result.video), result.prediction)
    print("\nThese videos are generated, so the score says nothing about real footage.")
    print(f"Next: {shlex.join(['harjax', 'predict', str(result.run), str(result.video)])}")


@app.command()
def prepare(
    sources: Annotated[list[Path], Argument(metavar="SOURCE...", help="Folders of videos.")],
    out: Annotated[Path, Option(help="The dataset directory to write.")],
    dataset: Annotated[str | None, Option(help="ucf101. Without it, each folder is a class.")] = None,
    fps: Annotated[float | None, Option(help="Frame rate. Default: the commonest, at most 30.")] = None,
    short_side: Annotated[int, Option(help="Shrink frames to at most this short side.")] = 256,
) -> None:
    """Decode videos once, into a dataset of frame records."""
    from harjax.workflows.prepare import prepare

    output.print_dataset(out, prepare(sources, out, dataset=dataset, fps=fps, short_side=short_side))


@app.command()
def train(
    recipe: RecipeArgument,
    data: Annotated[Path, Option(help="A prepared dataset.")],
    out: Annotated[Path, Option(help="The run directory to write.")],
    protocol: Annotated[
        str | None, Option(help="official, grouped[:FOLDS] or by-video[:FOLDS]. Default: the first that fits.")
    ] = None,
    fold: Annotated[int, Option(help="The fold to hold out, from 1.")] = 1,
    settings: SetOption = None,
    checkpoint_seconds: Annotated[float, Option(min=0, help="Time between checkpoints.")] = 60,
) -> None:
    """Train a recipe. The same command again resumes."""
    tune_for_cpu()
    from harjax.workflows.train import train

    overrides = _overrides(settings)
    train(recipe, data, out, protocol=protocol, fold=fold, overrides=overrides, checkpoint_seconds=checkpoint_seconds)
    print(f"Training is finished. Next: {shlex.join(['harjax', 'evaluate', str(out)])}")


@app.command()
def evaluate(
    run: RunArgument,
    data: Annotated[
        Path | None, Option(help="The run's data if it has moved, or another dataset to score whole.")
    ] = None,
    batch_size: Annotated[int | None, Option(help="Windows that each device takes at a time.")] = None,
    json: JsonOption = False,
) -> None:
    """Score a run on videos that it has not seen."""
    tune_for_cpu()
    from harjax.workflows.evaluate import evaluate

    result = evaluate(run, data, batch_size=batch_size)
    (output.print_json if json else output.print_evaluation)(result)


@app.command()
def predict(
    run: RunArgument,
    videos: Annotated[list[str], Argument(metavar="VIDEO...", help="Video files.")],
    json: JsonOption = False,
) -> None:
    """Classify video files."""
    tune_for_cpu()
    from harjax.inference.model import load

    model, failed = load(run), False
    for video in videos:
        try:
            prediction = model.predict(video)
        except HarjaxError as error:  # one bad file must not cost the rest their answers
            note(f"Error: {error}")
            failed = True
            continue
        if json:
            output.print_json(prediction, video=video)
        else:
            output.print_prediction(video, prediction)
    raise typer.Exit(int(failed))


@app.command()
def bench(
    recipe: RecipeArgument,
    data: Annotated[Path | None, Option(help="Also time the input pipeline on this prepared dataset.")] = None,
    settings: SetOption = None,
    json: JsonOption = False,
) -> None:
    """Measure a recipe's frames a second."""
    tune_for_cpu()
    from harjax.workflows.bench import bench

    (output.print_json if json else output.print_benchmark)(bench(recipe, data, overrides=_overrides(settings)))


@app.command()
def recipes(
    recipe: Annotated[str | None, Argument(metavar="[RECIPE]", help="Show all of this one's settings.")] = None,
) -> None:
    """List the shipped recipes."""
    from harjax.recipe import load_recipe, shipped_recipes

    if recipe is None:
        output.print_recipes([load_recipe(name) for name in shipped_recipes()])
    else:
        output.print_settings(load_recipe(recipe))


def _overrides(settings: list[str] | None) -> dict[str, Any]:
    from harjax.recipe import parse_override

    return dict(map(parse_override, settings or []))
