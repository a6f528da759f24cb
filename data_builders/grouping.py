"""Which of a list's columns gives the groups."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace

from harjax.data.groups import spelling_key
from harjax.data.sources import Listing, Sample
from harjax.progress import note

# What a column may name, from the best for a group to the last resort.
_KINDS = {
    "group": "group",
    "person": "person|subject|subj|participant|actor|performer|patient|resident|signer|speaker|player|athlete|user|pid"
    "|volunteer|individual|worker|employee|operator|driver|student|child|animal",
    "camera": "camera|cam|webcam|view|viewpoint",
    "place": "scene|room|location|site",
    "session": "session|recording",
}
_BEFORE = r"\W*((id|test|source|src|video|main)[\W_]*)?"
_AFTER = r"(s?[\W_]*(u{0,2}id|identifier|no|nr|num|number|name|code|key|serial|index|idx|\d+|(?<=[\W_])[ab]))*s?\W*"


@functools.lru_cache(1024)
def kind_of(column: str) -> str | None:
    """What a header in lower case plainly names. `subject_id` names people, and `subject_age` does not."""
    return next((kind for kind, words in _KINDS.items() if re.fullmatch(f"{_BEFORE}({words}){_AFTER}", column)), None)


def with_groups(samples: Sequence[Sample], prefixes: Sequence[str]) -> Listing:
    """Takes each sample's group from the best of its columns. `prefixes` has one for each sample.

    A group cannot follow several columns: each person before each camera would make one group of all.
    """
    rows = [_names(sample, prefix) for sample, prefix in zip(samples, prefixes, strict=True)]
    usable = _usable_kinds(samples, rows)
    chosen = [next((column for column in row if kind_of(column) in usable), None) for row in rows]
    groups = [row[column] if column else None for row, column in zip(rows, chosen, strict=True)]
    caveats = []
    for column in sorted({column for column in chosen if column and column != "group"}):
        note(f"Taking the groups from the column '{column}'. To use another, call it 'group'.")
        if kind_of(column) != "person":
            caveats += [
                f"The groups are by '{column}': if one person is in both training and test, a score is inflated."
            ]
    grouped = [replace(sample, group=group) for sample, group in zip(samples, groups, strict=True)]
    return Listing(grouped, caveats=[*caveats, *_shared_columns(rows, groups)])


def _names(sample: Sample, prefix: str) -> dict[str, str]:
    """By column, from the best."""
    columns = sorted(sample.identities, key=lambda column: list(_KINDS).index(kind_of(column) or ""))
    return {column: f"{prefix}{'/' * bool(prefix)}{sample.identities[column]}".casefold() for column in columns}


def _usable_kinds(samples: Sequence[Sample], rows: Sequence[dict[str, str]]) -> set[str | None]:
    by_class: dict[str | None, dict[str, set[str]]] = {}
    for sample, row in zip(samples, rows, strict=True):
        for column, name in row.items():
            by_class.setdefault(kind_of(column), {}).setdefault(sample.label, set()).add(spelling_key(name))
    people = set[str]().union(*by_class.get("person", {}).values())
    if "group" in by_class or len(people) > 1:
        return {"group", "person"}  # one list may call its people `group`, and another `subject`
    # Cameras and the like overrule no split of the user's, and must leave each class something to train on.
    if len({sample.official for sample in samples}) > 1:
        return set()
    return {kind for kind, classes in by_class.items() if all(len(names) > 1 for names in classes.values())}


def _shared_columns(rows: Sequence[dict[str, str]], groups: Sequence[str | None]) -> list[str]:
    """Names each column whose values the groups do not keep on one side of a split."""
    owners: dict[tuple[str | None, str], tuple[object, str]] = {}
    shared = set()
    for number, (row, group) in enumerate(zip(rows, groups, strict=True)):
        owner = spelling_key(group) if group else number
        for column, name in row.items():  # by kind, as one person may be `person_a` here and `person_b` there
            first_owner, first_column = owners.setdefault((kind_of(column), spelling_key(name)), (owner, column))
            if first_owner != owner:
                shared.add(max(column, first_column))
    return [
        f"Videos with the same '{column}' can be in both training and test, so a score may not hold for a new one."
        for column in sorted(shared)
    ]
