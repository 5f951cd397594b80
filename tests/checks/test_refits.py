"""The arithmetic of the robustness refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from trialwise.checks.refits import _solve


@pytest.mark.parametrize("absent", range(6))
def test_a_column_of_the_held_out_run_alone_gets_no_coefficient(rng, absent):
    """As when a person missed trials in one run only."""
    columns = rng.normal(size=(20, 50, 7))
    columns[..., absent] = 0
    _, coefficients = _solve(columns.mT @ columns)
    expected = [np.linalg.lstsq(own[:, :-1], own[:, -1])[0] for own in columns]
    assert_allclose(coefficients, expected, atol=1e-12)
