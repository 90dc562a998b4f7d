"""CSV files that a stage writes: tables, DVC plots and predictions."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from stepworth.core.records import METRIC_DECIMALS, write_text
from stepworth.core.spreadsheet import csv_text


def frame_csv(frame: pd.DataFrame) -> str:
    """No text in it opens as a formula. `table.read_table` reads it back as it was."""
    short = {str(name): frame[name].astype(str).astype(float) for name in frame.select_dtypes("float32")}
    return csv_text(list(map(str, frame.columns)), plain_cells(frame.assign(**short)))


def write_table(path: Path, frame: pd.DataFrame) -> None:
    write_text(path, frame_csv(frame))


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    write_table(path, settled(frame))


def settled(frame: pd.DataFrame) -> pd.DataFrame:
    """Rounded as metrics are, so that another CPU writes the same bytes."""
    floats = frame.select_dtypes("float").round(METRIC_DECIMALS + 4).round(METRIC_DECIMALS) + 0.0
    return pd.concat([frame.drop(columns=floats.columns), floats], axis=1)[frame.columns]


def plain_cells(frame: pd.DataFrame) -> list[list[object]]:
    """Its rows, with None where a value is missing."""
    return list(np.where(frame.notna(), frame.to_numpy(dtype=object), np.array(None)).tolist())


def write_plot(name: str, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    write_csv(Path(f"metrics/plots/{name}.csv"), pd.DataFrame(list(rows), columns=list(columns)))
