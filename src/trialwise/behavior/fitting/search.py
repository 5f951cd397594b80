"""Find the maximum of everyone's likelihood at once."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from trialwise.behavior.fitting.coordinates import Objective, fold
from trialwise.behavior.fitting.importance import sweep_size

STEP = 1e-4  # of the finite differences
TOLERANCE = 1e-6  # gain in log-likelihood at which a climb ends
FIRST_RADIUS = 0.1  # of the trust region
LARGEST_RADIUS = 0.3
SADDLE = -0.1  # downward curvature below which a point is left even if it has no slope
# For each step of the random walk: how many points go on, and the typical size of their jumps.
WALKERS = [(192, 0.08), (128, 0.06), (96, 0.04), (64, 0.03), (64, 0.02)]


class Points(NamedTuple):
    """Each person's points, and the objective there."""

    z: np.ndarray  # (people, points, parameters)
    height: np.ndarray  # (people, points)

    def join(self, other: Points) -> Points:
        return Points(np.hstack([self.z, other.z]), np.hstack([self.height, other.height]))


class Climb(NamedTuple):
    """A stage of Newton steps, from starts that lie `apart` in some coordinate."""

    n_starts: int
    apart: float
    n_steps: int


def maximise(
    objective: Objective, rough: Objective, samples: Points, rng: np.random.Generator
) -> Points:
    """Each person's maximum, from importance samples. `rough` is a quicker `objective`.

    Real likelihoods have several peaks, and the highest is often a narrow one at small rates. So
    the sweep is repeated near the lower bounds, many points take a random walk, several of those
    climb, and the best climbs to the end.
    """
    n_people, _, k = samples.z.shape
    n_sweep = sweep_size(k)
    sweep = Points(samples.z[:, :n_sweep], samples.height[:, :n_sweep])
    low = qmc.Sobol(k, rng=rng).random(n_sweep // 2).astype(samples.z.dtype) ** 2
    low = np.tile(low, (n_people, 1, 1))
    low_sweep = Points(low, rough(np.arange(n_people), low))
    points = _random_walk(rough, sweep.join(low_sweep), rng).join(samples)
    for climb in (
        Climb(n_starts=min(6 * k, 30), apart=0.06, n_steps=max(2 * k - 2, 4)),
        Climb(n_starts=min(k + 1, 6), apart=0.02, n_steps=3 * k),
        Climb(n_starts=1, apart=0, n_steps=80),
    ):
        starts = _spread_starts(points, climb.n_starts, climb.apart)
        points = _newton(objective, starts, climb.n_steps)
    return points


def _random_walk(objective: Objective, points: Points, rng: np.random.Generator) -> Points:
    """Let the best points take random steps uphill. One costs a twentieth of a Newton step."""
    z, height = points
    n_people, _, k = z.shape
    people = np.arange(n_people)
    for count, size in WALKERS:
        best = np.argsort(-height, axis=1)[:, :count]
        z = z[people[:, None], best]
        height = height[people[:, None], best]
        jumps = _draw_jumps(z.shape[1], k, size, rng).astype(z.dtype)
        tried = (z[:, :, None] + jumps).reshape(n_people, -1, k)
        found = objective(people, tried).reshape(n_people, *jumps.shape[:2])
        best_jump = jumps[np.arange(len(jumps)), found.argmax(axis=2)]
        z = z + best_jump * (found.max(axis=2) > height)[..., None]
        height = np.maximum(height, found.max(axis=2))
    return Points(z, height)


def _draw_jumps(n_points: int, k: int, size: float, rng: np.random.Generator) -> np.ndarray:
    """Jumps (points, tries, parameters) of varied length, each along some of the coordinates."""
    shape = (n_points, 2 * min(k, 5), k)
    direction = size * rng.normal(size=shape)
    is_moved = rng.random(shape) < 0.6
    return direction * is_moved * rng.lognormal(0, 0.7, (*shape[:2], 1))


def _spread_starts(points: Points, count: int, apart: float) -> np.ndarray:
    """Each person's best points that lie apart: shape (people, count, parameters)."""
    people = np.arange(len(points.z))
    height = points.height.copy()
    z = np.ascontiguousarray(fold(points.z).mT)
    starts = []
    for _ in range(count):
        start = z[people, :, height.argmax(axis=1)]
        height[(np.abs(z - start[..., None]) < apart).all(axis=1)] = -np.inf
        starts.append(start)
    return np.stack(starts, axis=1).astype(float)


def _newton(objective: Objective, z: np.ndarray, n_steps: int) -> Points:
    """Newton steps within a trust region, from every start (people, starts, parameters)."""
    z = z.copy()
    active = np.arange(len(z))
    height, gradient, hessian = differentiate(objective, active, z)
    radius = np.full(height.shape, FIRST_RADIUS)
    for _ in range(n_steps):
        curvature, axes = np.linalg.eigh(-hessian[active])
        slope = (gradient[active, :, None] @ axes)[:, :, 0]
        limit = radius[active, :, None]
        step = slope / np.maximum(np.abs(curvature), np.abs(slope) / limit + 1e-12)
        # At a saddle, such as a bound that should be left, the slope is no guide to the distance.
        step = np.where(curvature < SADDLE, np.copysign(limit, slope), step)
        expected_gain = (step * slope - 0.5 * curvature * step**2).sum(axis=-1)
        goes_on = (expected_gain > TOLERANCE).any(axis=1)
        if not goes_on.any():
            break
        active = active[goes_on]
        step = step[goes_on]
        moved = z[active] + (axes[goes_on] @ step[..., None])[..., 0]
        new_height, new_gradient, new_hessian = differentiate(objective, active, moved)

        is_better = new_height > height[active]
        length = np.abs(step).max(axis=-1)
        widened = np.clip(2 * length, radius[active], LARGEST_RADIUS)
        radius[active] = np.where(is_better, widened, length / 4 + 1e-12)
        rows, starts = np.nonzero(is_better)
        accepted = (active[rows], starts)
        z[accepted] = moved[is_better]
        height[accepted] = new_height[is_better]
        gradient[accepted] = new_gradient[is_better]
        hessian[accepted] = new_hessian[is_better]
    return Points(z, height)


def differentiate(
    objective: Objective, people: np.ndarray, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Height, gradient and Hessian at each point, from one pass through the trials."""
    k = z.shape[-1]
    unit = np.eye(k)
    pairs = list(combinations(range(k), 2))
    stencil = np.vstack([np.zeros(k), unit, -unit, *(unit[i] + unit[j] for i, j in pairs)])
    points = (z[:, :, None] + STEP * stencil).reshape(len(z), -1, k)
    heights = objective(people, points).reshape(*z.shape[:2], -1)
    with np.errstate(invalid="ignore"):
        rise = np.nan_to_num(heights[..., 1:] - heights[..., :1], posinf=0, neginf=0)
    up = rise[..., :k]
    down = rise[..., k : 2 * k]
    hessian = (up + down)[..., None] * unit
    for n, (i, j) in enumerate(pairs):
        hessian[..., i, j] = hessian[..., j, i] = rise[..., 2 * k + n] - up[..., i] - up[..., j]
    return heights[..., 0].copy(), (up - down) / (2 * STEP), hessian / STEP**2
