"""The rules of the package's layout."""

import ast
import tomllib

import pytest

from tests.support import ROOT, python

# A module may import only from its own layer and those after it.
LAYERS = """
__main__ cli workflows reports watching explaining inference search stages runs training classifiers features
silhouettes pose data_builders data weights models parallel ops video
metrics arrays storage buckets progress process cache_folder lazy errors
""".split()  # noqa: SIM905


def modules():
    for folder, package in (("harjax", ()), ("data_builders", ("data_builders",))):
        for path in (ROOT / folder).rglob("*.py"):
            parts = package + path.relative_to(ROOT / folder).with_suffix("").parts
            if parts[0] not in ("__init__", "configs"):
                yield parts, path


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.split(".")


def test_imports_run_down_the_layers_and_only_video_uses_pyav():
    for parts, path in modules():
        for name in imports(path):
            assert name[0] != "av" or parts[0] == "video", path
            if name[0] == "harjax" and len(name) > 1:
                assert LAYERS.index(name[1]) >= LAYERS.index(parts[0]), f"{path} imports {name}"


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join(("harjax", *parts[:-1])) for parts, _ in modules()} | {"harjax.configs"}


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("import harjax, harjax.cli", ["jax", "tensorflow_datasets", "numpy"]),
        ("import harjax; harjax.prepare", ["jax", "tensorflow"]),
        (
            "import harjax.models, harjax.workflows.workload, harjax.inference.scorer, benchmarks.networks",
            ["tensorflow_datasets", "grain", "av", "cv2", "pydantic"],
        ),
    ],
)
def test_each_part_loads_only_what_it_needs(statement, absent):
    assert set(python(f"{statement}; import sys; print(*sys.modules)", cwd=ROOT).split()).isdisjoint(absent)


def test_importing_leaves_the_process_alone():
    code = """
import os
import harjax
harjax.train, harjax.evaluate, harjax.load
import jax._src.xla_bridge
print("XLA_FLAGS" in os.environ, "PJRT_NPROC" in os.environ, jax._src.xla_bridge.backends_are_initialized())
"""
    assert python(code).split() == ["False"] * 3


def test_the_command_line_compiles_a_function_once_for_all_processes(monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    code = """
from harjax.cli.start import start
start()
import jax
jax.monitoring.register_event_listener(lambda event, **_: print(event))
jax.jit(lambda x: x + 1)(1)
"""
    first, second = (python(code, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0") for _ in range(2))
    assert ("cache_hits" in first, "cache_hits" in second) == (False, True)


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    code = """
import resource, sys
from harjax.cli.start import start
start()
import jax
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
sys.stderr = sys.stdout
print(jax.jit(lambda x: x + 1)(1))
"""
    assert (
        python(code, JAX_COMPILATION_CACHE_DIR=str(tmp_path), JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0") == "2\n"
    )
