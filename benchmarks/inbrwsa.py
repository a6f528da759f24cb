"""The paper's InBRwSA in harjax against tuned PyTorch: python -m benchmarks.inbrwsa"""

from benchmarks.recipe_turns import compare, parser_for

# At the paper's rate, Adam's first step magnifies rounding until the second losses cannot be compared.
OVERRIDES = {"train.learning_rate": 1e-5}


def main() -> None:
    from benchmarks.torch_inbrwsa import Setting, TorchWorkload  # here, so that harjax's process does not load PyTorch

    parser = parser_for(__doc__, batch=32, size=224)
    parser.add_argument("--at-once", type=int, nargs="+", default=[8, 32], help="chunk sizes for PyTorch's inference")
    parser.add_argument("--narrowest", type=int, nargs="+", default=[1, 8], help="widths that it joins groups to")
    options = parser.parse_args()

    def settings_for(task: str, compiled: bool, bfloat16: bool) -> list[Setting]:
        chunks = options.at_once if task == "inference" else [options.batch]  # batch norm needs the whole batch
        return [
            Setting(compiled, at_once, narrowest, bfloat16) for at_once in chunks for narrowest in options.narrowest
        ]

    compare("inbrwsa_paper", OVERRIDES, TorchWorkload, settings_for, options)


if __name__ == "__main__":
    main()
