"""Ways of laying out trials that could be misread in silence. No image is read here."""

import numpy as np
import pandas as pd
import pytest
from support import edit, write

from trialwise import InputError, load_study
from trialwise.stages.inputs.learning import load_behavior
from trialwise.stages.inputs.reading import read_inputs


def checked(tiny, labels=()):
    """The first participant's trial table and modelled events."""
    inputs = read_inputs(study := load_study(tiny.config), tiny.root, None, labels)
    if inputs.problems:
        raise InputError(inputs.messages[0])
    trials = load_behavior(study, inputs.trials).rehearse().query("participant_id == 'sub-01'")
    return trials, inputs.units[0].events(study, trials).table if inputs.units else None


def participants(tiny):
    return read_inputs(load_study(tiny.config), tiny.root, None).dataset.participants


def everywhere(tiny, change):
    for path in tiny.root.glob("sub-*/func/*_events.tsv"):
        edit(path, change)


@pytest.fixture
def two_rows(tiny):
    """Each trial has a cue row, a second before its outcome row."""

    def add_cues(events):
        events = events.assign(trial=events.index + 1)
        return pd.concat(
            [
                events,
                events[["onset", "trial"]].assign(
                    trial_type="cue", duration=0.5, onset=events["onset"] - 1
                ),
            ]
        )

    everywhere(tiny, add_cues)
    tiny.set("[trials]", 'where = { trial_type = "outcome" }\nid = "trial"')
    tiny.set(
        "[events.outcome]",
        'where = { trial_type = "outcome" }\n[events.cue]\nwhere = { trial_type = "cue" }',
    )
    return tiny


def test_a_trial_without_its_outcome_row_is_missed(two_rows):
    edit(two_rows.events(), lambda events: events.drop(2))
    trials, events = checked(two_rows)
    assert np.flatnonzero(trials["missed"]).tolist() == [2]
    assert events.loc[events["missed"], "event"].tolist() == ["cue"]


def test_times_are_never_borrowed(two_rows):
    trials = checked(two_rows)[0]
    values = pd.concat(
        [
            trials[["participant_id", "run", "trial"]].assign(participant_id=name)
            for name in two_rows.names
        ]
    )
    write(values.assign(onset=7, missed=True, x=1), two_rows.config.with_name("values.tsv"))
    two_rows.set("[learning]", 'values = "values.tsv"')
    assert (
        checked(two_rows)[1].query("event == 'cue'")["onset"].tolist()
        == (trials["onset"] - 1).tolist()
    )
    edit(
        two_rows.events(),
        lambda events: events.assign(
            duration=events["duration"].where(events["trial_type"] != "cue")
        ),
    )
    with pytest.raises(InputError, match="no duration"):
        checked(two_rows)


def test_signs_tell_conditions_apart_and_any_participant_may_lack_one(tiny):
    everywhere(tiny, lambda events: events.assign(kind=["CS+", "CS-"] * 8))
    tiny.set("[events.outcome]", 'split_by = "kind"')
    tiny.set("[glm.main]", 'contrasts = { difference = "cs_plus - cs_minus" }')
    assert set(checked(tiny)[1]["trial_type"]) == {"cs_plus", "cs_minus"}
    for run in (1, 2):
        edit(tiny.events(run=run), lambda events: events.assign(kind="CS+"))
    assert set(checked(tiny, ["01"])[1]["trial_type"]) == {"cs_plus"}


@pytest.mark.parametrize(
    ("section", "line", "message"),
    [
        ("[trials]", 'derive = { pe = "pe / 1000" }', "exists already"),
        ("[data]", 'sessions = ["psot"]', "no session 'psot'"),
        ("[events.outcome]", 'split_by = "task"', "original_task"),
        ("[events.outcome]", 'split_by = "sign"', "would both be called"),
    ],
)
def test_what_is_ambiguous_is_refused(tiny, section, line, message):
    everywhere(tiny, lambda events: events.assign(task=["gain", "loss"] * 8, sign=["<", ">"] * 8))
    tiny.set(section, line)
    with pytest.raises(InputError, match=message):
        checked(tiny)


def test_the_order_of_one_table(tiny):
    table = pd.DataFrame(
        {
            "participant_id": 1,
            "session": ["post"] * 4 + ["pre"] * 4,
            "task": ["gain", "loss"] * 4,
            "n": range(8),
        }
    )
    write(table.assign(key=[0, 1] * 4), tiny.root / "all.tsv")
    tiny.config.write_text(
        '[data]\ntable = "bids/all.tsv"\nsessions = ["pre", "post"]\n[trials]\nchoice = "key"'
    )
    trials = read_inputs(load_study(tiny.config), tiny.root, None).trials
    assert trials["n"].tolist() == [4, 5, 6, 7, 0, 1, 2, 3]


@pytest.mark.parametrize(
    ("slip", "message"), [("outcome.", "nearly outcome"), ("otucome", "selects none")]
)
def test_a_mistyped_row_does_not_drop_its_trial(two_rows, slip, message):
    edit(
        two_rows.events(),
        lambda events: events.assign(trial_type=events["trial_type"].mask(events.index == 2, slip)),
    )
    with pytest.raises(InputError, match=f"line 4: .*{message}"):
        checked(two_rows)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x[:0], "a header but no events"),
        (lambda x: x.assign(trial_type="other"), "no row is one of"),
    ],
)
def test_a_run_without_events_is_not_taken_for_rest(two_rows, change, message):
    edit(two_rows.events(), change)
    with pytest.raises(InputError, match=f"events.tsv: .*{message}"):
        checked(two_rows)


def test_a_group_is_not_split_by_how_it_was_typed(tiny):
    table = pd.DataFrame({"participant_id": np.repeat([1, 2, 3], 2), "key": [0, 1] * 3})
    tiny.config.write_text(
        '[data]\ntable = "bids/all.tsv"\n[trials]\nchoice = "key"\n[group]\nby = "group"'
    )
    (tiny.root / "participants.tsv").unlink()
    write(
        table.assign(group=np.repeat(["t\u00e9moin", "te\u0301moin", "pat."], 2)),
        tiny.root / "all.tsv",
    )
    assert participants(tiny)["group"].nunique() == 2
    write(
        table.assign(group=np.repeat(["control", "control.", "patient"], 2)), tiny.root / "all.tsv"
    )
    with pytest.raises(InputError, match="line 4: group is 'control.', which is nearly control"):
        read_inputs(load_study(tiny.config), tiny.root, None)


def test_long_numbers_stay_different_groups(tiny):
    groups = ["20240101.0", "20240115.0", "20240101"]
    people = pd.DataFrame({"participant_id": tiny.names, "group": groups})
    write(people, tiny.root / "participants.tsv")
    tiny.set("[group]", 'by = "group"')
    assert participants(tiny)["group"].tolist() == ["20240101", "20240115", "20240101"]


def test_one_stray_age_does_not_turn_ages_into_categories(tiny):
    people = pd.DataFrame({"participant_id": tiny.names, "group": ["a", "a", "b"]})
    tiny.config.write_text(tiny.config.read_text().split("[group]")[0] + '\n[group]\nby = "group"')
    write(people.assign(age=["20-25", "25-30", "20-25"]), tiny.root / "participants.tsv")
    assert participants(tiny)["age"].nunique() == 2
    write(people.assign(age=["21", "34", "#REF!"]), tiny.root / "participants.tsv")
    with pytest.raises(InputError, match="line 4: age is '#REF!'"):
        checked(tiny)


def test_slips_in_one_table(tiny):
    table = pd.DataFrame(
        {"participant_id": np.repeat([1, 2], 4), "run": [1, 1, 2, 2] * 2, "key": [0, 1] * 4}
    )
    table["group"] = ["a", "A", "a", "a", *"bbbb"]
    write(table, tiny.root / "all.tsv")
    tiny.config.write_text(
        '[data]\ntable = "bids/all.tsv"\n[trials]\nchoice = "key"\n[group]\nby = "group"'
    )
    (tiny.root / "participants.tsv").unlink()
    assert participants(tiny)["group"].tolist() == ["a", "b"]
    write(table.assign(run=table["run"].mask(table.index == 1)), tiny.root / "all.tsv")
    with pytest.raises(InputError, match="line 3 has no run"):
        read_inputs(load_study(tiny.config), tiny.root, None)
