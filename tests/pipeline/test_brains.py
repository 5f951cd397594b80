"""What the glass brains draw, in millimetres of MNI space."""

import nibabel as nib
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from trialwise import plot_map, plot_regions

# The sagittal view shows y and z, the coronal x and z, and the axial x and y.
VIEWS = [(0, 1), (0, 2), (1, 2)]


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_regions_are_outlined_where_they_lie(ax):
    center = np.array([30, -60, 12])
    regions = {
        "ball": {"center": center.tolist(), "radius": 12},
        "outside": {"center": [300, 0, 0], "radius": 5},
    }
    assert plot_regions(regions, ax) is ax
    assert [text.get_text() for text in ax.figure.legends[0].get_texts()] == ["ball"]
    outlines = [x.get_paths()[0].vertices for view in ax.figure.axes for x in view.collections]
    middles = [(points.min(axis=0) + points.max(axis=0)) / 2 for points in outlines]
    expected = [center[list(view)].tolist() for view in VIEWS]
    assert_allclose(sorted(np.round(middles).tolist()), sorted(expected), atol=1)
    assert_allclose([np.ptp(points, axis=0) for points in outlines], 24, atol=3)


def test_a_map_shows_both_signs_and_hides_its_zeros(ax):
    values = np.zeros((9, 9, 9))
    values[1, 2, 3] = 6
    values[7, 6, 5] = -3
    assert plot_map(nib.Nifti1Image(values, np.diag([4, 4, 4, 1])), ax) is ax
    pictures = [picture for view in ax.figure.axes for picture in view.images]
    assert len(pictures) == len(VIEWS)
    for picture in pictures:
        assert sorted(picture.get_array().compressed()) == [-3, 6]
        assert picture.get_clim() == (-6, 6)
        red, _, blue, _ = picture.to_rgba(np.array([6.0]))[0]
        assert red > blue
