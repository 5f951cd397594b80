"""Each check on simulated regions whose answer is known, both ways."""

import numpy as np
import pandas as pd
import pytest
from support import read, write

from trialwise import run_study
from trialwise.behavior.fit import fit_behavior
from trialwise.checks.verdicts import judge
from trialwise.glm.plan import Analysis, Contrast
from trialwise.glm.terms import Kind, Term
from trialwise.paradigms.reversal.cohort import frame_times, simulate_people
from trialwise.simulate.bold import event_response
from trialwise.simulate.noise import arma_noise

CONFIG = """
[data]
runs = "runs.tsv"
[trials]
choice = "choice"
reward = "reward"
derive = { twin = "delta + sign(value) / 50" }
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
"""


@pytest.fixture(scope="module")
def checks(tmp_path_factory):
    folder, rng, times = (
        tmp_path_factory.mktemp("checks"),
        np.random.default_rng(0),
        frame_times(40, 2.0),
    )
    people, trials = simulate_people(16, 4, 40, {"alpha1": 0.5, "beta": 0.6}, rng)
    constant = fit_behavior(trials, "rescorla_wagner", "mle").trials["delta"]
    jumpy = fit_behavior(trials, parameters=people.assign(beta=0.02)).trials["alpha"]
    slope = trials["alpha"].cov(jumpy) / jumpy.var()
    codes = {
        "fragile": 6
        * (trials["alpha"] - slope * jumpy),  # follows alpha, but not as it would be at beta = 0.02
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
        signal = (
            event_response(times, rows["onset"].to_numpy()) @ pd.DataFrame(codes).loc[rows.index]
        )
        write(
            100 + signal + 0.4 * arma_noise(signal.shape, rng),
            series := folder / f"{name}_{run}_series.tsv",
        )
        write(
            rows[["onset", "choice", "reward"]].assign(duration=2),
            events := folder / f"{name}_{run}_events.tsv",
        )
        runs.append(
            {"participant_id": name, "run": run, "events": events, "timeseries": series, "t_r": 2}
        )
    write(pd.DataFrame(runs), folder / "runs.tsv")
    write(people, folder / "parameters.tsv")
    (folder / "study.toml").write_text(CONFIG)
    out = run_study(folder, folder / "out", config=folder / "study.toml", quiet=True)
    return read(out / "group/robustness.tsv").fillna({"roi": "any"}), read(
        out / "group/roi_tests.tsv"
    )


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
    row = (
        checks[0]
        .set_index(["analysis", "contrast", "roi", "check"])
        .sort_index()
        .loc[[(analysis, f"outcome_x_{modulator}", roi, check)]]
        .iloc[0]
    )
    assert (row["result"], words in row["verdict"]) == (result, True), row["verdict"]


def test_refits_agree_with_the_full_fit_and_with_what_was_planted(checks):
    terms = (
        checks[0]
        .query("analysis == 'main' and contrast == 'outcome_x_delta' and roi == 'error'")
        .set_index("term")["estimate"]
    )
    assert terms[["reward", "value"]].tolist() == pytest.approx([1, -1], abs=0.05)
    assert terms["alpha1 = 0.46"] == pytest.approx(
        terms["raw, weighted"], rel=0.03
    )  # next to the true 0.5
    late = checks[0].query(
        "contrast == 'outcome_x_alpha' and roi == 'late' and term == 'time on task'"
    )
    assert late["estimate"].item() == pytest.approx(1.6, rel=0.05)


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
