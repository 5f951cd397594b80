"""Read the motion parameters that SPM, FSL and AFNI write, which have no header."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from trialwise.errors import InputError
from trialwise.io.tables import read_lines

TRANSLATIONS = ["trans_x", "trans_y", "trans_z"]
ROTATIONS = ["rot_x", "rot_y", "rot_z"]
LARGEST_TURN = 0.5  # radians; more means that millimetres or degrees were read as radians


@dataclass(frozen=True)
class MotionFormat:
    file_pattern: str
    columns: list[str]
    radians_per_unit: float = 1.0


FORMATS = {
    "spm": MotionFormat("rp_*.txt", TRANSLATIONS + ROTATIONS),
    "fsl": MotionFormat("*.par", ROTATIONS + TRANSLATIONS),
    "afni": MotionFormat(
        "*.1D", ["rot_z", "rot_x", "rot_y", "trans_z", "trans_x", "trans_y"], np.pi / 180
    ),
}


def read_motion_file(path: Path, program: str | None) -> pd.DataFrame:
    """The six parameters in mm and radians. Without `program`, the file's name must tell it."""
    program = program or _program_of(path)
    motion_format = FORMATS[program]
    try:
        # A last row of six zeros makes numpy refuse any other width, and accept an empty file.
        values = np.loadtxt([*read_lines(path), "0 0 0 0 0 0"], ndmin=2)[:-1]
    except ValueError as error:
        raise InputError(
            f"not six columns of numbers ({error}). Give the motion parameters alone."
        ) from None
    rows = pd.RangeIndex(1, len(values) + 1, name="row")
    table = pd.DataFrame(values, index=rows, columns=motion_format.columns)
    table[ROTATIONS] *= motion_format.radians_per_unit
    turns = table[ROTATIONS].max() - table[ROTATIONS].min()
    if turns.max() > LARGEST_TURN:
        raise InputError(
            f"read as {program}, the head turns by over {int(np.degrees(LARGEST_TURN))} degrees. "
            "Check [data] motion_format."
        )
    return table


def _program_of(path: Path) -> str:
    for program, motion_format in FORMATS.items():
        if path.match(motion_format.file_pattern):
            return program
    raise InputError(
        'the order and units of its columns are unknown. Set [data] motion_format to "spm", "fsl" '
        'or "afni", or give a .tsv file with a header.'
    )
