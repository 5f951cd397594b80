"""What a study decides once for everyone: the names of its terms, and the coding of its labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import Tiny, edit, read, write

from trialwise import InputError, run_study
from trialwise.simulate.bold import event_response

TIMES = 2.0 * np.arange(220)
N_EVENTS = 36
BASE = """
[data]
runs = "runs.tsv"
[first_level]
confounds = []
noise_model = "ols"
scaling = "none"
"""
PPI = '[events.cue]\n[ppi.p]\nseed = "source"\nevent = "cue"\nby = "label"\n'
pytestmark = pytest.mark.usefixtures("no_figures")


class SeriesStudy:
    """People with two simulated runs. The region `target` responds to each event by its `size`."""

    def __init__(self, folder, config, people):
        self.folder = folder
        self.out = folder / "out"
        rng = np.random.default_rng(0)
        runs = []
        for number, columns in enumerate(people, 1):
            for run in (1, 2):
                files = {x: folder / f"{number}_{run}_{x}.tsv" for x in ("events", "timeseries")}
                events = self.write_events(number, run, columns)
                series = pd.DataFrame({"source": rng.normal(size=len(TIMES))})
                response = event_response(TIMES, events["onset"].to_numpy()) @ events["size"]
                series["target"] = response + rng.normal(0, 0.01, len(TIMES))
                write(series, files["timeseries"])
                runs.append({"participant_id": f"sub-{number}", "run": run, "t_r": 2, **files})
        write(pd.DataFrame(runs), folder / "runs.tsv")
        (folder / "study.toml").write_text(BASE + config)

    def write_events(self, number, run, columns):
        """Each column's values are repeated over the run."""
        events = pd.DataFrame({"onset": 6.0 + 11 * np.arange(N_EVENTS), "duration": 2, "size": 1.0})
        for name, values in columns.items():
            events[name] = np.resize(np.array(values, object), N_EVENTS)
        events["size"] = events["size"].astype(float)
        write(events, self.folder / f"{number}_{run}_events.tsv")
        return events

    def run(self, level="participant", labels=()):
        config = self.folder / "study.toml"
        options = {"quiet": True, "nprocs": 1, "plugin": "Linear", "participant_label": labels}
        run_study(self.folder, self.out, level, config=config, **options)
        return self

    def table(self, number, ending):
        (path,) = (self.out / f"sub-{number}").rglob(f"*{ending}.tsv")
        return read(path)

    def effects(self, number, analysis):
        betas = self.table(number, "roi_betas")
        own = betas[(betas["analysis"] == analysis) & (betas["roi"] == "target")]
        return own.set_index("contrast")["effect"].to_dict()


def two_events(other):
    return f"""
[trials]
missed = {{ late = 1 }}
[events.a]
where = {{ kind = "a" }}
[events.{other}]
where = {{ kind = "other" }}
[glm.main]
modulators = {{ a = "b" }}
"""


# `a` has size 1 and slope 0.5 on `b`, or size -1 if missed. The other event has size 3.
TWO_KINDS = {
    "kind": ["a", "other", "a", "a"],
    "b": [1, 0, -1, 5],
    "late": [0, 0, 0, 1],
    "size": [1.5, 3, 0.5, -1],
}


@pytest.mark.parametrize("name", ["a_missed", "a_x_b", "reg1", "constant", "run1_constant"])
def test_an_event_of_any_name_has_its_own_effect(tmp_path, name):
    study = SeriesStudy(tmp_path, two_events(name), [TWO_KINDS] * 3).run("all")
    slope = "a_x_b_2" if name == "a_x_b" else "a_x_b"
    assert study.effects(1, "main") == pytest.approx({"a": 1, slope: 0.5, name: 3}, rel=0.02)
    checks = read(study.out / "group/robustness.tsv")
    assert set(checks.loc[checks["check"] == "scale", "contrast"]) == {slope}


def test_a_name_means_the_same_in_someone_who_lacks_the_other_condition(tmp_path):
    only_a = TWO_KINDS | {"kind": ["a", "none", "a", "a"], "size": [1.5, 0, 0.5, -1]}
    study = SeriesStudy(tmp_path, two_events("a_x_b"), [only_a, TWO_KINDS]).run(labels=["1"])
    assert study.effects(1, "main") == pytest.approx({"a": 1, "a_x_b_2": 0.5}, rel=0.02)


def test_a_split_condition_is_not_merged_with_an_event_or_its_missed_trials(tmp_path):
    config = """
[trials]
missed = { late = 1 }
[events.cue]
where = { kind = "cue" }
split_by = "side"
[events.cue_1]
where = { kind = "other" }
"""
    columns = {
        "kind": ["cue", "cue", "cue", "other"],
        "side": ["1", "cue_missed", "1", "1"],
        "late": [0, 0, 1, 0],
        "size": [1, 2, -1, 3],
    }
    effects = SeriesStudy(tmp_path, config, [columns]).run().effects(1, "task")
    assert effects == pytest.approx({"cue_1_2": 1, "cue_missed": 2, "cue_1": 3}, rel=0.02)


def test_two_events_cannot_share_a_condition(tmp_path):
    config = """
[events.a]
where = { kind = "first" }
split_by = "side"
[events.a_b]
where = { kind = "second" }
split_by = "side"
"""
    study = SeriesStudy(tmp_path, config, [{"kind": ["first", "second"], "side": ["b_c", "c"]}])
    with pytest.raises(InputError, match="both have a condition called a_b_c"):
        study.run()


@pytest.mark.parametrize("name", ["seed", "ppi", "psych", "gain"])
def test_an_event_may_have_the_name_of_a_ppis_column(tmp_path, name):
    def effects(other):
        config = f"""
[events.cue]
where = {{ kind = "cue" }}
[events.{other}]
where = {{ kind = "other" }}
[ppi.signed]
seed = "source"
event = "cue"
by = "label"
[ppi.named]
seed = "source"
event = "cue"
by = "result"
contrasts = {{ change = "gain - loss" }}
"""
        kinds = {"kind": ["cue", "cue", "other"], "result": ["gain", "loss", "n/a"]}
        study = SeriesStudy(tmp_path / other, config, [kinds | {"label": [1, -1, 0]}]).run()
        return study.effects(1, "signed") | study.effects(1, "named")

    found = effects(name)
    assert found == pytest.approx(effects("plain"))
    assert found["change"] == pytest.approx(found["ppi_gain"] - found["ppi_loss"])


def response(weights):
    one_run = event_response(TIMES, 6.0 + 11 * np.arange(N_EVENTS)) @ np.resize(weights, N_EVENTS)
    return np.tile(one_run, 2)


@pytest.mark.parametrize("own", [[0, -1], [0, 1], [1, -1]])
@pytest.mark.parametrize("labels", [[], ["1"]], ids=["everyone", "one participant"])
def test_labels_stay_labels_in_someone_who_lacks_one(tmp_path, own, labels):
    people = [{"label": own}, {"label": [1, 0, -1]}]
    study = SeriesStudy(tmp_path, PPI + "adjust = false", people).run(labels=labels)
    design = study.table(1, "desc-p_design")
    assert list(design)[:4] == ["ppi", "psych", "seed", "run1_drift_1"]
    assert_allclose(design["psych"], response(own), atol=0.03)
    assert np.isfinite(study.effects(1, "p")["ppi"])


@pytest.mark.parametrize("own", [[0, -1], [0, 1], [1, 1, -1]])
def test_numbers_stay_numbers_in_someone_whose_own_look_like_labels(tmp_path, own):
    study = SeriesStudy(tmp_path, PPI, [{"label": own}, {"label": [2, 0, -1]}]).run(labels=["1"])
    design = study.table(1, "desc-p_design")
    assert "ppi_common" in design
    assert_allclose(design["psych"], response(own - np.mean(own)), atol=0.03)


def test_names_stay_names_in_someone_who_has_only_numbers(tmp_path):
    people = [{"label": [1, 2]}, {"label": ["1", "2.0", "None"]}, {"label": ["1", "NONE"]}]
    study = SeriesStudy(tmp_path, PPI, people).run()
    assert [list(study.effects(number, "p")) for number in (1, 2, 3)] == [
        ["ppi_1", "ppi_2"],
        ["ppi_1", "ppi_2", "ppi_none"],
        ["ppi_1", "ppi_none"],
    ]


def test_a_result_is_made_again_when_others_change_the_coding(tmp_path):
    study = SeriesStudy(tmp_path, PPI, [{"label": [0, 1]}] * 2).run(labels=["1"])
    assert "ppi_common" in study.table(1, "desc-p_design")
    study.write_events(2, 1, {"label": [1, -1]})
    assert "ppi_common" not in study.run(labels=["1"]).table(1, "desc-p_design")


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([1, 0, -1], ["correlation", "correlation_1"]),
        ([1, 0], ["correlation", "correlation_0", "correlation_1", "correlation_0_vs_1"]),
    ],
)
def test_whether_zero_is_a_condition_of_a_beta_series_depends_on_everyone(
    tmp_path, others, expected
):
    config = '[events.cue]\n[beta_series.s]\nevent = "cue"\nby = "label"'
    people = [{"label": [0, 1]}, {"label": others}]
    study = SeriesStudy(tmp_path, config, people).run(labels=["1"])
    assert study.table(1, "connectivity")["contrast"].tolist() == expected


def test_columns_of_the_users_do_not_displace_ours(tmp_path):
    config = """
[events.cue]
duration = 2
[glm.main]
modulators = { cue = "duration" }
[beta_series.s]
event = "cue"
"""
    columns = {"duration": [1, 3, 5], "size": [1, 2, 3], "beta_target": [9]}
    study = SeriesStudy(tmp_path, config, [columns]).run()
    assert study.effects(1, "main") == pytest.approx({"cue": 2, "cue_x_duration": 0.5}, rel=0.02)
    assert set(study.table(1, "modelled_events")["duration"]) == {2}
    trials = study.table(1, "desc-s_trials")
    assert_allclose(trials["beta_target"], trials["size"], rtol=0.05)
    assert set(trials["original_beta_target"]) == {9}


def split_by_levels(tiny, levels):
    """Each person's trials alternate between `other` and their own spelling of a level."""
    for name, level in zip(tiny.names, levels, strict=True):
        for run in (1, 2):
            edit(tiny.events(name, run), lambda rows, x=level: rows.assign(cond=["other", x] * 8))
    tiny.set("[events.outcome]", 'split_by = "cond"')


def test_a_level_that_people_spell_differently_is_one_condition(tiny):
    split_by_levels(tiny, ["1", "01", "1.0"])
    found = [set(tiny.betas(name).index.unique("contrast")) for name in tiny.names]
    assert found[0] == found[1] == found[2]
    assert len(found[0]) == 4


def test_different_peoples_levels_do_not_merge_into_one_condition(tiny):
    split_by_levels(tiny, ["<5", ">5", "<5"])
    with pytest.raises(InputError, match="'<5' and '>5' would both be called outcome__5"):
        tiny.run()


@pytest.mark.parametrize("digits", [13, 17])
def test_long_codes_stay_apart_as_conditions_and_as_groups(tmp_path, no_figures, digits):
    tiny = Tiny(tmp_path, n_people=4, n_runs=1)
    codes = [str(10 ** (digits - 1) * 2 + last) for last in (1, 2)]
    for name in tiny.names:
        edit(tiny.events(name), lambda rows: rows.assign(cond=codes * 8))
    edit(tiny.root / "participants.tsv", lambda rows: rows.assign(site=codes * 2))
    tiny.set("[events.outcome]", 'split_by = "cond"')
    tiny.set("[group]", 'by = "site"')
    tiny.set("[ppi.p]", 'seed = "a"\nevent = "outcome"\nby = "cond"\ngeneralised = true')
    tests = read(tiny.run("all") / "group/roi_tests.tsv")
    expected = {f"{stem}_{code}" for stem in ("outcome", "ppi") for code in codes}
    assert expected < set(tests["contrast"])
    assert " - ".join(codes) in set(tests["groups"])
