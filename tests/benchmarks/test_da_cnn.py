import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support import ROOT


@pytest.mark.skipif(not find_spec("torch"), reason="needs the bench extra")
def test_the_peer_computes_the_same_network():
    small = ["--size=16", "--batch=4", "--at-once=2", "--rounds=1", "--turn-seconds=0", "--eager-only"]
    done = subprocess.run([sys.executable, "-m", "benchmarks.da_cnn", *small], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(re.findall(r"\| PyTorch eager, float32", done.stdout)) == 2
