"""Where two versions of a file or of a nested value differ."""

import gzip
import json
from collections.abc import Mapping
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

from stepworth.archive.lineage.revisions import git
from stepworth.core.errors import InputError
from stepworth.core.hashing import sha256_bytes
from stepworth.core.records import read_lines

COMMITS_SEARCHED = 20


def flatten(value: Any, prefix: str = "") -> dict[str, Any]:
    """Leaves by dotted path. A list is a leaf."""
    if not isinstance(value, Mapping) or not value:
        return {prefix: value} if prefix else {}
    parts = (flatten(item, f"{prefix}.{key}" if prefix else str(key)) for key, item in value.items())
    return {path: leaf for part in parts for path, leaf in part.items()}


def changed_leaves(old: Any, new: Any) -> dict[str, tuple[Any, Any]]:
    before, after = flatten(old), flatten(new)
    return {key: (before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key)}


def first_difference(old: bytes, new: bytes) -> str:
    """A JSON field if there is one, and otherwise a line."""
    with suppress(ValueError, StopIteration):
        return next(iter(changed_leaves(json.loads(old), json.loads(new))))
    for number, (before, after) in enumerate(zip_longest(old.split(b"\n"), new.split(b"\n")), 1):
        if before != after:
            with suppress(ValueError, TypeError, StopIteration):
                return f"line {number}, {next(iter(changed_leaves(json.loads(before), json.loads(after))))}"
            return f"line {number}"
    return "its bytes"


def locate_edit(file: Path, sha256: str) -> str:
    """A hash says that a file changed but not where. git can, if it has the version with that hash."""
    with suppress(OSError, InputError):
        commits = git(file.parent, "rev-list", f"-{COMMITS_SEARCHED}", "HEAD", "--", file.name) or b""
        for commit in ("", *commits.decode().split()):
            original = git(file.parent, "cat-file", "blob", f"{commit}:./{file.name}")
            if original is not None and sha256_bytes(original) == sha256:
                unpacked = gzip.decompress(original) if file.suffix == ".gz" else original
                return first_difference(unpacked, b"".join(read_lines(file)))
    return "its bytes"
