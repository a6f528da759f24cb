"""The command line: argument parsing and printing, nothing else."""

import sys

from harjax.cli.commands import app
from harjax.errors import HarjaxError


def main() -> None:
    try:
        app(prog_name="harjax")
    except (HarjaxError, OSError) as error:
        sys.exit(f"Error: {error}")
