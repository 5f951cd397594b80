"""What belongs to a task: how its replicas are paid, and which measures it has."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import read

from trialwise import InputError, run_study, simulate_behavior, simulate_decks, simulate_selection
from trialwise.behavior.layout import Layout
from trialwise.behavior.models.catalog import make_model
from trialwise.behavior.responses.choice import Choice
from trialwise.paradigms.reversal.decks import draw_population
from trialwise.paradigms.reversal.reversal_task import ReversalTask

pytestmark = pytest.mark.usefixtures("no_figures")
PEOPLE = pd.DataFrame({"participant_id": range(30), "alpha": 0.3, "gamma": 3})
OBSERVER = """
from trialwise import LearningModel, Parameter

class Observer(LearningModel):
    parameters = {"alpha": Parameter(0, 1), "gamma": Parameter(0.1, 20, log=True)}

    def learn(self, state, trial, p):
        delta = trial.reward - state.q[0]
        state.q[0] += p.alpha * delta
        return {"delta": delta}
"""


def gains_and_losses(rng, is_gain):
    """The best option wins, or avoids a loss, 8 times in 10, and the other 2 times."""
    n = len(is_gain)
    best = rng.choice(["L", "R"], n // 50).repeat(50)
    choice = rng.choice(["L", "R"], n)
    is_good = rng.random(n) < np.where(choice == best, 0.8, 0.2)
    columns = {"choice": choice, "best": best, "reward": is_good - 1.0 + is_gain}
    return pd.DataFrame({"participant_id": np.arange(n) // 200} | columns)


def check_pay(replica, is_gain):
    assert set(replica.loc[is_gain, "reward"]) == {0, 1}
    assert set(replica.loc[~is_gain, "reward"]) == {-1, 0}
    good = (replica["reward"] + 1 - is_gain).groupby(replica["choice"] == replica["best"]).mean()
    assert_allclose(good, [0.2, 0.8], atol=0.05)


def test_a_cue_pays_its_own_outcomes_even_where_cues_are_counterbalanced(rng):
    cue = rng.integers(0, 2, 6000)
    is_gain = cue == np.arange(6000) // 200 % 2
    trials = gains_and_losses(rng, is_gain).assign(state=cue)
    check_pay(simulate_behavior(trials, "rescorla_wagner", PEOPLE), is_gain)


@pytest.mark.parametrize("layout", [Layout(fit_by=["block"]), Layout(reset=["block"])])
def test_blocks_of_gains_and_of_losses_pay_their_own_outcomes(rng, layout):
    is_gain = np.arange(6000) // 100 % 2 == 1
    trials = gains_and_losses(rng, is_gain).assign(block=is_gain)
    people = PEOPLE.merge(trials[layout.keys].drop_duplicates())
    task = ReversalTask(trials, layout, Choice())
    check_pay(task.simulate(make_model("rescorla_wagner"), people, rng), is_gain)


def test_each_pair_keeps_its_own_chances_beside_a_best_column():
    trials = simulate_selection(PEOPLE, "rescorla_wagner").query("not no_feedback")
    trials = trials.assign(best=trials["offered"].str[0])
    replica = simulate_behavior(trials, "rescorla_wagner", PEOPLE, reset="iteration")
    assert_allclose(replica.groupby("choice")["reward"].mean()[["A", "E"]], [0.8, 0.6], atol=0.03)


@pytest.fixture
def analyse(tmp_path):
    def run(trials, keys="", learning=""):
        trials.to_csv(tmp_path / "trials.csv", index=False)
        (tmp_path / "models.py").write_text(OBSERVER)
        (tmp_path / "study.toml").write_text(
            '[data]\ntable = "trials.csv"\n[trials]\nchoice = "choice"\nreward = "reward"\n'
            f"{keys}\n[learning]\n{learning}"
        )
        options = {"config": tmp_path / "study.toml", "quiet": True, "plugin": "Linear"}
        return run_study(tmp_path, tmp_path / "out", "behavior", **options)

    return run


@pytest.fixture(scope="module")
def decks():
    return simulate_decks(draw_population(5), n_runs=2)


@pytest.mark.parametrize(
    ("reward", "keys", "learning", "has_wins"),
    [
        (None, "", "", True),
        (None, "", 'model = "rescorla_wagner"', True),
        (1, "", "", False),
        (None, "own_reward = false", "", False),
        (None, "", 'model = "models.py:Observer+stickiness"', False),
        (None, "own_reward = true", 'model = "models.py:Observer"', True),
    ],
)
def test_win_stay_needs_wins_and_losses_of_ones_own(
    decks, analyse, reward, keys, learning, has_wins
):
    trials = decks if reward is None else decks.assign(reward=reward)
    out = analyse(trials, f'best = "best"\n{keys}', learning)
    tested = set(read(out / "group/behavior_tests.tsv")["contrast"])
    for found in (set(read(out / "behavior/measures.tsv")), tested):
        assert "switching" in found
        by_outcome = {"win_stay", "lose_shift", "early_win_stay", "early_lose_stay"}
        assert by_outcome & found == (by_outcome if has_wins else set())


def test_win_stay_is_absent_in_a_condition_with_a_constant_reward(decks, analyse):
    trials = decks.assign(reward=decks["reward"].mask(decks["run"] == 2, -1))
    out = analyse(trials, learning='model = "rescorla_wagner"\nfit_by = "run"')
    counts = read(out / "behavior/measures.tsv").groupby("run")["lose_shift"].count()
    assert counts.tolist() == [5, 0]


@pytest.mark.parametrize("setting", ["fixed = { gamma = 0.02 }", 'parameters = "given.csv"'])
def test_the_constant_rate_curve_adapts_to_rewards_in_points(decks, analyse, tmp_path, setting):
    draw_population(5).assign(gamma=0.02).to_csv(tmp_path / "given.csv", index=False)
    points = decks.assign(reward=100 * decks["reward"])
    out = analyse(points, 'best = "best"', f'model = "dynamic_rate"\n{setting}')
    curves = read(out / "behavior/constant_rate_curves.tsv")
    assert curves["participant_id"].nunique() == 5
    assert curves["alpha"].mean() == pytest.approx(0.55, abs=0.25)


def test_a_study_can_name_its_paradigm(decks, analyse):
    offered = decks.assign(offered="ABC")
    keys = 'best = "best"\noffered = "offered"'
    assert "stages" not in read(analyse(offered, keys) / "behavior/measures.tsv")
    named = read(analyse(offered, f'{keys}\nparadigm = "reversal"') / "behavior/measures.tsv")
    implied = read(analyse(decks, 'best = "best"') / "behavior/measures.tsv")
    assert named["stages"].equals(implied["stages"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('paradigm = "reverse"', "Did you mean 'reversal'"),
        ('paradigm = "reversal"', "needs `choice` and `best`"),
        ("[exclude]\nmin_shifts = 1", "min_shifts needs `choice` and `best`"),
        ("[exclude]\nmin_test_accuracy = 0.5", "min_test_accuracy needs `offered`"),
    ],
)
def test_a_paradigms_keys_need_its_columns(decks, analyse, keys, message):
    with pytest.raises(InputError, match=f"study.toml: .*{message}"):
        analyse(decks, keys)
