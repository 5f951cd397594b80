import numpy as np
import pytest
from support import Tiny, without_figures

from trialwise.compute import one_blas_thread


@pytest.fixture(autouse=True, scope="session")
def _share_the_cores():
    with one_blas_thread():
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def tiny(tmp_path):
    return Tiny(tmp_path)


@pytest.fixture
def no_figures():
    with without_figures():
        yield
