"""The study files in examples/, each on its data."""

import runpy

import nibabel as nib
import numpy as np
import pytest
from support import ROOT, public, read, undescribed

from trialwise import InputError, run_study
from trialwise.cli import main
from trialwise.expressions import calculate

EXAMPLES = ROOT / "examples"


def behavior(root, config, tmp_path, **options):
    out = run_study(root, tmp_path / "out", "behavior", config=config, quiet=True, **options)
    return (
        read(out / "behavior/parameters.tsv"),
        read(out / "behavior/trials.tsv"),
        read(out / "group/behavior_tests.tsv"),
    )


def test_doll2011(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "simulate_doll2011.py"))
    config = tmp_path / "study.toml"
    config.write_text(
        (EXAMPLES / "doll2011.toml")
        .read_text()
        .replace(', "epsilon_greedy", "strong_prior", "override"', "")
        .replace('comt = "Met", ', "")
    )
    half = [f"{number:02}" for number in range(1, 38)]
    parameters, trials, tests = behavior(tmp_path, config, tmp_path, participant_label=half)
    assert set(parameters["n_trials"]) == {90, 180}
    assert trials["excluded"].any()
    assert undescribed(tmp_path / "out", tmp_path / "simulated_trials.csv") == set()
    assert {
        "hardy_weinberg",
        "logistic",
        "logistic_adjusted",
        "mixed_model",
        "regression",
        "two_sample",
    } < set(tests["test"])
    assert (
        tests.query("contrast == 'final_value' and groups in ['instruction', 'probability']")[
            "p"
        ].max()
        < 1e-6
    )
    assert read(tmp_path / "out/behavior/model_comparison.tsv")["aic"].idxmin() == 0


def test_sciops(tmp_path):
    parameters, trials, tests = behavior(public("sciops"), EXAMPLES / "sciops.toml", tmp_path)
    assert parameters["participant_id"].nunique() == 406
    optimal = tests.query(
        "contrast == 'optimal_choices' and test == 'one_sample' and groups == 'all'"
    )
    assert optimal["estimate"].item() == pytest.approx(trials["accuracy"].mean())
    assert "platform x position" in set(tests["groups"])


def test_turi2017(tmp_path):
    parameters, trials, tests = behavior(public("turi2017"), EXAMPLES / "turi2017.toml", tmp_path)
    assert len(parameters) == 29 * 3 * 3
    assert trials["delta"].isna().equals(trials["ACC"] == -1)
    assert set(tests.query("test == 'paired'")["level"]) == {"A - B", "A - N", "B - N"}


def test_ds004647_with_a_users_model_and_recovery(tmp_path, capsys):
    assert (
        main(
            [
                "recover",
                str(public("ds004647")),
                str(tmp_path),
                "--config",
                str(EXAMPLES / "ds004647.toml"),
                "--cohorts",
                "1",
            ]
        )
        == 0
    )
    assert "people_by_aic" in capsys.readouterr().out
    trials = read(tmp_path / "behavior/trials.tsv")
    assert np.allclose(trials["surprise"], trials["delta"].abs(), equal_nan=True)
    assert trials["delta"].corr(trials["PE"]) > 0.7
    assert read(tmp_path / "behavior/recovery.tsv").query("quantity == 'delta(t)'")["r"].min() > 0.9


@pytest.mark.parametrize(
    "formula",
    [
        "__import__('os')",
        "x.real",
        "x[0]",
        "(lambda: 1)()",
        "open(x)",
        "'a' * 9",
        "x if x else x",
        "x +",
    ],
)
def test_a_formula_is_arithmetic_and_nothing_else(formula):
    with pytest.raises(InputError, match=r"not arithmetic|no formula"):
        calculate(formula, {"x": np.ones(2)})


def test_formulas():
    found = calculate(
        "max(abs(x), 2) * (x < 0) + 1 / x + 9 ** 9 ** 9 * 0 * (x > 5) ** 0", {"x": np.array([-4.0])}
    )
    assert np.isnan(found).all()  # an overflow is n/a, at once
    assert np.array_equal(
        calculate("max(abs(x), 2) * (x < 0) + 1 / x", {"x": np.array([-4, 0, 2])}),
        [3.75, np.nan, 0.5],
        equal_nan=True,
    )


def test_haxby(tmp_path):
    out = run_study(public("haxby"), tmp_path, config=EXAMPLES / "haxby.toml", quiet=True)
    assert nib.load(next(out.glob("sub-*/func/*housevsface_stat-z*"))).get_fdata().max() > 5
    assert read(out / "group/roi_tests.tsv")["note"].str.contains("too few participants").all()
