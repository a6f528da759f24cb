"""Every network against tuned PyTorch and OpenVINO, the input pipeline, and training end to end."""

import argparse
from pathlib import Path

from benchmarks import device, pipeline, summary
from benchmarks.machine import choose_machine
from benchmarks.results import Results


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--networks", nargs="*", choices=list(summary.TITLES), help="default: all")
    parser.add_argument("--videos", type=Path, help="class folders of videos, to time the input pipeline on too")
    parser.add_argument("--json", type=Path, help="write the results here, over those of the same networks")
    parser.add_argument("--docs", type=Path, help="put the tables into this page, and the chart beside it")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--turn-seconds", type=float, default=0.5)
    parser.add_argument("--eager-only", action="store_true", help="leave out torch.compile; no fair comparison")
    options = parser.parse_args()

    machine, effort = choose_machine(), device.Effort(options.rounds, options.turn_seconds, not options.eager_only)
    results = Results(options.json, machine)
    for name in summary.TITLES if options.networks is None else options.networks:
        for task in summary.tasks_of(name):
            results.add_row(device.measure(name, task, machine, effort))
    if options.videos:
        results.update(input=pipeline.measure_input(options.videos, effort))
        trained = results.row("da_cnn", "training")
        whole = pipeline.measure_training(options.videos, pipeline.FRAMEWORKS, trained, machine["platform"], effort)
        results.update(end_to_end=whole)
    print(summary.markdown(results.content), end="")
    if options.docs:
        summary.write_docs(results.content, options.docs)


if __name__ == "__main__":
    main()
