"""Check the study file's events and contrasts against what anyone's data hold."""

from trialwise.errors import InputError, listing
from trialwise.glm.events import Events
from trialwise.glm.plan import Plan, plan_analyses
from trialwise.study.definition import Study

MOST_CONDITIONS = 200


def check_names(study: Study, events: Events) -> Plan:
    """Refuse what matches nothing in the events. Returns the analyses that they allow."""
    for name in study.events:
        if name not in set(events.table["event"]):
            raise InputError(
                f"no row matches `where` of [events.{name}]. "
                "Check its values against the events files."
            )
    for name in study.events:
        _check_event(study, name, events.answered(name))
    conditions = events.answered().conditions
    if len(conditions) > MOST_CONDITIONS:
        raise InputError(
            f"there are {len(conditions)} conditions ({listing(conditions, 4)}), and the limit is "
            f"{MOST_CONDITIONS}. Check `split_by`."
        )
    return plan_analyses(study, events)


def _check_event(study: Study, name: str, answered: Events) -> None:
    marks_of_a_miss = {study.trials.choice, *study.trials.missed}
    may_select_misses = bool(marks_of_a_miss & set(study.events[name].where))
    if not (len(answered) or may_select_misses or study.trials.where):
        raise InputError(
            f"every {name} row counts as a missed trial. If a trial has several rows, set `where` "
            "and `id` under [trials]."
        )
    for column in study.modulators_of(name):
        if answered.values[column].isna().all():
            raise InputError(
                f"{column} is empty at every {name} event. Choose a column that has values there."
            )
