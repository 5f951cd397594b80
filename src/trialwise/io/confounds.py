"""Read a run's confounds: fMRIPrep's table, or the motion file of SPM, FSL or AFNI."""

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
from trialwise.io.tables import read_lines, read_table

MOTION = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]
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
# Each program's order of columns, and its rotations' unit in radians.
MOTION_FORMATS = {
    "spm": (MOTION, 1.0),
    "fsl": (MOTION[3:] + MOTION[:3], 1.0),
    "afni": (["rot_z", "rot_x", "rot_y", "trans_z", "trans_x", "trans_y"], np.pi / 180),
}
MOTION_FILES = {"rp_*.txt": "spm", "*.par": "fsl", "*.1D": "afni"}
OLD_NAMES = {"x": "trans_x", "y": "trans_y", "z": "trans_z", "std_d_v_a_r_s": "std_dvars"}
HEAD_RADIUS = 50  # mm (Power et al., 2012)
MILLIMETRES_PER_UNIT = np.repeat([1, HEAD_RADIUS], 3)  # of the columns in MOTION
OPTIONAL = "outlier|aroma_motion"  # columns that a still run does not have
ALWAYS = ["framewise_displacement", "non_steady_state_outlier*", *MOTION]


@dataclass(frozen=True)
class Confounds:
    """The chosen columns, each volume's framewise displacement (if known), and the volumes before steady state."""

    table: pd.DataFrame
    displacement: np.ndarray | None
    unsteady: np.ndarray


def read_confounds(
    path: Path, wanted: Sequence[str], motion_format: str | None, has_drift: bool
) -> Confounds:
    """With `has_drift` the design has cosines of its own, so the file's are left out."""
    patterns = [pattern for name in wanted for pattern in STRATEGIES.get(name, [_modern(name)])]
    patterns = [pattern for pattern in patterns if not (has_drift and pattern.startswith("cosine"))]
    table, names = _read(path, (*patterns, *ALWAYS), motion_format)
    with located(path):
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in table) and not re.search(
                OPTIONAL, pattern
            ):
                raise InputError(
                    f"{unknown('confound', pattern, names)} See `confounds` under [first_level]."
                )
        chosen = [
            name
            for name in table
            if _matches(name, tuple(patterns)) and not (has_drift and name.startswith("cosine"))
        ]
        numbers = _to_numbers(table)
        displacement = None
        if "framewise_displacement" in numbers:
            displacement = _complete(numbers, "framewise_displacement", table.index, leading=0.0)
        elif set(MOTION) <= set(numbers):
            motion = np.column_stack([_complete(numbers, name, table.index) for name in MOTION])
            displacement = np.abs(np.diff(motion, axis=0, prepend=motion[:1])) @ np.repeat(
                [1, HEAD_RADIUS], 3
            )
        flags = [
            _complete(numbers, name, table.index)
            for name in numbers
            if name.startswith("non_steady_state_outlier")
        ]
        columns = np.reshape(
            [_complete(numbers, name, table.index) for name in chosen], (len(chosen), len(table))
        )
        return Confounds(
            pd.DataFrame(columns.T, columns=chosen),
            displacement,
            np.any([np.zeros(len(table)), *flags], axis=0),
        )


def _to_numbers(table: pd.DataFrame) -> dict[str, np.ndarray]:
    try:
        return dict(zip(table, np.array(table.to_numpy().T, float), strict=True))
    except ValueError:  # column by column, which names the cell
        return {name: to_numbers(column).to_numpy(copy=True) for name, column in table.items()}


def _read(
    path: Path, patterns: tuple[str, ...], motion_format: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """The columns that match, under their modern names, and the names of all."""
    if path.suffix.lower() not in (".tsv", ".csv"):
        with located(path):
            return _read_motion(path, motion_format), MOTION
    names: list[str] = []

    def keep(name: str) -> bool:
        names.append(_modern(name))
        return _matches(names[-1], patterns)

    return read_table(path, keep=keep).rename(columns=_modern), names


@lru_cache(maxsize=4096)
def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


@lru_cache(maxsize=4096)
def _modern(name: str) -> str:
    """fMRIPrep's names since version 1.2: RotX is rot_x, and aCompCor00 is a_comp_cor_00."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=Cor)(?=[\d*])", "_", name).lower()
    return OLD_NAMES.get(name, name)


def _read_motion(path: Path, motion_format: str | None) -> pd.DataFrame:
    motion_format = motion_format or next(
        (name for glob, name in MOTION_FILES.items() if path.match(glob)), None
    )
    if motion_format is None:
        raise InputError(
            'the order and units of its columns are unknown. Set [data] motion_format to "spm", "fsl" or "afni", '
            "or give a .tsv file with a header."
        )
    names, unit = MOTION_FORMATS[motion_format]
    try:
        table = pd.DataFrame(np.loadtxt([*read_lines(path), "0 " * 6], ndmin=2)[:-1], columns=names)
    except ValueError as error:
        raise InputError(
            f"not six columns of numbers ({error}). Give the motion parameters alone."
        ) from None
    table[MOTION[3:]] *= unit
    if np.ptp(table[MOTION[3:]].to_numpy(), axis=0).max(initial=0) > 0.5:
        raise InputError(
            f"read as {motion_format}, the head turns by over 28 degrees. Check [data] motion_format."
        )
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def _complete(
    numbers: dict[str, np.ndarray], name: str, lines: pd.Index, leading: float | None = None
) -> np.ndarray:
    """A column without gaps. Differences between volumes have no first value, and only that one is filled."""
    values = numbers[name]
    if (
        re.search("derivative|displacement|dvars|rmsd", name)
        and len(values) > 1
        and np.isnan(values[0])
    ):
        values[0] = values[1] if leading is None else leading
    if (gaps := ~np.isfinite(values)).any():
        raise InputError(
            f"{lines.name} {lines[gaps][-1]} has no value for {name}. Fill it in, or leave that confound out."
        )
    return values
