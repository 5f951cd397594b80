"""Choose a run's confounds from fMRIPrep's table or a motion file, and find its displacement."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from trialwise.errors import InputError, located, unknown
from trialwise.io.cells import to_numbers
from trialwise.io.motion_files import ROTATIONS, TRANSLATIONS, read_motion_file
from trialwise.io.tables import read_table

MOTION = TRANSLATIONS + ROTATIONS
HEAD_RADIUS = 50  # mm (Power et al., 2012)
MILLIMETRES_PER_UNIT = np.repeat([1, HEAD_RADIUS], 3)  # of the columns in MOTION
DISPLACEMENT = "framewise_displacement"
UNSTEADY = "non_steady_state_outlier"
COSINE = "cosine"
STRATEGIES = {
    "motion": MOTION,
    "wm_csf": ["white_matter", "csf"],
    "global_signal": ["global_signal"],
    "compcor": ["a_comp_cor_0[0-5]"],
    "ica_aroma": ["aroma_motion_*"],
    "high_pass": ["cosine*"],
    "scrub": [],  # censoring is always on
    "non_steady_state": [],
}
FOR_CENSORING = (DISPLACEMENT, f"{UNSTEADY}*", *MOTION)
OLD_NAMES = {"x": "trans_x", "y": "trans_y", "z": "trans_z", "std_d_v_a_r_s": "std_dvars"}
OPTIONAL = re.compile("outlier|aroma_motion")  # columns that a still run does not have
BETWEEN_VOLUMES = re.compile("derivative|displacement|dvars|rmsd")  # so without a first value


@dataclass(frozen=True)
class Confounds:
    """One run's confounds.

    Attributes
    ----------
    table : the chosen columns.
    displacement : each volume's framewise displacement in mm, if it is known.
    unsteady : which volumes come before steady state.
    """

    table: pd.DataFrame
    displacement: np.ndarray | None
    unsteady: np.ndarray


def read_confounds(
    path: Path, wanted: Sequence[str], motion_format: str | None, has_drift: bool
) -> Confounds:
    """With `has_drift` the design has cosines of its own, so the file's are left out."""

    def is_allowed(name: str) -> bool:
        return not (has_drift and name.startswith(COSINE))

    patterns = tuple(filter(is_allowed, _patterns_of(wanted)))
    table, all_names = _read(path, patterns + FOR_CENSORING, motion_format)
    with located(path):
        _require_matches(patterns, all_names)
        columns = _Columns(table)
        displacement = _displacement(columns)
        flags = columns.stack([name for name in columns.names if name.startswith(UNSTEADY)])
        chosen = [name for name in columns.names if _matches(name, patterns) and is_allowed(name)]
        chosen_table = pd.DataFrame(columns.stack(chosen), columns=chosen)
    return Confounds(chosen_table, displacement, unsteady=np.count_nonzero(flags, axis=1) > 0)


class _Columns:
    """A table's columns as numbers, which must be complete only where they are used."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.names = list(table.columns)
        self._lines = table.index
        try:
            values = np.array(table.to_numpy().T, float)
        except ValueError:  # column by column is slower, but names the cell
            values = np.array([to_numbers(column) for _, column in table.items()])
        self._values = dict(zip(self.names, values, strict=True))

    def complete(self, name: str) -> np.ndarray:
        """A column without gaps. Only the first value of a change between volumes is filled in."""
        values = self._values[name]
        if BETWEEN_VOLUMES.search(name) and len(values) > 1 and np.isnan(values[0]):
            values[0] = 0.0 if name == DISPLACEMENT else values[1]
        is_gap = ~np.isfinite(values)
        if is_gap.any():
            raise InputError(
                f"{self._lines.name} {self._lines[is_gap][-1]} has no value for {name}. Fill it "
                "in, or leave that confound out."
            )
        return values

    def stack(self, names: list[str]) -> np.ndarray:
        """Complete columns, of shape (volumes, names)."""
        columns = [self.complete(name) for name in names]
        return np.reshape(columns, (len(names), len(self._lines))).T


def _displacement(columns: _Columns) -> np.ndarray | None:
    """Framewise displacement as the file gives it, or else from the motion parameters."""
    if DISPLACEMENT in columns.names:
        return columns.complete(DISPLACEMENT)
    if set(MOTION) <= set(columns.names):
        motion = columns.stack(MOTION)
        steps = np.diff(motion, axis=0, prepend=motion[:1])
        return np.abs(steps) @ MILLIMETRES_PER_UNIT
    return None


def _patterns_of(wanted: Sequence[str]) -> list[str]:
    """Each wanted name is a strategy, a column or a pattern of columns."""
    return [pattern for name in wanted for pattern in STRATEGIES.get(name, [_modern(name)])]


def _require_matches(patterns: Sequence[str], names: list[str]) -> None:
    for pattern in patterns:
        if not OPTIONAL.search(pattern) and not any(fnmatchcase(name, pattern) for name in names):
            error = unknown("confound", pattern, names)
            raise InputError(f"{error} See `confounds` under [first_level].")


def _read(
    path: Path, patterns: tuple[str, ...], motion_format: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """The columns that match, under their modern names, and the names of all."""
    if path.suffix.lower() not in (".tsv", ".csv"):
        with located(path):
            return read_motion_file(path, motion_format), MOTION
    all_names = []

    def keep(name: str) -> bool:
        modern = _modern(name)
        all_names.append(modern)
        return _matches(modern, patterns)

    table = read_table(path, keep=keep)  # fMRIPrep writes hundreds of columns
    return table.rename(columns=_modern), all_names


@lru_cache(maxsize=4096)
def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


@lru_cache(maxsize=4096)
def _modern(name: str) -> str:
    """fMRIPrep's names since version 1.2: RotX is rot_x, and aCompCor00 is a_comp_cor_00."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=Cor)(?=[\d*])", "_", name).lower()
    return OLD_NAMES.get(name, name)
