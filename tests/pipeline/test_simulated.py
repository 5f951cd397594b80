"""Simulated studies, and the power to find what is planted in them."""

from dataclasses import fields

import pytest
from support import read

from trialwise import InputError, simulate_study
from trialwise.cli import EFFECTS, main
from trialwise.paradigms.reversal.planted import Effects

SMALL = {"n_runs": 1, "n_trials": 10, "voxel_size": 12}


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_a_seed_decides_the_files_and_another_study_is_not_overwritten(tmp_path):
    first = contents(simulate_study(tmp_path / "a", 2, **SMALL).parent)
    assert contents(simulate_study(tmp_path / "b", 2, **SMALL).parent) == first
    other = contents(simulate_study(tmp_path / "c", 2, seed=1, **SMALL).parent)
    assert all(other[path] != first[path] for path in first if path.match("*_bold.nii.gz"))
    with pytest.raises(InputError, match="something here already"):
        simulate_study(tmp_path / "a", 2, seed=1, **SMALL)
    assert contents(simulate_study(tmp_path / "a", 2, **SMALL).parent) == first


def test_the_command_line_offers_every_effect():
    assert list(EFFECTS) == [field.name for field in fields(Effects)]


def test_power_rises_with_the_sample_and_stays_low_without_an_effect(tmp_path, monkeypatch):
    monkeypatch.setattr("trialwise.simulate.power.LEAST_POOL", 0)
    effects = ["--delta", "0.05", "--alpha", "0", "--patients", "1"]
    sizes = ["--sizes", "6", "14", "40", "--cohorts", "60", "--runs", "1"]
    command = ["power", str(tmp_path), "--nprocs", "1", *sizes, *effects]
    assert main(command) == 0
    power = read(tmp_path / "power.tsv").set_index(["test", "contrast", "n"])["power"]

    small, medium, large = power["one_sample", "outcome_x_delta"][[6, 14, 40]]
    assert small + 0.1 < medium < large - 0.1
    # No group difference is planted, and no effect of alpha.
    assert power["two_sample"].mean() == pytest.approx(0.05, abs=0.03)
    assert power["one_sample", "outcome_x_alpha"].mean() < 0.15
    assert "group difference" in (tmp_path / "power.svg").read_text()

    monkeypatch.setattr("trialwise.stages.write_power.estimate_power", None)
    assert main(command) == 0  # what is current is not made again
