"""Checks and times harjax on a GPU host with no network. The same command again goes on with what is left."""

import argparse
import functools
import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any

from benchmarks import device, pipeline, summary
from benchmarks.gpu import correctness, forms, job, profile
from benchmarks.machine import choose_machine
from benchmarks.results import Results
from benchmarks.turns import new_process
from harjax.process import usable_cores

PARTS = ("correctness", "job", "ratios", "forms", "profile")
_UNTIMED = ("correctness", "job")  # whose items may share the card
_LEAST_SECONDS = {"correctness": 90, "job": 200, "ratios": 300, "forms": 200, "profile": 90}  # to begin an item with
_ROUNDS_SECONDS = 45  # that are kept for timing, after the last contender has warmed up

Item = Callable[[device.Effort], dict[str, Any]]


def items(results: Results, videos: Path | None) -> dict[str, Item]:
    """By path, the most important first. Each is picklable."""
    machine, partial = results.content["machine"], functools.partial
    tasks = [(name, task) for name in summary.TITLES for task in reversed(summary.tasks_of(name))]
    found: dict[str, Item] = {f"correctness/{name}": partial(correctness.check, name) for name in correctness.NAMES}
    found |= {f"job/{name}": partial(job.run, name, videos) for name in job.FAMILIES}
    found |= {f"ratios/{name}/{task}": partial(device.measure, name, task, machine) for name, task in tasks}
    found["ratios/input"] = partial(_input, videos)
    for framework in pipeline.FRAMEWORKS:
        found[f"ratios/end_to_end/{framework}"] = partial(_end_to_end, videos, framework, results.path, machine)
    found |= {f"forms/{name}/{task}": partial(forms.compare, name, task) for name, task in forms.CHOICES}
    return found | {f"profile/{name}/{task}": partial(profile.by_kernel, name, task) for name, task in tasks}


def _input(videos: Any, effort: device.Effort) -> dict[str, Any]:
    return pipeline.measure_input(videos, effort)


def _end_to_end(
    videos: Any, framework: str, path: Path | None, machine: dict[str, Any], effort: device.Effort
) -> dict[str, Any]:
    return pipeline.measure_training(
        videos, [framework], Results(path, machine).row("da_cnn", "training"), machine["platform"], effort
    )


def _within(seconds: float, item: Item, effort: device.Effort) -> dict[str, Any]:
    """Runs it in a process group of its own, all of which ends with it. Anything that goes wrong is its `problem`."""
    with new_process() as process:
        process.submit(os.setsid).result()
        group = process.submit(os.getpid).result()
        try:
            return process.submit(item, replace(effort, seconds=seconds - _ROUNDS_SECONDS)).result(seconds)
        except TimeoutError:
            return {"problem": f"it was not done in {seconds:.0f} s"}
        except (Exception, SystemExit) as error:
            return {"problem": f"{type(error).__name__}: {error}"[:1000], "traceback": str(error.__cause__)[-3000:]}
        finally:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)


def _save(results: Results, path: str, found: dict[str, Any], seconds: float) -> None:
    """Timings against peers go where the CPU's results have them."""
    part, _, name = path.partition("/")
    if part == "ratios" and not found.get("problem"):
        if "network" in found:
            results.add_row(found)
        else:
            section = name.partition("/")[0]
            results.update(**{section: results.content.get(section, {}) | found})
        found = {}
    results.update(parts=results.content.get("parts", {}) | {path: found | {"seconds": round(seconds)}})


def _is_within(path: str, prefix: str) -> bool:
    return f"{path}/".startswith(f"{prefix.rstrip('/')}/")


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("parts", nargs="+", metavar="PART", help=f"{', '.join(PARTS)}; or less, as ratios/da_cnn")
    parser.add_argument("--json", type=Path, required=True, help="the results, which are saved after each item")
    parser.add_argument("--videos", type=Path, help="class folders of real clips, for job and ratios")
    parser.add_argument("--seconds", type=float, default=450, help="the longest that it may take (default: 450)")
    parser.add_argument("--again", action="store_true", help="repeat items that are done")
    parser.add_argument("--rehearse", action="store_true", help="on a CPU, at sizes whose timings mean nothing")
    options = parser.parse_args()
    known = items(Results(None, {}), None)
    if unknown := [part for part in options.parts if not any(_is_within(path, part) for path in known)]:
        parser.error(f"{unknown[0]} is none of: {' '.join(known)}")
    options.paths = list(dict.fromkeys(path for part in options.parts for path in known if _is_within(path, part)))
    if any(path.startswith(("job", "ratios/input", "ratios/end")) for path in options.paths) and not (
        options.videos and options.videos.is_dir()
    ):
        parser.error("--videos must name a folder, for job, ratios/input and ratios/end_to_end")
    return options


def main() -> None:
    options, began = _parse(), time.monotonic()
    os.environ["HF_HUB_OFFLINE"] = "1"
    machine = choose_machine()
    if machine["platform"] != "gpu" and not options.rehearse:
        raise SystemExit("JAX sees no GPU. To try the command on a CPU, add --rehearse.")
    results = Results(
        options.json, machine | ({"device": f"{machine['device']}, rehearsing"} if options.rehearse else {})
    )
    effort = device.Effort(1, 0.02, rehearsal=True) if options.rehearse else device.Effort(9, 0.3)
    known, lock = items(results, options.videos), Lock()
    tried = results.content.get("parts", {})
    left = [path for path in options.paths if options.again or path not in tried or tried[path].get("problem")]
    left.sort(key=tried.__contains__)  # so that one that keeps failing cannot use up every call
    first = left[:1]

    def run(path: str) -> None:
        start = time.monotonic()
        seconds = options.seconds - (start - began)
        if seconds >= _LEAST_SECONDS[path.partition("/")[0]] or [path] == first:
            found = _within(seconds, known[path], effort)
            with lock:
                _save(results, path, found, time.monotonic() - start)
                left.remove(path)
                print(f"{path}: {found.get('problem') or found.get('summary', 'done')}", flush=True)

    with ThreadPoolExecutor(max(1, usable_cores() // 2)) as pool:
        list(pool.map(run, [path for path in left if path.startswith(_UNTIMED)]))
    for path in [path for path in left if not path.startswith(_UNTIMED)]:
        run(path)
    if any(path.startswith("ratios") for path in options.paths):
        print(summary.markdown(results.content))
    failed = [path for path in options.paths if results.content.get("parts", {}).get(path, {}).get("problem")]
    print(f"Failed: {' '.join(failed) or 'none'}\nLeft: {' '.join(left) or 'none'}")
    raise SystemExit(bool(failed))
