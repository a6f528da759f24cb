"""The folder for what can be fetched or computed again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "harjax"
    return Path(os.environ.get("HARJAX_CACHE") or usual).expanduser().absolute()
