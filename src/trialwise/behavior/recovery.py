"""Checks of fitted models by simulation: recovery, confusion, and prediction of the learning curve."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import flag, segments
from trialwise.behavior.comparison import compare_models
from trialwise.behavior.fit import BehaviorFit
from trialwise.behavior.model import LearningModel
from trialwise.behavior.replicas import Task
from trialwise.labels import label

N_BINS = 16


@dataclass(frozen=True)
class Recovery:
    """`summary` of the correlations, the true and recovered `parameters` behind it, and the models' `confusion`."""

    summary: pd.DataFrame
    parameters: pd.DataFrame
    confusion: pd.DataFrame


def recover(
    task: Task,
    models: Sequence[LearningModel],
    method: str = "posterior",
    n_cohorts: int = 4,
    seed: int = 0,
) -> Recovery:
    """Fit each model, simulate cohorts from its fitted population on the same task, and fit every model to those."""
    rng, pairs, series, wins = np.random.default_rng(seed), [], [], []
    for model in models:
        population = task.fit(task.trials, model, method, seed=seed)
        for cohort in range(1, n_cohorts + 1):
            truth = population.draw(rng)
            trials = task.simulate(model, truth, rng)
            fits = {other.name: task.fit(trials, other, method, seed=seed) for other in models}
            both = [
                table.melt(task.keys, list(model.free), "parameter", kind)
                for kind, table in [("true", truth), ("recovered", fits[model.name].parameters)]
            ]
            pairs.append(pd.merge(*both).assign(model=model.name, cohort=cohort))
            series.append(
                _correlate_series(
                    task.fit(trials, model, parameters=truth), fits[model.name]
                ).assign(model=model.name)
            )
            wins.append(
                _winners(pd.concat([fit.parameters for fit in fits.values()])).assign(
                    simulated=model.name
                )
            )
    parameters = pd.concat(pairs, ignore_index=True)
    confusion = pd.concat(wins).groupby(["simulated", "fitted"], sort=False).mean().reset_index()
    return Recovery(_summarise(models, parameters, pd.concat(series)), parameters, confusion)


def _correlate_series(truth: BehaviorFit, fit: BehaviorFit) -> pd.DataFrame:
    """Each person's correlation between the true and the fitted series; NaN where either is constant."""
    people, found = truth.trials["participant_id"], {}
    for name in [name for name in ("delta", "alpha", "value") if name in truth.series]:
        x, y = (
            table[name] - table[name].groupby(people).transform("mean")
            for table in (truth.trials, fit.trials)
        )
        size = np.sqrt((x * x).groupby(people).sum() * (y * y).groupby(people).sum())
        varies = (x.abs().groupby(people).max() > 1e-12) & (y.abs().groupby(people).max() > 1e-12)
        found[f"{name}(t)"] = (x * y).groupby(people).sum() / size.where(varies)
    return pd.DataFrame(found).melt(var_name="quantity", value_name="r").dropna()


def _winners(parameters: pd.DataFrame) -> pd.DataFrame:
    summary = compare_models(parameters).set_index("model")
    bic = parameters.pivot_table("bic", "participant_id", "model", "sum")
    found = {
        "people_by_aic": summary["n_best"] / len(bic),
        "people_by_bic": bic.idxmin(axis=1)
        .value_counts(normalize=True)
        .reindex(summary.index, fill_value=0),
        **{
            f"cohorts_by_{name}": (summary[name] == summary[name].min()) * 1.0
            for name in ("aic", "bic")
        },
    }
    return pd.DataFrame(found).rename_axis("fitted").reset_index()


def _summarise(
    models: Sequence[LearningModel], parameters: pd.DataFrame, series: pd.DataFrame
) -> pd.DataFrame:
    rows, by_name = [], {model.name: model for model in models}
    for (model, name), found in parameters.groupby(["model", "parameter"], sort=False):
        values = found[["true", "recovered"]]
        values = np.log(values) if by_name[model].free[name].log else values
        correlations = {
            "r": values.corr().iloc[0, 1],
            "spearman": values.corr("spearman").iloc[0, 1],
        }
        rows.append({"model": model, "quantity": name, "n": len(values)} | correlations)
    for (model, name), r in series.groupby(["model", "quantity"], sort=False)["r"]:
        rows.append(
            {
                "model": model,
                "quantity": name,
                "n": len(r),
                "r": r.median(),
                "share_poor": (r < 0.5).mean(),
            }
        )
    return pd.DataFrame(rows).sort_values(
        "model", key=lambda names: names.map(list(by_name).index), kind="stable"
    )


def predict_curves(
    task: Task,
    model: LearningModel,
    fit: BehaviorFit,
    rng: np.random.Generator,
    n_cohorts: int = 20,
) -> pd.DataFrame:
    """The observed learning curve beside the mean and the range of simulated cohorts."""
    simulated = pd.concat(
        [_learning_curve(task, task.simulate(model, fit.draw(rng), rng)) for _ in range(n_cohorts)],
        axis=1,
    )
    observed = _learning_curve(task, task.trials)
    table = pd.DataFrame(
        {
            "observed": observed,
            "predicted": simulated.mean(axis=1),
            "low": simulated.min(axis=1),
            "high": simulated.max(axis=1),
        }
    )
    return table.dropna().reset_index().assign(model=model.name, measure=observed.name)


def _learning_curve(task: Task, trials: pd.DataFrame) -> pd.Series:
    """With a `best` option, its share of choices by trial since it changed. Otherwise the reward by trial, in bins."""
    starts = [*task.keys, *task.reset]
    counted = trials["choice"].notna() & ~flag(trials, "no_feedback", False)
    if "best" in trials and "state" not in trials and "offered" not in trials:
        position = trials.groupby(segments(trials, [*starts, "best"])).cumcount() + 1
        labels = trials[["choice", "best"]].apply(
            lambda x: x.map({value: label(value) for value in x.dropna().unique()})
        )
        outcome = (labels["choice"] == labels["best"]).rename("best choices")
        counted &= position <= N_BINS
    else:
        position, outcome = (
            trials.groupby(segments(trials, starts)).cumcount(),
            trials["reward"].astype(float),
        )
        width = -(-(position[counted].max() + 1) // N_BINS)
        position = position // width * width + (width + 1) / 2
    return outcome[counted].groupby(position[counted].rename("trial")).mean()
