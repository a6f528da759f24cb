"""The commands. Each imports its workflow when it runs, so that `--help` answers at once."""

import shlex
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from harjax.cache_folder import with_addresses
from harjax.cli import output, using
from harjax.cli.options import (
    CoordinatorOption,
    CsvOption,
    DataOption,
    FromOption,
    HostOption,
    HostsOption,
    JsonOption,
    MovedDataOption,
    ProtocolOption,
    RecipeArgument,
    ReportOption,
    RunArgument,
    SetOption,
    parse_overrides,
)
from harjax.cli.start import join_hosts, start

app = typer.Typer(
    help="Human action recognition in video. New here? Try: harjax demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"harjax {version('harjax')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def demo(out: Annotated[Path, Option(help="The folder to work in.")] = Path("harjax-demo")) -> None:
    """Try the whole pipeline on generated videos, with no download."""
    start()
    from harjax.workflows.demo import demo

    result = demo(out)
    output.print_evaluation(result.evaluation)
    print()
    output.print_prediction(str(result.video), result.prediction)
    print("\nThese videos are generated, so the score says nothing about real footage.")
    print(f"Next: {shlex.join(['harjax', 'predict', str(result.run), str(result.video)])}")


@app.command()
def prepare(
    sources: Annotated[list[Path], Argument(metavar="SOURCE...", help="Folders of class folders, or lists of videos.")],
    out: Annotated[Path, Option(help="The dataset directory to write.")],
    dataset: Annotated[
        str | None,
        Option(
            help="The published dataset that the sources hold: ucf101, ucf50, ucf11, hmdb51, kth, weizmann, "
            "ut_interaction, ut_tower, casia or hca. Or one that a plugin adds."
        ),
    ] = None,
    fps: Annotated[float | None, Option(help="Frame rate. Default: the commonest, at most 30.")] = None,
    short_side: Annotated[int, Option(help="Shrink frames to at most this short side.")] = 256,
    root: Annotated[Path | None, Option(help="Where a list's paths start. Default: its own folder.")] = None,
    group_prefix: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Tell a list's groups from another's with the same names. Once, or once a source."),
    ] = None,
    update: Annotated[bool, Option("--update", help="Rebuild if the sources or options have changed.")] = False,
    beam: Annotated[
        list[str] | None, Option(metavar="OPTION", help="Decode on Apache Beam, with this pipeline option. Repeats.")
    ] = None,
) -> None:
    """Decode videos once, into a dataset of frame records. The same command again resumes."""
    from harjax.cli.dataset_output import print_dataset
    from harjax.workflows.prepare import prepare

    index = prepare(
        sources,
        out,
        dataset=dataset,
        fps=fps,
        short_side=short_side,
        root=root,
        group_prefix=group_prefix,
        update=update,
        beam=beam,
    )
    print_dataset(with_addresses(str(out)), index)


@app.command()
def train(
    recipe: RecipeArgument,
    data: DataOption,
    out: Annotated[Path, Option(help="The run directory to write.")],
    protocol: ProtocolOption = None,
    fold: Annotated[int, Option(help="The fold to hold out, from 1.")] = 1,
    all_data: Annotated[bool, Option("--all-data", help="Hold nothing out, for a model to deploy.")] = False,
    start_from: FromOption = None,
    settings: SetOption = None,
    checkpoint_seconds: Annotated[float, Option(min=0, help="Time between checkpoints.")] = 60,
    profile: Annotated[bool, Option("--profile", help="Write a JAX trace of five steps to RUN/profile.")] = False,
    hosts: HostsOption = None,
    host: HostOption = None,
    coordinator: CoordinatorOption = None,
) -> None:
    """Train a recipe. The same command again resumes."""
    start()
    prints = join_hosts(hosts, host, coordinator)
    from harjax.workflows.train import train

    train(
        recipe,
        data,
        out,
        protocol=protocol,
        fold=fold,
        all_data=all_data,
        start_from=start_from,
        overrides=parse_overrides(settings),
        checkpoint_seconds=checkpoint_seconds,
        profile=profile,
    )
    following = ["predict", with_addresses(str(out)), "VIDEO"] if all_data else ["evaluate", with_addresses(str(out))]
    if prints:
        print(f"Training is finished. Next: {shlex.join(['harjax', *following])}")


@app.command()
def crossval(
    recipe: RecipeArgument,
    data: DataOption,
    out: Annotated[Path, Option(help="The directory to write, with a run for each fold.")],
    protocol: ProtocolOption = None,
    start_from: FromOption = None,
    settings: SetOption = None,
    report: ReportOption = None,
    csv: CsvOption = None,
    json: JsonOption = False,
) -> None:
    """Train and score every fold. The same command again resumes."""
    start()
    from harjax.workflows.crossval import crossval

    result = crossval(
        recipe,
        data,
        out,
        protocol=protocol,
        start_from=start_from,
        overrides=parse_overrides(settings),
        report=report,
        csv=csv,
    )
    (output.print_json if json else output.print_cross_validation)(result)


@app.command()
def tune(
    recipe: RecipeArgument,
    data: DataOption,
    out: Annotated[Path, Option(help="The directory to write, with the winning recipe.")],
    protocol: ProtocolOption = None,
    fold: Annotated[int, Option(help="The fold whose test side stays unseen, from 1.")] = 1,
    settings: SetOption = None,
    json: JsonOption = False,
) -> None:
    """Search a recipe's settings by particle swarm. The same command again resumes."""
    start()
    from harjax.cli.study_output import print_tuning
    from harjax.workflows.tune import tune

    result = tune(recipe, data, out, protocol=protocol, fold=fold, overrides=parse_overrides(settings))
    if json:
        output.print_json(result)
    else:
        print_tuning(result, data, protocol)


@app.command()
def refit(
    run: RunArgument,
    out: Annotated[Path, Option(help="The run directory to write.")],
    data: MovedDataOption = None,
    settings: SetOption = None,
) -> None:
    """Put another classifier on a trained network, as a new run."""
    start()
    from harjax.workflows.refit import refit

    refit(run, out, data=data, overrides=parse_overrides(settings))
    print(f"The run is ready. Next: {shlex.join(['harjax', 'evaluate', with_addresses(str(out))])}")


@app.command()
def classifiers(run: RunArgument, data: MovedDataOption = None, json: JsonOption = False) -> None:
    """Score the five shallow networks on a trained network's embeddings."""
    start()
    from harjax.cli.study_output import print_classifiers
    from harjax.workflows.refit import classifier_table

    (output.print_json if json else print_classifiers)(classifier_table(run, data))


@app.command()
def spread(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Runs with the same test list.")],
    data: MovedDataOption = None,
    json: JsonOption = False,
) -> None:
    """Score several runs, and give the spread across models."""
    start()
    from harjax.cli.study_output import print_spread
    from harjax.workflows.spread import spread

    (output.print_json if json else print_spread)(spread(runs, data))


@app.command()
def evaluate(
    run: RunArgument,
    data: Annotated[
        Path | None, Option(help="The run's data if it has moved, or another dataset to score whole.")
    ] = None,
    batch_size: Annotated[int | None, Option(help="Windows that each device takes at a time.")] = None,
    report: ReportOption = None,
    csv: CsvOption = None,
    json: JsonOption = False,
    hosts: HostsOption = None,
    host: HostOption = None,
    coordinator: CoordinatorOption = None,
) -> None:
    """Score a run on videos that it has not seen."""
    start()
    prints = join_hosts(hosts, host, coordinator)
    from harjax.workflows.evaluate import evaluate

    result = evaluate(run, data, batch_size=batch_size, report=report, csv=csv)
    if prints:
        (output.print_json if json else output.print_evaluation)(result)


@app.command()
def compare(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="Runs, or crossval directories, with the same videos.")
    ],
    out: Annotated[Path | None, Option(help="Write the comparison, as one HTML file.")] = None,
    data: Annotated[Path | None, Option(help="Their data if it has moved, or another dataset to score whole.")] = None,
    json: JsonOption = False,
) -> None:
    """Set runs side by side, with their size and speed."""
    start()
    from harjax.cli.study_output import print_comparison
    from harjax.workflows.compare import compare

    (output.print_json if json else print_comparison)(compare(runs, out, data=data))


@app.command()
def bench(
    recipe: RecipeArgument,
    data: Annotated[Path | None, Option(help="Also time the input pipeline on this prepared dataset.")] = None,
    settings: SetOption = None,
    profile: Annotated[bool, Option("--profile", help="Write a JAX trace to ./harjax-profile.")] = False,
    json: JsonOption = False,
) -> None:
    """Measure a recipe's frames a second."""
    start(cached=False)  # so that the time to compile is the real one
    from harjax.workflows.bench import bench

    trace = Path("harjax-profile") if profile else None
    result = bench(recipe, data, overrides=parse_overrides(settings), profile=trace)
    (output.print_json if json else output.print_benchmark)(result)


@app.command()
def recipes(
    recipe: Annotated[str | None, Argument(metavar="[RECIPE]", help="Show all of this one's settings.")] = None,
) -> None:
    """List the shipped recipes."""
    from harjax.runs.recipe_files import declared_search, load_recipe, recipe_text, shipped_recipes

    if recipe is None:
        output.print_recipes([load_recipe(name) for name in shipped_recipes()])
    else:
        print(recipe_text(load_recipe(recipe), declared_search(recipe)), end="")


app.add_typer(using.app)
