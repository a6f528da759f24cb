"""The command line: argument parsing and printing, nothing else."""

import sys

from harjax.cli.commands import app
from harjax.errors import HarjaxError
from harjax.progress import note


def main() -> None:
    # After one failed read, Orbax abandons its others, and each would bury the message under a traceback.
    sys.unraisablehook = lambda _: None
    try:
        app(prog_name="harjax")
    except (HarjaxError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(1)
