"""The paper's DA-CNN + Bi-GRU in harjax against tuned PyTorch: python -m benchmarks.da_cnn"""

from benchmarks.recipe_turns import compare, parser_for


def main() -> None:
    from benchmarks.torch_da_cnn import Setting, TorchWorkload  # here, so that harjax's process does not load PyTorch

    parser = parser_for(__doc__, batch=8, size=112)
    parser.add_argument("--at-once", type=int, nargs="+", default=[1, 2, 8], help="chunk sizes for PyTorch, in clips")
    options = parser.parse_args()

    def settings_for(task: str, compiled: bool, bfloat16: bool) -> list[Setting]:
        return [Setting(compiled, at_once, bfloat16) for at_once in options.at_once]

    compare("da_cnn_bigru_paper", {}, TorchWorkload, settings_for, options)


if __name__ == "__main__":
    main()
