import json

import pytest

from harjax.data_builders.own import HarjaxOwn
from tests.support import touch


@pytest.fixture
def listed(tmp_path):
    """Saves a list beside a.mp4 and b.mp4, and reads each sample as its file, label, cut, group and side."""
    touch(tmp_path, "a.mp4", "b.mp4")

    def read(content, name="list.csv"):
        if isinstance(content, list | dict):
            content = json.dumps(content)
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [
            (s.path.name, s.label, *filter(None, [s.span, s.frames and range(*s.frames), s.group, *s.official]))
            for s in HarjaxOwn.list_samples([tmp_path / name]).samples
        ]

    return read
