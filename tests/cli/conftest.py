import sys
from types import SimpleNamespace

import pytest

from harjax.cli import commands, main


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a command in this process. An exception that would be a traceback fails the test."""
    monkeypatch.setattr(commands, "tune_for_cpu", lambda: None)

    def invoke(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["harjax", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stopped.value.code, out=out, err=err)

    return invoke
