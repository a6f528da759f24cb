"""The summary that `prepare` ends with."""

from harjax.cli.output import print_table
from harjax.data.index import Index
from harjax.errors import first_few
from harjax.reports.contact_sheet import CONTACT_SHEET
from harjax.reports.summary import Tally, summarise

_MOST_LISTED = 50


def print_dataset(directory: str, index: Index) -> None:
    summary = summarise(index)
    print(f"Prepared {directory}: {len(index.videos):,} videos in {len(index.classes)} classes.")
    rows = [_row(f"{number:>2} {label}", tally) for number, (label, tally) in enumerate(summary.classes.items(), 1)]
    print_table(["Class", "Videos", "Groups", "Shortest", "Median", "Longest"], [*rows, _row("(all)", summary.total)])
    rates = [f"{count:,} {f'at {rate:g}' if rate else 'as images'}" for rate, count in summary.source_rates]
    print(f"\nFrame rate     {index.fps:.4g} a second; the sources: {first_few(rates, 5)}")
    if set(summary.streams) != {"frames"}:
        print(f"Streams        {', '.join(f'{count:,} with {stream}' for stream, count in summary.streams.items())}")
    print(f"Protocol       {index.protocol}")
    print(f"Contact sheet  {directory}/{CONTACT_SHEET}")
    for caveat in index.caveats:
        print(f"Note           {caveat}")
    if not summary.knows_groups:
        print("Note           Groups are not known. If clips share a scene or a person, give a CSV with groups.")
    for names in summary.lookalike_classes:
        print(f"Note           These count as different classes: {', '.join(names)}")
    unless = " but the official ones" * (index.is_published and any(video.official for video in index.videos))
    _print_list(
        f"Duplicates     {{}} set(s) of videos that show the same pictures, each kept on one side of any split{unless}",
        [
            " = ".join(video.name for video in same) + (" (the labels differ)" * (len({v.label for v in same}) > 1))
            for same in summary.duplicates
        ],
    )
    _print_list("Skipped        {} video(s)", [f"{video.name}: {video.reason}" for video in index.skipped])
    if partial := [f"{video.name}: {video.problem}" for video in index.videos if video.problem]:
        _print_list("Incomplete     {} video(s) lack a stream or some frames", partial)


def _row(name: str, tally: Tally) -> list[object]:
    return [name, f"{tally.videos:,}", tally.groups or "?", *(f"{seconds:.1f} s" for seconds in tally.seconds)]


def _print_list(heading: str, lines: list[str]) -> None:
    print(heading.format(len(lines)) if lines else f"{heading.split()[0]:<15}none")
    for line in lines[:_MOST_LISTED]:
        print(f"  {line}")
    if len(lines) > _MOST_LISTED:
        print(f"  and {len(lines) - _MOST_LISTED} more; see {Index.FILE}")
