"""What each column of a design is, and the one place where its name is written.

Code asks a `Term` what a column means. Names are for output only, and are never read back, so a
condition may be called anything: `target_missed`, `a_x_b` or `constant`.
"""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from itertools import count, takewhile

import numpy as np

# The names that nilearn and fMRIPrep give to nuisance columns.
CONVENTIONAL_NUISANCE = re.compile(
    r"constant|confound_.*"
    r"|(drift_|cosine_?|motion_outlier_?|non_steady_state_outlier_?|[atcw]_comp_cor_)\d+"
    r"|((trans|rot)_[xyz]|csf|white_matter|csf_wm|global_signal)(_derivative1)?(_power2)?"
    r"|framewise_displacement|(std_)?dvars|rmsd"
)


class Kind(StrEnum):
    """The kinds of column. Where two would have one name, the kind listed first keeps it."""

    CONDITION = auto()
    MODULATOR = auto()
    MISSED = auto()  # a condition's events that were missed, or lack a modulator's value
    TRIAL = auto()  # one event of a beta series
    INTERACTION = auto()  # of a PPI
    PSYCH = auto()  # its psychological main effect
    COMMON_INTERACTION = auto()  # the coupling that all events of a continuous PPI share
    COMMON_PSYCH = auto()
    SEED = auto()
    DRIFT = auto()  # a cosine, or the constant
    CONFOUND = auto()


@dataclass(frozen=True)
class Term:
    """One column of a design.

    Attributes
    ----------
    kind : Kind
    condition : str or None
        The condition whose events it models. Drifts, confounds and single trials hold their own
        label here.
    modulator : str or None
        The trial column that weighs those events.
    basis : str or None
        The basis function, such as "derivative". None is the canonical response.
    run : int or None
        The run, from 1, that has this column to itself.
    """

    kind: Kind
    condition: str | None = None
    modulator: str | None = None
    basis: str | None = None
    run: int | None = None

    @property
    def is_nuisance(self) -> bool:
        return self.kind in (Kind.DRIFT, Kind.CONFOUND)

    @property
    def name(self) -> str:
        """Its usual name. Two terms may have the same one, which `name_terms` resolves."""
        run = None if self.run is None else f"run{self.run}"
        return "_".join(part for part in (run, *self._stem(), self.basis) if part is not None)

    def _stem(self) -> list[str | None]:
        match self.kind:
            case Kind.MODULATOR:
                return [self.condition, "x", self.modulator]
            case Kind.MISSED:
                return [self.condition, "missed"]
            case Kind.TRIAL:
                return ["trial", self.condition]
            case Kind.INTERACTION:
                return ["ppi", self.condition]
            case Kind.PSYCH:
                return ["psych", self.condition]
            case Kind.COMMON_INTERACTION:
                return ["ppi", "common"]
            case Kind.COMMON_PSYCH:
                return ["psych", "common"]
            case Kind.SEED:
                return ["seed"]
        return [self.condition]


Columns = dict[Term, np.ndarray]


def name_terms(terms: Iterable[Term], settled: Mapping[Term, str] | None = None) -> dict[Term, str]:
    """A different name for each term, in their order. Those in `settled` have theirs already."""
    terms = list(terms)
    settled = settled or {}
    kinds = list(Kind)
    unsettled = [term for term in terms if term not in settled]
    unsettled.sort(key=lambda term: (term.basis is not None, kinds.index(term.kind)))
    names = distinct_names({term: term.name for term in unsettled}, taken=settled.values())
    names.update(settled)
    return {term: names[term] for term in terms}


def distinct_names[Key: Hashable](
    wanted: Mapping[Key, str], taken: Iterable[str] = ()
) -> dict[Key, str]:
    """Give each name to the first that wants it. Later ones get `<name>_2`, `<name>_3` ..."""
    given = set(taken)
    reserved = given | set(wanted.values())
    names = {}
    for key, name in wanted.items():
        if name in given:
            name = numbered_name(name, reserved)
            reserved.add(name)
        given.add(name)
        names[key] = name
    return names


def numbered_name(name: str, taken: Collection[str]) -> str:
    """The first of `<name>_2`, `<name>_3` ... that is free."""
    candidates = (f"{name}_{number}" for number in count(2))
    return next(candidate for candidate in candidates if candidate not in taken)


def conventional_nuisance(names: Collection[str]) -> set[str]:
    """Those named as nilearn and fMRIPrep name nuisance: all that a foreign design tells."""
    # nilearn numbers nameless confounds from 0, so `reg1` without `reg0` is not one of them.
    numbered = takewhile(lambda name: name in names, (f"reg{number}" for number in count()))
    return {*filter(CONVENTIONAL_NUISANCE.fullmatch, names), *numbered}


def confound_labels(names: Iterable[object]) -> list[str]:
    """Confounds' names in that convention, so that a saved design still shows what they are."""
    texts = list(map(str, names))
    conventional = conventional_nuisance(texts)
    return [text if text in conventional else f"confound_{text}" for text in texts]


def beta_column(region: str) -> str:
    """The column of a region's single-trial betas in the saved table of trials."""
    return f"beta_{region}"


def modulator_column(modulator: str, taken: Collection[str]) -> str:
    """A modulator's column in the saved table of events, which has a `duration` of its own."""
    return f"of_trial:{modulator}" if modulator in taken else modulator
