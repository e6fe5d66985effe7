"""The tables that tests/array/expected.rs reads.

A line holds a group, a name, an array's type, its shape, and its bytes in hex.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

Rows = Iterator[tuple[str, Any]]


def write(script: str, groups: Iterable[tuple[str, Iterable[tuple[str, Any]]]]) -> None:
    """Writes the .tsv file beside `script`."""
    with Path(script).with_suffix(".tsv").open("w") as file:
        for group, rows in groups:
            for name, value in rows:
                array = np.asarray(value)
                print(group, name, array.dtype.name, list(array.shape), array.tobytes().hex(), sep="\t", file=file)
