"""Clusters and their enhancement, against scipy's labelling."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from trialwise.group.clusters import label_clusters, map_maxima, neighbour_table
from trialwise.group.tfce import tfce

SHAPE = (14, 13, 12)


@pytest.fixture
def volume(rng):
    noise = ndimage.gaussian_filter(rng.normal(size=SHAPE), 1, mode="wrap")
    return noise / noise.std()


@pytest.mark.parametrize("connectivity", [1, 2, 3])
def test_clusters_equal_scipys(volume, rng, connectivity):
    mask = rng.random(SHAPE) < 0.9
    volume = (volume * mask).astype(np.float32)
    structure = ndimage.generate_binary_structure(3, connectivity)
    expected = []
    for sign in (1, -1):
        excess = sign * volume - 1
        labels, count = ndimage.label(excess > 0, structure)
        clusters = [excess[labels == number + 1] for number in range(count)]
        expected += [(len(cluster), cluster.sum()) for cluster in clusters]

    neighbours = neighbour_table(mask, connectivity)
    found = label_clusters(volume[mask], 1.0, neighbours)
    assert_allclose(
        sorted(zip(found.sizes, found.masses, strict=True)), sorted(expected), atol=1e-4
    )
    maxima = map_maxima(np.array([volume[mask], -volume[mask]]), 1.0, neighbours)
    largest = [np.abs(volume).max(), *np.max(expected, axis=0)]
    assert_allclose(np.transpose(maxima), [largest, largest], rtol=1e-5)


def test_tfce_equals_its_definition(volume):
    step = 0.005
    expected = np.zeros(SHAPE)
    for sign in (1, -1):
        for height in np.arange(step / 2, 5, step):
            labels, _ = ndimage.label(sign * volume > height)
            extent = np.where(labels, np.bincount(labels.ravel())[labels], 0)
            expected += sign * extent**0.5 * height**2 * step
    found = tfce(volume.ravel(), neighbour_table(np.ones(SHAPE, bool)))
    assert_allclose(found, expected.ravel(), atol=0.1, rtol=0.01)
