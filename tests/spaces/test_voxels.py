import nibabel as nib
import numpy as np
import pytest
from nilearn.image import smooth_img
from numpy.testing import assert_allclose, assert_array_equal

from trialwise import InputError
from trialwise.spaces.voxels import Voxels

AFFINE = np.diag([2.0, -2.5, 3, 1])


@pytest.fixture
def data(rng):
    return rng.normal(500, 20, (19, 14, 11, 12)).astype(np.float32)


def series(images, mask, **options):
    """The series of one run or several, of shape (volumes, voxels)."""
    images = images if isinstance(images, list) else [images]
    volumes = [np.arange(image.shape[3]) for image in images]
    mask = nib.Nifti1Image(mask.astype(np.uint8), AFFINE)
    with Voxels(images, volumes, mask, **options) as voxels:
        values, _ = voxels.blocks(0, voxels.n_blocks)
    return values


@pytest.mark.parametrize(
    ("shape", "fwhm"), [((19, 14, 11), 6), ((19, 14, 1), 6), ((3, 14, 11), 12)]
)
@pytest.mark.parametrize("margin", [0, 1])
def test_smoothing_equals_nilearns(data, rng, shape, fwhm, margin):
    data = data[: shape[0], : shape[1], : shape[2]]
    mask = rng.random(shape) < 0.7
    mask[:, : 7 * margin] = False
    data[~mask & (rng.random(shape) < 0.3)] = np.nan
    expected = (
        smooth_img(nib.Nifti1Image(np.nan_to_num(data), AFFINE), fwhm).get_fdata().T[:, mask.T]
    )
    assert_allclose(
        series(nib.Nifti1Image(data, AFFINE), mask, smoothing_fwhm=fwhm, percent=False),
        expected,
        rtol=1e-6,
    )


def test_percent_of_each_voxels_mean_in_each_run(data):
    runs = [data[..., :7], 3.3 * data[..., 7:]]
    found = series([nib.Nifti1Image(run, AFFINE) for run in runs], np.ones(data.shape[:3]))
    percent = [100 * (run / run.mean(axis=3, keepdims=True) - 1) for run in runs]
    assert_allclose(found, np.concatenate(percent, axis=3).T.reshape(12, -1), atol=1e-4)


def test_data_that_wait_on_disk_are_the_same(data, rng, tmp_path):
    long_run = rng.normal(500, 20, (*data.shape[:3], 36))  # several writes, the last of them short
    images = [nib.Nifti1Image(run, AFFINE) for run in (data, long_run)]
    mask = np.ones(data.shape[:3])
    assert_array_equal(series(images, mask, memory=1, scratch=tmp_path), series(images, mask))
    assert not list(tmp_path.iterdir())
    with pytest.raises(FileNotFoundError):  # so they did go to disk
        series(images, mask, memory=1, scratch=tmp_path / "absent")


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_scaled_integers_in_any_orientation(data, tmp_path, name):
    mask = np.ones(data.shape[:3])
    image = nib.Nifti1Image(data, AFFINE)
    turned = image.as_reoriented([[2, -1], [0, 1], [1, -1]])
    turned.set_data_dtype(np.int16)
    turned.to_filename(tmp_path / name)
    assert_allclose(
        series(nib.load(tmp_path / name), mask, smoothing_fwhm=6),
        series(image, mask, smoothing_fwhm=6),
        atol=1e-3,
    )


def test_a_flipped_bit_is_noticed(data, tmp_path):
    nib.Nifti1Image(data, AFFINE).to_filename(path := tmp_path / "a.nii.gz")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"a.nii.gz.*damaged"):
        series(nib.load(path), np.ones(data.shape[:3]))


def test_centred_data_and_passing_nans_are_refused(data):
    with pytest.raises(InputError, match='scaling = "none"'):
        series(nib.Nifti1Image(data - 500, AFFINE), np.ones(data.shape[:3]))
    data[2, 2, 2, 5] = np.nan
    with pytest.raises(InputError, match="1 voxel.* NaN"):
        series(nib.Nifti1Image(data, AFFINE), np.ones(data.shape[:3]))
