"""The benchmark's results, as Markdown tables and a chart."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TITLES = {
    "da_cnn": "DA-CNN + Bi-GRU",
    "inbrwsa": "InBRwSA",
    "vit": "ViT-B/16",
    "cnn3d": "3D CNN",
    "dinov2": "DINOv2-S",
    "resnet18": "ResNet-18",
    "light_pose": "Light pose",
    "vgg_pose": "VGG pose",
}
_MARKED = re.compile(r"(?s)(<!-- (\w+) -->\n).*?(<!-- /\2 -->)")


def tasks_of(network: str) -> tuple[str, ...]:
    return ("inference", "training") if network in ("da_cnn", "inbrwsa", "cnn3d") else ("inference",)


def best(row: dict[str, Any], framework: str) -> str | None:
    names = [name for name in row["contenders"] if name.startswith(framework)]
    return max(names, key=lambda name: row["contenders"][name]["fps"], default=None)


def ratio(row: dict[str, Any], framework: str) -> float | None:
    peer = best(row, framework)
    return row["contenders"]["harjax"]["fps"] / row["contenders"][peer]["fps"] if peer else None


def markdown(results: dict[str, Any]) -> str:
    return "\n".join(_sections(results).values())


def _sections(results: dict[str, Any]) -> dict[str, str]:
    """By the name of the marks that each goes between, as `networks_cpu_float32`."""
    machine = f"{results['machine']['platform']}_{results['machine']['dtype']}"
    sections = {"networks": list(_network_lines(results)), "pipeline": list(_pipeline_lines(results))}
    return {f"{name}_{machine}": "\n".join(lines).strip() + "\n" for name, lines in sections.items() if lines}


def _network_lines(results: dict[str, Any]) -> Iterator[str]:
    if not results["networks"]:
        return
    machine = results["machine"]
    versions = ", ".join(f"{name} {number}" for name, number in machine["versions"].items())
    yield f"On {machine['device']}, in {machine['dtype']}, with {versions}."
    yield f"The matrix product's ceiling there is {machine['matmul_gflops']:,.0f} GFLOP/s.\n"
    memory = "host" if machine["platform"] == "cpu" else "device"
    columns = "Frames/s | Against PyTorch | Against OpenVINO | Of the ceiling | One clip | Compiling"
    yield f"| Network | Batch | Task | {columns} | Peak {memory} GB | PyTorch's |"
    yield "|---" * 11 + "|"
    for row in results["networks"]:
        ours, peer = row["contenders"]["harjax"], row["contenders"].get(best(row, "PyTorch"), {})
        torch, openvino = (ratio(row, framework) for framework in ("PyTorch", "OpenVINO"))
        cells = [
            *(TITLES[row["network"]], "x".join(map(str, row["batch_shape"][:-1])), row["task"], _rate(ours["fps"])),
            f"{torch:.2f}x{'*' * bool(row.get('failed'))}" if torch else "no peer",
            f"{openvino:.2f}x" if openvino else "",
            f"{row['share_of_ceiling']:.0%}",
            f"{1000 * row['latency_seconds']:,.{int(row['latency_seconds'] < 0.01)}f} ms"
            if "latency_seconds" in row
            else "",
            f"{row['compile_seconds']:.0f} s",
            *(f"{peak / 1e9:.1f}" if (peak := each.get(f"peak_{memory}_bytes")) else "" for each in (ours, peer)),
        ]
        yield f"| {' | '.join(cells)} |"
    for row in results["networks"]:
        if failed := row.get("failed"):
            yield f"\n\\* {TITLES[row['network']]}, {row['task']}: these did not run: {'; '.join(failed)}."


def _pipeline_lines(results: dict[str, Any]) -> Iterator[str]:
    if "input" in results:
        yield "| The input pipeline alone, from | Frames/s | Peak host GB |\n|---|---|---|"
        for name, each in results["input"].items():
            yield f"| {name} | {_rate(each['fps'])} | {each['peak_host_bytes'] / 1e9:.2f} |"
    if "end_to_end" in results:
        yield "\n| DA-CNN's training, end to end | Frames/s | Of its device alone |\n|---|---|---|"
        for name, each in results["end_to_end"].items():
            alone = results["end_to_end"][f"{'harjax' if name.startswith('harjax') else 'PyTorch'}, device alone"]
            yield f"| {name} | {_rate(each['fps'])} | {each['fps'] / alone['fps']:.0%} |"


def _rate(fps: float) -> str:
    return f"{fps:,.0f}" if fps >= 100 else f"{fps:.1f}"


def filled(text: str, results: dict[str, Any]) -> str:
    """A page, with the tables of these results between its marks."""
    tables = _sections(results)
    return _MARKED.sub(lambda match: match[1] + tables[match[2]] + match[3] if match[2] in tables else match[0], text)


def write_docs(results: dict[str, Any], page: Path) -> None:
    """Replaces the marked parts of the page, and if the first is among them, draws the chart beside it."""
    from matplotlib.figure import Figure

    page.write_text(text := filled(page.read_text(encoding="utf-8"), results), encoding="utf-8")
    if not (first := _MARKED.search(text)) or first[2] not in _sections(results):
        return
    rows = [row for row in results["networks"] if best(row, "PyTorch")]
    figure = Figure((8, 1.2 + 0.55 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for offset, framework, colour in (
        (-0.27, "harjax", "#1f77b4"),
        (0, "PyTorch", "#e8873a"),
        (0.27, "OpenVINO", "0.6"),
    ):
        found = {place: row for place, row in enumerate(rows) if best(row, framework)}
        rates = [row["contenders"][best(row, framework)]["fps"] for row in found.values()]
        shares = [
            fps / row["contenders"][best(row, "PyTorch")]["fps"] for fps, row in zip(rates, found.values(), strict=True)
        ]
        bars = axes.barh([place + offset for place in found], shares, 0.26, color=colour, label=framework)
        axes.bar_label(bars, list(map(_rate, rates)), padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), [f"{TITLES[row['network']]}, {row['task']}" for row in rows])
    where = f"{results['machine']['device']}, {results['machine']['dtype']}"
    axes.set_xlabel(f"Speed against the best PyTorch setting, labelled in frames a second\n{where}")
    axes.invert_yaxis()
    axes.margins(x=0.1, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(page.with_suffix(".png"), dpi=100)
