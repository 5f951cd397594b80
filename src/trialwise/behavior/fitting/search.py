"""Explore everyone's likelihood at once: sample it, then climb to its maximum.

Both work on coordinates z, where sin(pi z / 2)^2 is the share of the way between a parameter's bounds. That
needs no constraints, and spends more points near the bounds, where real estimates often lie.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from trialwise.behavior.arrays import Choices
from trialwise.behavior.engine import Sets, log_likelihood
from trialwise.behavior.model import LearningModel

Objective = Callable[
    [np.ndarray, np.ndarray], np.ndarray
]  # (people, z (people, sets, k)) -> (people, sets)
STEP = 1e-4  # of the finite differences
WALKERS = [
    (192, 0.08),
    (128, 0.06),
    (96, 0.04),
    (64, 0.03),
    (64, 0.02),
]  # how many go on, and their typical step
TOLERANCE = 1e-6  # gain in log-likelihood at which a climb ends


def to_shares(z: np.ndarray) -> np.ndarray:
    return np.sin(np.pi / 2 * z) ** 2


def to_sets(model: LearningModel, shares: np.ndarray) -> Sets:
    return {name: bounds.at(shares[..., i]) for i, (name, bounds) in enumerate(model.free.items())}


def make_objective(model: LearningModel, choices: Choices, dtype: type = np.float64) -> Objective:
    return lambda people, z: log_likelihood(
        model, choices.of(people), to_sets(model, to_shares(z)), dtype
    )


@dataclass(frozen=True)
class Cloud:
    """Importance samples of each person's posterior under a flat prior."""

    z: np.ndarray  # (people, samples, parameters)
    log_likelihood: np.ndarray  # (people, samples)
    log_weight: np.ndarray  # (people, samples)


def normalise(log_weight: np.ndarray) -> np.ndarray:
    weight = np.exp(log_weight - log_weight.max(axis=1, keepdims=True))
    return weight / weight.sum(axis=1, keepdims=True)


def sample_cloud(objective: Objective, n_people: int, k: int, rng: np.random.Generator) -> Cloud:
    """Adaptive importance sampling: an even sweep, then Gaussians that close in on each person's posterior.

    Everyone gets the same quasi-random numbers, so nobody's samples depend on who else is fitted.
    """
    people = np.arange(n_people)
    n_sweep, n_round = _sweep_size(k), 2 ** min(5 + k, 10)
    z = np.tile(qmc.Sobol(k, rng=rng).random(n_sweep).astype(np.float32), (n_people, 1, 1))
    values, log_prior = objective(people, z), _log_flat_prior(z)
    density = np.full(
        values.shape, n_sweep, np.float32
    )  # of all proposals together, times their counts
    proposals: list[tuple[np.ndarray, np.ndarray]] = []
    n_rounds = (
        max(k, 2) if np.isfinite(values).any(axis=1).all() else 0
    )  # or there is nothing to close in on
    for _ in range(n_rounds):
        mean, root = _fit_gaussian(z, values + log_prior - np.log(density))
        proposals.append((mean, np.linalg.inv(root)))
        normal = ndtri(qmc.Sobol(k, rng=rng).random(n_round).clip(1e-9, 1 - 1e-9))
        new = (mean + normal @ root.mT).astype(np.float32)
        density += n_round * _gaussian_density(z, *proposals[-1])
        new_density = n_sweep + n_round * sum(
            _gaussian_density(new, *proposal) for proposal in proposals
        )
        z, density = np.hstack([z, new]), np.hstack([density, new_density])
        values = np.hstack([values, objective(people, new)])
        log_prior = np.hstack([log_prior, _log_flat_prior(new)])
    return Cloud(z, values, values + log_prior - np.log(density))


def _sweep_size(k: int) -> int:
    return 2 ** min(7 + k, 13)


def _log_flat_prior(z: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(np.sin(np.pi * z).clip(0) * (np.abs(z - 0.5) < 0.5)) @ np.ones(
            z.shape[-1], z.dtype
        )


def _fit_gaussian(z: np.ndarray, log_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and widened Cholesky factor. The top weights are capped, so that a few samples cannot collapse it."""
    k = z.shape[-1]
    cap = np.partition(log_weight, -4 * k, axis=1)[:, -4 * k, None]
    weight = normalise(np.minimum(log_weight, cap)).astype(z.dtype)[:, None]
    mean = weight @ z
    centred = z - mean
    return mean, 1.3 * np.linalg.cholesky((centred.mT * weight) @ centred + 1e-6 * np.eye(k))


def _gaussian_density(z: np.ndarray, mean: np.ndarray, inverse_root: np.ndarray) -> np.ndarray:
    white = inverse_root.astype(z.dtype) @ (z - mean).mT
    height = np.linalg.det(inverse_root) / (2 * np.pi) ** (z.shape[-1] / 2)
    return height[:, None].astype(z.dtype) * np.exp(-0.5 * (white * white).sum(axis=1))


def spread_starts(z: np.ndarray, values: np.ndarray, count: int, apart: float) -> np.ndarray:
    """Each person's best points that lie `apart` from each other in some coordinate: (people, count, k)."""
    people, values, starts = np.arange(len(z)), values.copy(), []
    z = np.ascontiguousarray(np.abs((z + 1) % 2 - 1).mT)  # z and its mirror images are one point
    for _ in range(count):
        starts.append(z[people, :, values.argmax(axis=1)])
        values[(np.abs(z - starts[-1][..., None]) < apart).all(axis=1)] = -np.inf
    return np.stack(starts, axis=1).astype(float)


def climb(objective: Objective, z: np.ndarray, n_steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Damped Newton steps from every start (people, starts, k); returns the points reached and their values."""
    z = z.copy()
    active = np.arange(len(z))
    value, slope, curvature = _differentiate(objective, active, z)
    reach = np.full(value.shape, 0.1)
    for _ in range(n_steps):
        bend, axes = np.linalg.eigh(-curvature[active])
        along = (slope[active, :, None] @ axes)[:, :, 0]
        step = along / np.maximum(np.abs(bend), np.abs(along) / reach[active, :, None] + 1e-12)
        # At a saddle, such as a bound that should be left, the slope is no guide to the distance.
        step = np.where(bend < -0.1, np.copysign(reach[active, :, None], along), step)
        hoped = (step * along - 0.5 * bend * step**2).sum(axis=-1)
        going = (hoped > TOLERANCE).any(axis=1)
        active, step, axes = active[going], step[going], axes[going]
        if not len(active):
            break
        moved = z[active] + (axes @ step[..., None])[..., 0]
        found = _differentiate(objective, active, moved)
        better = found[0] > value[active]
        length = np.abs(step).max(axis=-1)
        reach[active] = np.where(
            better, np.clip(2 * length, reach[active], 0.3), length / 4 + 1e-12
        )
        rows, starts = np.nonzero(better)
        for kept, new in zip((z, value, slope, curvature), (moved, *found), strict=True):
            kept[active[rows], starts] = new[rows, starts]
    return z, value


def _differentiate(
    objective: Objective, people: np.ndarray, z: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Value, gradient and Hessian at each point, from one pass through the trials."""
    k = z.shape[-1]
    unit, pairs = np.eye(k), list(combinations(range(k), 2))
    stencil = np.vstack([np.zeros(k), unit, -unit, *(unit[i] + unit[j] for i, j in pairs)])
    points = (z[:, :, None] + STEP * stencil).reshape(len(z), -1, k)
    values = objective(people, points).reshape(*z.shape[:2], -1)
    with np.errstate(invalid="ignore"):
        rise = np.nan_to_num(values[..., 1:] - values[..., :1], posinf=0, neginf=0)
    up, down = rise[..., :k], rise[..., k : 2 * k]
    curvature = (up + down)[..., None] * unit
    for n, (i, j) in enumerate(pairs):
        curvature[..., i, j] = curvature[..., j, i] = rise[..., 2 * k + n] - up[..., i] - up[..., j]
    return values[..., 0].copy(), (up - down) / (2 * STEP), curvature / STEP**2


def wander(
    objective: Objective, z: np.ndarray, values: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Let the best of many points take random steps uphill. A step costs a twentieth of a Newton step."""
    people, k = np.arange(len(z)), z.shape[-1]
    for count, size in WALKERS:
        best = np.argsort(-values, axis=1)[:, :count]
        z, values = z[people[:, None], best], values[people[:, None], best]
        shape = (z.shape[1], 2 * min(k, 5), k)
        jumps = (
            size
            * rng.normal(size=shape)
            * (rng.random(shape) < 0.6)
            * rng.lognormal(0, 0.7, (*shape[:2], 1))
        )
        jumps = jumps.astype(z.dtype)
        found = objective(people, (z[:, :, None] + jumps).reshape(len(z), -1, k)).reshape(
            len(z), *shape[:2]
        )
        z = (
            z
            + jumps[np.arange(shape[0]), found.argmax(axis=2)]
            * (found.max(axis=2) > values)[..., None]
        )
        values = np.maximum(values, found.max(axis=2))
    return z, values


def maximise(
    objective: Objective,
    rough: Objective,
    z: np.ndarray,
    values: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Each person's maximum, given a cloud's samples of the objective, and a quicker, `rough` version of it.

    Real likelihoods have several peaks, and the highest is often a narrow one at small rates. So the sweep is
    repeated near the lower bounds, many points wander, several of those climb, and the best climbs to the end.
    """
    k = z.shape[-1]
    n_sweep = _sweep_size(k)
    low = np.tile(qmc.Sobol(k, rng=rng).random(n_sweep // 2).astype(z.dtype) ** 2, (len(z), 1, 1))
    swept = np.hstack([values[:, :n_sweep], rough(np.arange(len(z)), low)])
    walkers, heights = wander(rough, np.hstack([z[:, :n_sweep], low]), swept, rng)
    z, values = np.hstack([walkers, z]), np.hstack([heights, values])
    for count, apart, n_steps in [
        (min(6 * k, 30), 0.06, max(2 * k - 2, 4)),
        (min(k + 1, 6), 0.02, 3 * k),
        (1, 0, 80),
    ]:
        z, values = climb(objective, spread_starts(z, values, count, apart), n_steps)
    return z[:, 0], values[:, 0]
