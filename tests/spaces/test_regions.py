import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from numpy.testing import assert_allclose

from trialwise import InputError, load_region
from trialwise.spaces.regions import region_shapes
from trialwise.spaces.shapes import place_region


def grid(size):
    return nib.Nifti1Image(
        np.zeros([int(140 / size)] * 3, np.uint8),
        from_matvec(np.diag([-size, size, size]), (70.3, -70, -70)),
    )


@pytest.mark.parametrize("size", [1.5, 3, 7])
@pytest.mark.parametrize(
    ("name", "volume", "centre"), [("dmpfc", 1026, (3, 8, 51)), ("vs", 1073, (-0.4, 8.6, -10.1))]
)
def test_built_in_regions_keep_their_volume_on_any_grid(name, volume, centre, size):
    image = load_region(name, grid(size))
    weights = image.get_fdata()
    assert weights.sum() * size**3 == pytest.approx(volume, rel=0.01)
    mean = np.average(
        apply_affine(image.affine, np.argwhere(weights)), axis=0, weights=weights[weights > 0]
    )
    assert_allclose(mean, centre, atol=0.15 * size)


def test_a_sphere_at_the_edge_knows_its_whole_size():
    region = place_region(region_shapes({"center": [0, -71, 0], "radius": 8}), grid(2))
    assert region.weights.sum() / region.size == pytest.approx(0.5, abs=0.005)


def test_atlas_labels():
    data = np.zeros((70, 70, 70), np.int16)
    data[10:14, 20:23, 30:35], data[40:42, 5:7, 5:7], data[50, 50, 50] = 3, 103, 7
    atlas = nib.Nifti1Image(data, grid(2).affine)
    assert_allclose(
        load_region({"image": atlas, "labels": [3, 103]}, atlas).get_fdata(),
        np.isin(data, [3, 103]),
    )
    assert load_region(
        {"image": atlas, "labels": [3]}, grid(3)
    ).get_fdata().sum() * 27 == pytest.approx(480, rel=0.1)
    with pytest.raises(InputError, match="no label 4"):
        load_region({"image": atlas, "labels": [4]}, atlas)
    with pytest.raises(InputError, match="List the `labels`"):
        load_region(atlas, atlas)
