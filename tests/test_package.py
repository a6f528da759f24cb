"""The rules of the package's layout."""

import ast
import shutil
import tomllib

import pytest

from harjax.pipeline.kinds import KINDS
from harjax.runs.recipe_files import shipped_recipes
from tests.support import ROOT, python

# A module may import only from its own layer and those after it.
LAYERS = """
__main__ cli workflows reports watching inference search runs methods pipeline training data_builders data
models parallel ops video registry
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


def test_nothing_generic_imports_a_method_or_tests_for_one():
    """`models/` holds the methods' networks, so of those only the parts that all share may be imported."""
    shared = {"network", "layers"}
    kinds = {name for each in KINDS.values() for name, stage in each.all().items() if "harjax.methods" in str(stage)}
    assert {"da_cnn", "pose", "rectangles", "recurrent", "knn"} < kinds
    for parts, path in modules():
        for name in imports(path):
            if name[:2] == ["harjax", "methods"]:
                assert parts[:2] == tuple(name[1:3]), f"{path} imports {name}"
            if name[:2] == ["harjax", "models"] and parts[0] not in ("methods", "models"):
                assert name[2:] and name[2] in shared, f"{path} imports {name}"  # noqa: PT018
        if parts[0] not in ("methods", "models"):
            assert not kinds & compared_texts(path), f"{path} tests for a kind of stage"


def compared_texts(path):
    tests = (ast.Compare, ast.MatchValue)
    nodes = (node for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if isinstance(node, tests))
    return {inner.value for node in nodes for inner in ast.walk(node) if isinstance(inner, ast.Constant)}


def test_deleting_methods_breaks_only_their_own_recipes(tmp_path):
    shutil.copytree(ROOT / "harjax", tmp_path / "harjax", ignore=shutil.ignore_patterns("pose", "da_cnn.py"))
    shutil.copy(ROOT / "harjax/models/da_cnn.py", tmp_path / "harjax/models")
    code = """
import harjax
from harjax.runs.recipe_files import load_recipe, shipped_recipes
[getattr(harjax, name) for name in harjax.__all__]
for name in shipped_recipes():
    try:
        load_recipe(name)
    except harjax.HarjaxError:
        print(name)
"""
    broken = python(code, cwd=tmp_path).split()
    assert broken == [name for name in shipped_recipes() if name.startswith(("cnn_", "da_cnn", "pose"))]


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
