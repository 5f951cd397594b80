"""The example models without a rewarded choice, from the study file to regions and recovery."""

import numpy as np
import pandas as pd
import pytest
from support import ROOT, edit, read, undescribed, write

from trialwise import InputError, run_study
from trialwise.cli import main
from trialwise.simulate.bold import event_response

pytestmark = pytest.mark.usefixtures("no_figures")
EFFECT = 0.6
N_PEOPLE = 8
N_TRIALS = 70


def cued(rng, alpha):
    """Two cues, and the prediction errors of someone who learns their chances of a shock."""
    cues = rng.choice(["plus", "minus"], N_TRIALS)
    shocks = 1.0 * (rng.random(N_TRIALS) < np.where(cues == "plus", 0.6, 0.2))
    learnt = {"plus": 0.0, "minus": 0.0}
    errors = []
    for cue, shock in zip(cues, shocks, strict=True):
        errors.append(shock - learnt[cue])
        learnt[cue] += alpha * errors[-1]
    return pd.DataFrame({"cue": cues, "shock": shocks}), np.array(errors)


def ratings(rng, share):
    events, errors = cued(rng, alpha=0.1 + 0.5 * share)
    rating = 2 + 6 * (events["shock"] - errors) + rng.normal(0, 0.5, N_TRIALS)
    return events.assign(rating=rating.mask(events.index % 7 == 3, -99)), errors


def conditioning(rng, share):
    return cued(rng, alpha=0.3)


def discounting(rng, share):
    offers = {"amount": rng.uniform(1, 4, N_TRIALS), "delay": rng.uniform(1, 120, N_TRIALS)}
    later = offers["amount"] / (1 + 0.008 * 10**share * offers["delay"])
    waits = 8 * (later - 1) + rng.logistic(size=N_TRIALS) > 0
    return pd.DataFrame(offers).assign(sooner_amount=1, waited=1 * waits), later


# The keys of [trials], the model, further keys of [learning], and the signal that is planted.
CASES = {
    ratings: (
        'state = "cue"\nreward = "shock"\nresponse = "rating"\nmissing = [-99]',
        "ratings_model.py:Rater",
        'compare = ["pearce_hall"]\nfixed = { eta = 0.5, kappa = 1 }',
        "delta",
    ),
    conditioning: (
        'state = "cue"\nreward = "shock"',
        "conditioning_model.py:Conditioning",
        "fixed = { alpha_shock = 0.3, alpha_safe = 0.3 }",
        "pe",
    ),
    discounting: ('choice = "waited"', "discounting_model.py:Discounting", "", "later_value"),
}


def write_study(folder, simulate):
    """Simulated people, in whom the region `follows` codes the true signal."""
    rng = np.random.default_rng(0)
    onsets = 4 + 7.0 * np.arange(N_TRIALS)
    responses = event_response(2.0 * np.arange(260), onsets)
    runs = []
    for person in range(N_PEOPLE):
        events, signal = simulate(rng, person / (N_PEOPLE - 1))
        write(events.assign(onset=onsets, duration=2.0), folder / f"{person}_events.tsv")
        series = pd.DataFrame(rng.normal(100, 0.2, (260, 2)), columns=["follows", "ignores"])
        series["follows"] += EFFECT * responses @ (signal - signal.mean())
        write(series, folder / f"{person}_series.tsv")
        files = {"events": f"{person}_events.tsv", "timeseries": f"{person}_series.tsv"}
        runs.append({"participant_id": person, "run": 1, "t_r": 2} | files)
    write(pd.DataFrame(runs), folder / "runs.tsv")
    keys, model, learning, signal = CASES[simulate]
    (folder / "study.toml").write_text(
        f'[data]\nruns = "runs.tsv"\n[trials]\n{keys}\n'
        f'[learning]\nmodel = "{(ROOT / "examples").as_posix()}/{model}"\n{learning}\n'
        f'[events.trial]\n[glm.main]\nmodulators = {{ trial = ["{signal}"] }}\n'
        "[first_level]\nconfounds = []\n"
    )
    return folder / "study.toml"


@pytest.mark.parametrize(
    ("simulate", "parameter", "check", "words"),
    [
        (ratings, "alpha", "prediction_error", "Responses were modelled"),
        (conditioning, None, "prediction_error", "There was no response"),
        (discounting, "k", "rivals", "Choices were modelled"),
    ],
)
def test_a_model_in_one_file_gets_everything(tmp_path, capsys, simulate, parameter, check, words):
    config = write_study(tmp_path, simulate)
    out = run_study(tmp_path, tmp_path / "out", config=config, quiet=True, plugin="Linear")
    signal = CASES[simulate][-1]
    tests = read(out / "group/roi_tests.tsv").query("test == 'one_sample'")
    estimates = tests[tests["contrast"] == f"trial_x_{signal}"].set_index("roi")["estimate"]
    assert estimates.to_dict() == pytest.approx({"follows": EFFECT, "ignores": 0}, abs=0.08)
    verdicts = read(out / "group/robustness.tsv").query("roi == 'follows' and check == @check")
    assert set(verdicts["result"]) == {"pass"}
    assert (out / "behavior/learning_curve.tsv").exists() == bool(parameter)

    assert (
        main(["recover", str(tmp_path), str(out), "--config", str(config), "--cohorts", "2"]) == 0
    )
    assert f"{signal}(t)" in capsys.readouterr().out
    recovery = read(out / "behavior/recovery.tsv").groupby("quantity")["r"].first()
    assert recovery[f"{signal}(t)"] > 0.8
    if parameter:
        assert recovery[parameter] > 0.9
    page = (out / "report.html").read_text("utf-8")
    assert words in page
    assert f"{signal}(t)" in page
    assert undescribed(out, tmp_path / "0_events.tsv") == set()


@pytest.mark.parametrize(
    ("simulate", "old", "new", "message"),
    [
        (ratings, 'response = "rating"', "", "rater needs `response`"),
        (ratings, 'reward = "shock"', "", "learns from rewards"),
        (conditioning, ", alpha_safe = 0.3", "", "alpha_safe of conditioning cannot be fitted"),
        (discounting, "[learning]", 'response = "amount"\n[learning]', "explains one response"),
    ],
)
def test_a_study_that_does_not_suit_its_model_is_refused(tmp_path, simulate, old, new, message):
    config = write_study(tmp_path, simulate)
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"study.toml: .*{message}"):
        run_study(tmp_path, tmp_path / "out", config=config, quiet=True, plugin="Linear")


def test_empty_numbers_count_as_missed(tmp_path):
    config = write_study(tmp_path, ratings)
    edit(tmp_path / "0_events.tsv", lambda rows: rows.assign(rating=rows["rating"][:14]))
    config.write_text(config.read_text() + "[exclude]\nmax_missed = 0.2\n")
    out = run_study(tmp_path, tmp_path / "out", "behavior", config=config, quiet=True)
    assert read(out / "behavior/exclusions.tsv")["reason"].item().startswith("missed 82.9%")
    assert read(out / "behavior/measures.tsv")["share_missed"].tolist() == pytest.approx(
        [1 / 7] * 7
    )


def test_another_models_signal_is_matched_by_its_kind_or_not_at_all(tmp_path):
    config = write_study(tmp_path, conditioning)
    text = config.read_text().replace(
        "fixed = {", 'compare = ["rescorla_wagner"]\nfixed = { alpha = 0.3,'
    )
    config.write_text(text + '[glm.other]\nmodulators = { trial = ["surprise"] }\n')
    options = {"config": config, "quiet": True, "plugin": "Linear"}
    checks = read(run_study(tmp_path, tmp_path / "out", **options) / "group/robustness.tsv")
    assert "model" not in set(checks["check"])  # rescorla_wagner has no surprise

    config.write_text(text)
    checks = read(run_study(tmp_path, tmp_path / "out", **options) / "group/robustness.tsv")
    estimates = checks.query("roi == 'follows'").groupby("term")["estimate"].first()
    assert estimates["rescorla_wagner"] == pytest.approx(estimates["raw, weighted"], rel=1e-4)
