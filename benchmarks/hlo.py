"""Counts the kernels in a program that XLA has optimised for a GPU, with the bytes and the arithmetic of each."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

_ARRAY = re.compile(r"\b(?:pred|(?:bf|[cfsu])(\d+))\[([\d,]*)\]")
_COMPUTATION = re.compile(r"(ENTRY )?%(\S+) \(.*\{")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (.*?) ([a-z][a-z\d-]*)\((.*?)\)(?:, (.*))?")
_WORKSPACE = re.compile(r", [su]8\[\d+\]\{0\}\)$")  # the last result of a library's call
_NO_KERNEL = {
    "after-all",
    "bitcast",
    "constant",
    "get-tuple-element",
    "opt-barrier",
    "parameter",
    "partition-id",
    "tuple",
}


@dataclass(frozen=True)
class Kernel:
    name: str
    source: str  # the layer and the operation that it came from
    launches: int  # the trips of the loops around it
    bytes: int  # of its operands and results, in one launch
    flops: float  # of its products and convolutions, in one launch


@dataclass(frozen=True)
class _Instruction:
    shape: str
    opcode: str
    operands: list[str]
    attributes: str

    def attribute(self, pattern: str) -> str:
        found = re.search(pattern, self.attributes)
        return found[1] if found else ""


_Computation = dict[str, _Instruction]


def kernels(text: str) -> list[Kernel]:
    """A loop whose length is an argument, as that over the steps of a dispatch, counts once."""
    return list(_kernels(_parsed(text), "ENTRY", 1))


def _parsed(text: str) -> dict[str, _Computation]:
    program: dict[str, _Computation] = {}
    current: _Computation = {}
    for line in text.splitlines():
        if header := _COMPUTATION.fullmatch(line):
            current = program["ENTRY" if header[1] else header[2]] = {}
        elif found := _INSTRUCTION.fullmatch(line):
            name, shape, opcode, operands, attributes = found.groups("")
            current[name] = _Instruction(shape, opcode, re.findall(r"%([\w.-]+)", operands), attributes)
    return program


def _kernels(program: dict[str, _Computation], name: str, launches: int) -> Iterator[Kernel]:
    computation = program[name]
    for label, each in computation.items():
        if each.opcode == "while":
            trips = int(each.attribute(r'"known_trip_count":\{"n":"(\d+)"') or 1)
            yield from _kernels(program, each.attribute(r"body=%([\w.-]+)"), launches * trips)
        elif each.opcode == "call":
            yield from _kernels(program, each.attribute(r"to_apply=%([\w.-]+)"), launches)
        elif each.opcode not in _NO_KERNEL and not each.opcode.endswith("-done"):
            results = _WORKSPACE.sub("", each.shape) if each.opcode == "custom-call" else each.shape
            moved = _bytes(results) + sum(_bytes(computation[operand].shape) for operand in set(each.operands))
            yield Kernel(label, each.attribute('op_name="(.*?)"'), launches, moved, _flops(program, computation, each))


def _bytes(shape: str) -> int:
    return sum(int(bits or 8) * math.prod(_numbers(sizes)) // 8 for bits, sizes in _ARRAY.findall(shape))


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


def _flops(program: dict[str, _Computation], computation: _Computation, each: _Instruction) -> float:
    if called := each.attribute(r"calls=%([\w.-]+)"):
        return sum(_flops(program, program[called], inner) for inner in program[called].values())
    target = each.attribute('custom_call_target="(.*?)"')
    if each.opcode not in ("dot", "convolution") and not target.startswith(("__cublas", "__cudnn$conv", "attention")):
        return 0
    shapes = (each.shape, *(computation[operand].shape for operand in each.operands[:2]))
    result, left, right = (_numbers(_ARRAY.findall(shape)[0][1]) for shape in shapes)
    if target.startswith("attention"):  # two products of each query with each key, and five for their gradients
        return (10 if "Backward" in target else 4) * math.prod(left) * right[1]
    if labels := each.attribute(r"dim_labels=\w+_(\w+)->"):
        # A gradient costs what its convolution does, and has the same three arrays in other roles.
        output, kernel = (
            (right, result) if "Filter" in target else (left, right) if "Input" in target else (result, right)
        )
        holes = math.prod(_numbers(each.attribute(r"lhs_dilate=([\dx]+)")))
        return 2 * math.prod(output) * math.prod(kernel) / kernel[labels.index("o")] / holes
    contracted = _numbers(each.attribute(r'lhs_contracting_dim\w*"?[=:][{\[](.*?)[}\]]'))
    return 2 * math.prod(result) * math.prod(left[axis] for axis in contracted)
