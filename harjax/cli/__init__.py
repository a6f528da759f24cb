"""The command line: argument parsing and printing, nothing else."""

import io
import logging
import os
import sys

from harjax.cache_folder import with_addresses
from harjax.cli.commands import app
from harjax.errors import HarjaxError


def main() -> None:
    # After one failed read or write, Orbax abandons its others, and each would bury the message under a traceback.
    sys.unraisablehook = lambda _: None
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")  # for a label that this terminal cannot show
    try:
        app(prog_name="harjax")
    except (HarjaxError, OSError) as error:
        _fail(str(error))
    except (RuntimeError, ValueError) as error:  # JAX raises both for a collective that fails
        if not _has_other_hosts():
            raise
        _fail(f"{str(error)[:400]}\nIf another host has failed, run the same command on all of them to go on.")


def _fail(message: str) -> None:
    print(f"Error: {with_addresses(message)}", file=sys.stderr, flush=True)
    if _has_other_hosts():  # an orderly exit would wait minutes for them, while they wait for this one
        os._exit(1)
    sys.exit(1)


def _has_other_hosts() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()
