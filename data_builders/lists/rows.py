"""What every reader of a list gives, and how it reports a fault."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from harjax.data.index import Span
from harjax.data.sources import FrameRange
from harjax.errors import HarjaxError


@dataclass(frozen=True)
class Row:
    """One labelled video or segment."""

    place: str  # in its list, as "line 3"
    name: str  # the video's, in the dataset
    path: Path
    label: str
    _: KW_ONLY
    split: str = ""
    span: Span | None = None
    frames: FrameRange | None = None  # in place of `span`
    identities: Mapping[str, str] = field(default_factory=dict)  # its people, cameras and so on, by column


@contextmanager
def reading_json(path: Path, tool: str) -> Iterator[None]:
    """Turns the errors of an entry that has another shape into a message."""
    try:
        yield
    except (KeyError, TypeError, AttributeError, ZeroDivisionError) as error:
        fault = f"an entry has no {error}" if isinstance(error, KeyError) else str(error)
        raise HarjaxError(f"{path} seems to be a list of {tool}, but {fault}.") from error


@contextmanager
def reading(path: Path, place: str) -> Iterator[None]:
    """Turns a `ValueError` into a message that says where in the list the fault is."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise HarjaxError(f"{path}, {place}: {error}{'' if str(error).endswith(('.', '?')) else '.'}") from error
