"""Whole simulated studies. Their signals come from closed forms, not from the design code."""

import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from support import ROOT, read, undescribed, without_figures

from trialwise import run_study, simulate_study


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Strong effects in little noise, so that their sizes can be checked closely."""
    return analyse(
        tmp_path_factory.mktemp("planted"),
        12,
        delta=1,
        alpha=3,
        coupling=0,
        noise=0.03,
        voxel_noise=0.1,
    )


def analyse(folder, n_participants, **effects):
    """The truth, and the betas and tests under the true parameters."""
    config = simulate_study(
        folder / "bids", n_participants, voxel_size=10, patients=0.25, spread=0.1, **effects
    )
    text = config.read_text().replace('compare = ["rescorla_wagner"]', 'parameters = "truth.tsv"')
    config.write_text(
        text.replace("[group]", "[first_level]\nmaps = false\nsmoothing_fwhm = 0\n[group]")
    )
    with without_figures():
        out = run_study(config.parent, folder / "out", config=config, quiet=True)
    betas = (
        read(out / "group/roi_betas.tsv")
        .set_index(["contrast", "roi", "participant_id"])
        .sort_index()
    )
    tests = (
        read(out / "group/roi_tests.tsv")
        .set_index(["contrast", "roi", "test", "groups"])
        .sort_index()
    )
    return read(config.parent / "truth.tsv").set_index("participant_id"), betas, tests


@pytest.mark.parametrize(("name", "roi"), [("delta", "vs"), ("alpha", "dmpfc")])
def test_effects_come_back_at_their_planted_size(planted, name, roi):
    truth, betas, _ = planted
    found = betas.loc[f"outcome_x_{name}", roi]
    wanted = truth[f"{name}_effect"]
    precision = (wanted**2 / found["variance"]).sum()
    slope = (found["effect"] * wanted / found["variance"]).sum() / precision
    assert precision**-0.5 < 0.0125  # the slope's standard error
    assert slope == pytest.approx(1, abs=0.05)
    assert np.median(np.abs(found["effect"] - wanted) / found["variance"] ** 0.5) < 1.5


def test_the_coupling_and_its_group_difference_are_found(tmp_path):
    # Coupling acts on the seed's own fluctuations, so there must be noise.
    _, _, tests = analyse(tmp_path, 16, coupling=3, noise=1)
    for key in [("one_sample", "control"), ("two_sample", "control - patient")]:
        row = tests.loc[("ppi", "vs", *key)]
        assert row["estimate"] > 0
        assert row["p_corrected"] < 0.01


def test_nothing_is_found_where_nothing_was_planted(planted):
    _, betas, tests = planted
    null = betas.xs("control", level="roi")
    assert 0.7 < (null["effect"] / null["variance"] ** 0.5).std() < 1.3
    tests = tests.xs("control", level="roi")
    assert tests["p"].min() > 0.05 / len(tests)


NO_NETWORK = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("NETWORK", arguments, flush=True)
        raise SystemExit(9)
sys.addaudithook(refuse)
sys.path.insert(0, sys.argv.pop(1))
import trialwise.cli
assert trialwise.__file__.startswith(sys.path[0])
raise SystemExit(trialwise.cli.main())
"""


def test_the_demo_runs_from_a_wheel_without_the_network(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    subprocess.run(
        [
            "cp",
            "-R",
            *(ROOT / name for name in ("src", "pipelines", "rois", "pyproject.toml", "README.md")),
            source,
        ],
        check=True,
    )
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source],
        check=True,
        capture_output=True,
    )
    subprocess.run(
        [sys.executable, "-m", "zipfile", "-e", *source.glob("dist/*.whl"), tmp_path / "site"],
        check=True,
    )
    done = subprocess.run(
        [sys.executable, "-c", NO_NETWORK, tmp_path / "site", "demo", "demo"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    out = tmp_path / "demo/results"
    assert done.stdout == f"Report: {out / 'report.html'}\n"
    assert undescribed(out, next(tmp_path.glob("demo/bids/sub-01/func/*_events.tsv"))) == set()
    row = read(out / "group/roi_tests.tsv").query(
        "contrast == 'outcome_x_delta' and roi == 'vs' and test == 'two_sample'"
    )
    assert row["ci_low"].item() < 0.18 < row["ci_high"].item()
    z = nib.load(
        next(out.glob("sub-01/func/*_desc-learning_contrast-outcomeXdelta_stat-z_statmap.nii.gz"))
    )
    peak = nib.affines.apply_affine(z.affine, np.unravel_index(z.get_fdata().argmax(), z.shape))
    assert np.linalg.norm(peak - [0, 8, -10]) < 28
