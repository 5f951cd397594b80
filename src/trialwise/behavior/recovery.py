"""Checks of fitted models by simulation: recovery, confusion, and the learning curve."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from trialwise.behavior.comparison import compare_models
from trialwise.behavior.derived import Formulas, calculate_all, downstream, follow, table_inputs
from trialwise.behavior.fit import BehaviorFit
from trialwise.behavior.model import LearningModel
from trialwise.behavior.replicas import Task

N_PREDICTED = 20  # cohorts behind a predicted learning curve
POOR_CORRELATION = 0.5
LEAST_VARIATION = 1e-12  # below which a signal is constant


@dataclass(frozen=True)
class Recovery:
    """A `summary` of correlations, the true and recovered `parameters`, and the `confusion`."""

    summary: pd.DataFrame
    parameters: pd.DataFrame = field(default_factory=pd.DataFrame)
    confusion: pd.DataFrame = field(default_factory=pd.DataFrame)


def recover(
    task: Task,
    models: Sequence[LearningModel],
    method: str = "posterior",
    n_cohorts: int = 4,
    seed: int = 0,
    formulas: Formulas | None = None,
) -> Recovery:
    """Fit each model, simulate cohorts from its population, and fit every model to those."""
    rng = np.random.default_rng(seed)
    models = [task.bind(model) for model in models]
    pairs, correlations, winners = [], [], []
    for model in models:
        population = task.fit(task.trials, model, method, seed=seed)
        for cohort in range(1, n_cohorts + 1):
            truth = population.draw(rng)
            trials = task.simulate(model, truth, rng)
            fits = {other.name: task.fit(trials, other, method, seed=seed) for other in models}
            own = fits[model.name]
            pair = _pair_up(truth, own.parameters, task.layout.keys, list(model.free))
            pairs.append(pair.assign(model=model.name, cohort=cohort))
            true = task.fit(trials, model, parameters=truth)
            correlations.append(_correlate_signals(true, own, formulas).assign(model=model.name))
            fitted = pd.concat([fit.parameters for fit in fits.values()])
            winners.append(_winners(fitted).assign(simulated=model.name))

    parameters = pd.concat(pairs, ignore_index=True)
    rows = [*_parameter_rows(models, parameters), *_signal_rows(pd.concat(correlations))]
    rank = {model.name: place for place, model in enumerate(models)}
    summary = pd.DataFrame(sorted(rows, key=lambda row: rank[row["model"]]))
    confusion = pd.concat(winners).groupby(["simulated", "fitted"], sort=False).mean()
    return Recovery(summary, parameters, confusion.reset_index())


def recover_assumed(
    task: Task,
    model: LearningModel,
    assumed: BehaviorFit,
    n_cohorts: int = 4,
    seed: int = 0,
    formulas: Formulas | None = None,
) -> Recovery:
    """How near the signals under assumed parameters come to the truth, where nothing is fitted.

    The true parameters are drawn evenly from their ranges (after Wilson and Niv, 2015).
    """
    rng = np.random.default_rng(seed)
    model = model.varied(fixed={})
    learners = assumed.parameters[task.layout.keys]
    correlations = []
    for _ in range(n_cohorts):
        drawn = {name: x.at(rng.random(len(learners))) for name, x in model.parameters.items()}
        true = task.fit(assumed.trials, model, parameters=learners.assign(**drawn))
        correlations.append(_correlate_signals(true, assumed, formulas).assign(model=model.name))
    rows = _signal_rows(pd.concat(correlations))
    return Recovery(pd.DataFrame(rows, columns=["model", "quantity", "n", "r", "share_poor"]))


def _pair_up(
    truth: pd.DataFrame, recovered: pd.DataFrame, keys: list[str], names: list[str]
) -> pd.DataFrame:
    true = truth.melt(keys, names, "parameter", "true")
    return true.merge(recovered.melt(keys, names, "parameter", "recovered"))


def _signal_table(fit: BehaviorFit, formulas: Formulas) -> pd.DataFrame:
    """A column for each declared signal, and for each that is derived from them."""
    formulas = downstream(formulas, fit.series)
    derived = calculate_all(formulas, table_inputs(formulas, fit.trials))
    return fit.trials.assign(**derived)[list(follow(fit.signals, formulas))]


def _correlate_signals(
    truth: BehaviorFit, fit: BehaviorFit, formulas: Formulas | None
) -> pd.DataFrame:
    """Each person's correlation between the true and the fitted signals, unless one is constant."""
    people = truth.trials["participant_id"]
    true = _signal_table(truth, formulas or {})
    fitted = _signal_table(fit, formulas or {}).reindex(columns=true.columns)
    known = true.notna() & fitted.notna()

    def centred(table: pd.DataFrame) -> pd.DataFrame:
        return table[known] - table[known].groupby(people).transform("mean")

    def varies(table: pd.DataFrame) -> pd.DataFrame:
        return table.abs().groupby(people).max() > LEAST_VARIATION

    x = centred(true)
    y = centred(fitted)
    size = np.sqrt((x * x).groupby(people).sum() * (y * y).groupby(people).sum())
    r = (x * y).groupby(people).sum() / size.where(varies(x) & varies(y))
    return r.add_suffix("(t)").melt(var_name="quantity", value_name="r").dropna()


def _winners(parameters: pd.DataFrame) -> pd.DataFrame:
    """How often each model fits one cohort best."""
    summary = compare_models(parameters).set_index("model")
    bic = parameters.pivot_table("bic", "participant_id", "model", "sum")
    best_by_bic = bic.idxmin(axis=1).value_counts(normalize=True)
    shares = {
        "people_by_aic": summary["n_best"] / len(bic),
        "people_by_bic": best_by_bic.reindex(summary.index, fill_value=0),
        "cohorts_by_aic": summary["aic"] == summary["aic"].min(),
        "cohorts_by_bic": summary["bic"] == summary["bic"].min(),
    }
    return pd.DataFrame(shares, dtype=float).rename_axis("fitted").reset_index()


def _parameter_rows(models: Sequence[LearningModel], parameters: pd.DataFrame) -> list[dict]:
    by_name = {model.name: model for model in models}
    rows = []
    for (model, name), found in parameters.groupby(["model", "parameter"], sort=False):
        values = found[["true", "recovered"]]
        if by_name[model].free[name].log:
            values = np.log(values)
        rows.append(
            {
                "model": model,
                "quantity": name,
                "n": len(values),
                "r": values.corr().iloc[0, 1],
                "spearman": values.corr("spearman").iloc[0, 1],
            }
        )
    return rows


def _signal_rows(correlations: pd.DataFrame) -> list[dict]:
    return [
        {
            "model": model,
            "quantity": name,
            "n": len(r),
            "r": r.median(),
            "share_poor": (r < POOR_CORRELATION).mean(),
        }
        for (model, name), r in correlations.groupby(["model", "quantity"], sort=False)["r"]
    ]


def predict_curves(
    task: Task, model: LearningModel, fit: BehaviorFit, rng: np.random.Generator
) -> pd.DataFrame:
    """The observed learning curve beside the mean and the range of simulated cohorts.

    It is empty where there is no response.
    """
    observed = task.learning_curve(task.trials)
    if observed is None:
        return pd.DataFrame()
    replicas = (task.simulate(model, fit.draw(rng), rng) for _ in range(N_PREDICTED))
    simulated = pd.concat(map(task.learning_curve, replicas), axis=1)
    table = pd.DataFrame(
        {
            "observed": observed,
            "predicted": simulated.mean(axis=1),
            "low": simulated.min(axis=1),
            "high": simulated.max(axis=1),
        }
    )
    return table.dropna().reset_index().assign(model=model.name, measure=observed.name)
