"""Each check on simulated regions whose answer is known, both ways."""

import re

import numpy as np
import pandas as pd
import pytest
from support import read, without_figures, write

from trialwise import Signal, run_study
from trialwise.behavior.fit import fit_behavior
from trialwise.checks.verdicts import judge
from trialwise.glm.plan import Analysis, Contrast
from trialwise.glm.terms import Kind, Term
from trialwise.paradigms.reversal.cohort import frame_times, simulate_people
from trialwise.simulate.bold import event_response
from trialwise.simulate.noise import arma_noise
from trialwise.stages.inputs.learning import Behavior

CONFIG = """
[data]
runs = "runs.tsv"
[trials]
choice = "choice"
reward = "reward"
derive = { twin = "delta + sign(value) / 50", size = "abs(delta)" }
[learning]
model = "dynamic_rate"
compare = "rescorla_wagner"
parameters = "parameters.tsv"
[events.outcome]
[first_level]
confounds = []
[glm.main]
modulators = { outcome = ["delta", "alpha"] }
[glm.twins]
modulators = { outcome = ["delta", "twin"] }
[glm.crowded]
modulators = { outcome = ["delta", "value", "alpha", "size"] }
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Sixteen learners, with regions that are named after what they follow."""
    folder = tmp_path_factory.mktemp("checks")
    rng = np.random.default_rng(0)
    times = frame_times(40, 2.0)
    people, trials = simulate_people(16, 4, 40, {"alpha1": 0.5, "beta": 0.6}, rng)
    constant = fit_behavior(trials, "rescorla_wagner", "mle").trials["delta"]
    jumpy = fit_behavior(trials, parameters=people.assign(beta=0.02)).trials["alpha"]
    slope = trials["alpha"].cov(jumpy) / jumpy.var()
    codes = {
        # This follows alpha, but not as alpha would be at beta = 0.02.
        "fragile": 6 * (trials["alpha"] - slope * jumpy),
        "error": trials["delta"],
        "reward": trials["reward"],
        "rate": 2 * trials["alpha"],
        "surprise": trials["delta"].abs(),
        "constant_rate": constant,
        "late": (trials["run"] * 40 + trials["trial"]) / 100,
        "nothing": 0 * trials["delta"],
    }
    runs = []
    for (name, run), rows in trials.dropna(subset="choice").groupby(["participant_id", "run"]):
        files = {kind: folder / f"{name}_{run}_{kind}.tsv" for kind in ("events", "timeseries")}
        responses = event_response(times, rows["onset"].to_numpy())
        signal = responses @ pd.DataFrame(codes).loc[rows.index]
        write(100 + signal + 0.4 * arma_noise(signal.shape, rng), files["timeseries"])
        write(rows[["onset", "choice", "reward"]].assign(duration=2), files["events"])
        runs.append({"participant_id": name, "run": run, "t_r": 2, **files})
    write(pd.DataFrame(runs), folder / "runs.tsv")
    write(people, folder / "parameters.tsv")
    return folder


def run_checks(folder, name, config):
    path = folder / f"{name}.toml"
    path.write_text(config)
    with without_figures():
        run_study(folder, folder / name, config=path, quiet=True, plugin="Linear", nprocs=1)
    return read(folder / name / "group/robustness.tsv").fillna({"roi": "any"})


@pytest.fixture(scope="module")
def checks(folder):
    return run_checks(folder, "standard", CONFIG)


def rows_of(checks, analysis, modulator, roi, check=None):
    wanted = {"analysis": analysis, "contrast": f"outcome_x_{modulator}", "roi": roi}
    if check:
        wanted["check"] = check
    return checks[(checks[list(wanted)] == list(wanted.values())).all(axis=1)]


@pytest.mark.parametrize(
    ("analysis", "modulator", "roi", "check", "result", "words"),
    [
        ("main", "delta", "error", "prediction_error", "pass", "opposite"),
        ("main", "delta", "reward", "prediction_error", "fail", "not shown"),
        ("main", "delta", "nothing", "prediction_error", "open", "no effect"),
        ("main", "alpha", "rate", "learning_rate", "pass", "survives"),
        ("main", "alpha", "surprise", "learning_rate", "fail", "|delta|"),
        ("main", "delta", "error", "parameters", "pass", "all 10"),
        ("main", "alpha", "fragile", "parameters", "fail", "beta = 0.02"),
        ("main", "delta", "error", "model", "pass", "main model predicts"),
        ("main", "delta", "constant_rate", "model", "fail", "rescorla_wagner predicts"),
        ("main", "delta", "error", "scale", "pass", "agree"),
        ("main", "delta", "any", "collinearity", "pass", "in 0 of 16"),
        ("twins", "delta", "any", "collinearity", "fail", "in 16 of 16"),
    ],
)
def test_verdicts(checks, analysis, modulator, roi, check, result, words):
    row = rows_of(checks, analysis, modulator, roi, check).iloc[0]
    assert row["result"] == result
    assert words in row["verdict"]


def test_refits_agree_with_the_full_fit_and_with_what_was_planted(checks):
    terms = rows_of(checks, "main", "delta", "error").set_index("term")["estimate"]
    assert terms[["reward", "value"]].tolist() == pytest.approx([1, -1], abs=0.05)
    near_the_truth = terms["alpha1 = 0.46"]
    assert near_the_truth == pytest.approx(terms["raw, weighted"], rel=0.03)
    late = rows_of(checks, "main", "alpha", "late").set_index("term")["estimate"]
    assert late["time on task"] == pytest.approx(1.6, rel=0.05)


def test_a_part_or_rival_that_the_glm_has_already_is_not_added_twice(checks):
    parts = rows_of(checks, "crowded", "delta", "error", "prediction_error")
    assert parts["estimate"].tolist() == pytest.approx([1, -1], abs=0.05)
    rate = rows_of(checks, "crowded", "alpha", "rate", "learning_rate")
    assert "survives time on task and |delta|" in rate["verdict"].iloc[0]


def test_the_report_cautions_against_the_effects_that_fail(folder, checks):
    page = (folder / "standard/report.html").read_text("utf-8")
    findings = dict(re.findall(r"<dd>(.*?) is (?:positive|negative)(.*?)</dd>", page))
    assert "Caution: Other regressors inflate" in findings["outcome_x_delta in reward (twins)"]
    assert "not shown to be a prediction" in findings["outcome_x_delta in reward (main)"]
    assert "Caution" not in findings["outcome_x_delta in error (main)"]


def test_checks_follow_what_is_declared_and_not_the_names(folder, monkeypatch):
    signals = {
        "pe": Signal.prediction_error("won", "hoped"),
        "gain": Signal(rivals=["abs(pe)", "absent * 2", "time on task"]),
        "reward": Signal.prediction_error("choice", "hoped"),
    }
    monkeypatch.setattr(Behavior, "signals", signals)
    derive = 'derive = { pe = "delta", gain = "alpha", won = "reward", hoped = "value" }'
    config = re.sub("derive = .*", derive, CONFIG.partition("[glm.")[0])
    config += '[glm.own]\nmodulators = { outcome = ["pe", "gain"] }\n'
    config += '[glm.undeclared]\nmodulators = { outcome = ["delta", "alpha", "reward"] }\n'
    checks = run_checks(folder, "declared", config)

    parts = rows_of(checks, "own", "pe", "error", "prediction_error")
    assert dict(zip(parts["term"], parts["estimate"], strict=True)) == pytest.approx(
        {"won": 1, "hoped": -1}, abs=0.05
    )
    assert parts["verdict"].iloc[0].startswith("Won and hoped act in opposite directions")
    verdicts = {
        roi: rows_of(checks, "own", "gain", roi, "rivals")["verdict"].iloc[0]
        for roi in ("rate", "surprise")
    }
    assert verdicts["rate"] == "The effect of gain survives abs(pe) and time on task in the model."
    assert verdicts["surprise"].startswith("The effect of gain goes when abs(pe)")
    undeclared = checks[checks["analysis"] == "undeclared"]
    assert set(undeclared["check"]) == {"parameters", "model", "scale", "collinearity"}


def test_a_model_without_free_parameters_is_checked_too(folder):
    fixed = "fixed = { alpha1 = 0.5, beta = 0.6, gamma = 3 }"
    config = CONFIG.replace('compare = "rescorla_wagner"\nparameters = "parameters.tsv"', fixed)
    checks = run_checks(folder, "fixed", config.partition("[glm.twins]")[0])
    results = rows_of(checks, "main", "delta", "error").groupby("check")["result"].first()
    assert results.to_dict() == {"prediction_error": "pass", "scale": "pass"}


def test_a_difference_that_only_z_scoring_makes_is_scale_dependent(rng):
    people = pd.DataFrame({"participant_id": range(40), "group": ["a", "b"] * 20})
    betas = people[["participant_id"]].assign(
        analysis="m", contrast="o_x_alpha", roi="r", vif=np.nan, variance=0.01
    )
    betas = betas.assign(
        effect=1 + np.repeat(rng.normal(0, 0.1, 20), 2), modulator_sd=[0.1, 0.3] * 20
    )
    refits = pd.DataFrame(columns=[*betas.columns, "check", "role", "subject"])
    plan = {"m": Analysis((Contrast.of(Term(Kind.MODULATOR, "o", "alpha"), "o_x_alpha"),))}
    table, (verdict,) = judge(refits, betas, people, "group", plan, signals={})
    assert set(table["result"]) == {"fail"}
    assert verdict.doubts == ("a - b",)
