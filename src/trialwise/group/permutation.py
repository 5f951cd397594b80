"""A hypothesis's statistic at every voxel, under rearrangements of the null model's residuals (Freedman and Lane).

People are permuted only where they are exchangeable: unweighted, with one variance, and with a mean in the null
model. Otherwise their residuals' signs are flipped, which leaves everyone their own variance and weight.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

from trialwise.compute import kernel, map_threads
from trialwise.group.calibration import rescale
from trialwise.group.hypotheses import Hypothesis
from trialwise.group.linear import evaluate, precision_weights

WIDTH = 1040  # voxels in a block
BATCH = 48  # rearrangements at a time


@dataclass(frozen=True)
class _Block:
    """Some voxels, in a basis of the weighted design that is orthonormal at each, with the tested columns last."""

    loadings: list[
        np.ndarray
    ]  # for each variance group: (columns, its people, voxels), or one plane if permuting
    grams: np.ndarray  # (groups, columns, columns, voxels) of the basis within each group
    squares: np.ndarray  # (groups, voxels) of the null residuals
    per_dof: np.ndarray  # (groups, voxels)
    estimate: np.ndarray
    df: np.ndarray
    shrinkage: np.ndarray


class Rearranger:
    """For effects and optional variances (everyone, voxels).

    The weights come from the null model, so that they are the same under every rearrangement.
    """

    def __init__(
        self, effects: np.ndarray, variances: np.ndarray | None, hypothesis: Hypothesis, n_jobs: int
    ) -> None:
        self.hypothesis, self.n_voxels = hypothesis, effects.shape[1]
        design, contrast, members = hypothesis.design, hypothesis.contrast, hypothesis.members
        self._null = design @ null_space(contrast)
        self._columns = np.c_[self._null, design @ np.linalg.pinv(contrast)]
        self._groups = [np.flatnonzero(inside) for inside in members]
        has_mean = (
            np.linalg.matrix_rank(np.c_[self._null, np.ones(len(design))]) == self._null.shape[1]
        )
        self.permutes = variances is None and len(members) == 1 and has_mean
        self._basis = _orthonormalise(self._columns, np.ones((len(design), 1)))[..., 0].astype(
            np.float32
        )

        def prepare(first: int) -> _Block:
            y, v = (
                x if x is None else x[hypothesis.rows, first : first + WIDTH].astype(float)
                for x in (effects, variances)
            )
            return self._prepare(y, v)  # type: ignore[arg-type]

        self._blocks = map_threads(prepare, range(0, self.n_voxels, WIDTH), n_jobs)
        self.estimate, self.df = (
            np.concatenate([getattr(x, name) for x in self._blocks]) for name in ("estimate", "df")
        )

    def _prepare(self, y: np.ndarray, variances: np.ndarray | None) -> _Block:
        members = self.hypothesis.members
        weights = np.ones_like(y)
        if variances is not None:
            y, variances = rescale(y, variances, self.hypothesis)
            weights = precision_weights(y, variances, self._null, 1e-3)
        result, basis = (
            evaluate(y, weights, self.hypothesis),
            _orthonormalise(self._columns, np.sqrt(weights)),
        )
        shrinkage = np.ones(y.shape[1], np.float32)
        if (
            self.hypothesis.rival
        ):  # no rearrangement mimics a calibration's doubts, so the observed map bears them
            bare = replace(self.hypothesis, shared_error=None, rival=None)
            shrinkage[:] = result.statistic / evaluate(y, weights, bare).statistic
        residuals = y * np.sqrt(weights)
        for vector in basis[: self._null.shape[1]]:
            residuals -= vector * (vector * residuals).sum(axis=0)
        residuals /= np.linalg.norm(residuals, axis=0) + 1e-300
        grams = np.array(
            [np.einsum("inv,jnv->ijv", basis[:, rows], basis[:, rows]) for rows in self._groups]
        )
        per_dof = 1 / (members.sum(axis=1)[:, None] - np.trace(grams, axis1=1, axis2=2))
        loadings = [
            (residuals[None] if self.permutes else basis * residuals)[:, rows]
            for rows in self._groups
        ]
        single = [
            np.ascontiguousarray(x, np.float32)
            for x in (grams, members @ residuals**2, per_dof, *loadings)
        ]
        return _Block(
            single[3:], single[0], single[1], single[2], result.estimate, result.df, shrinkage
        )

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Rearrangements (count, people): orders, or signs."""
        n = len(self.hypothesis.design)
        return (
            rng.permuted(np.tile(np.arange(n), (count, 1)), axis=1)
            if self.permutes
            else rng.choice([-1, 1], (count, n))
        )

    def observed(self) -> np.ndarray:
        n = len(self.hypothesis.design)
        unchanged = np.arange(n) if self.permutes else np.ones(n)
        return self.statistics(unchanged[None])[0] * np.concatenate(
            [block.shrinkage for block in self._blocks]
        )

    def statistics(self, rearrangements: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """t, or the Wald F for several contrasts: shape (rearrangements, voxels)."""
        count, n_columns = len(rearrangements), self._columns.shape[1]
        out = np.empty((count, self.n_voxels), np.float32) if out is None else out[:count]
        lefts = [
            self._basis[:, rearrangements]
            if self.permutes
            else rearrangements[:, rows].astype(np.float32)
            for rows in self._groups
        ]
        sums = np.empty((len(lefts), n_columns, count, WIDTH), np.float32)
        for number, block in enumerate(self._blocks):
            for left, loadings, target in zip(lefts, block.loadings, sums, strict=True):
                np.matmul(left, loadings, out=target[..., : loadings.shape[2]])
            _wald(
                sums,
                block.grams,
                block.squares,
                block.per_dof,
                len(self.hypothesis.contrast),
                out,
                number * WIDTH,
            )
        return out


def _orthonormalise(columns: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Gram-Schmidt on columns (people, p) times each voxel's scale (people, voxels): shape (p, people, voxels)."""
    basis = columns.T[:, :, None] * scale
    for number, vector in enumerate(basis):
        for earlier in basis[:number]:
            vector -= earlier * (earlier * vector).sum(axis=0)
        vector /= np.linalg.norm(vector, axis=0)
    return basis


@kernel
def _wald(
    sums: np.ndarray,
    grams: np.ndarray,
    squares: np.ndarray,
    per_dof: np.ndarray,
    q: int,
    out: np.ndarray,
    first: int,
) -> None:
    """The statistic of `evaluate`, from the coefficients' parts (groups, columns, rearrangements, voxels)."""
    n_groups, p, n = len(grams), grams.shape[1], grams.shape[3]
    tiny, two = np.float32(1e-7), np.float32(2)
    c, left, spread = (
        np.empty((p, n), np.float32),
        np.empty(n, np.float32),
        np.empty((q, q, n), np.float32),
    )
    for k in range(len(out)):
        result = out[k, first : first + n]
        if n_groups == 1 and p == 1:  # a mean, which is the commonest test, in one pass
            mean, rest, scale = sums[0, 0, k], squares[0], per_dof[0]
            for v in range(n):
                result[v] = mean[v] / np.sqrt(max(rest[v] - mean[v] * mean[v], tiny) * scale[v])
            continue
        c[:], spread[:] = 0, 0
        for g in range(n_groups):
            for i in range(p):
                for v in range(n):
                    c[i, v] += sums[g, i, k, v]
        for g in range(
            n_groups
        ):  # the group's residual sum of squares, and its part in the covariance
            for v in range(n):
                left[v] = squares[g, v]
            for i in range(p):
                for v in range(n):
                    left[v] += c[i, v] * (grams[g, i, i, v] * c[i, v] - two * sums[g, i, k, v])
                for j in range(i):
                    for v in range(n):
                        left[v] += two * grams[g, i, j, v] * c[i, v] * c[j, v]
            for i in range(q):
                for j in range(i + 1):
                    gram = grams[g, p - q + i, p - q + j]
                    for v in range(n):
                        spread[i, j, v] += max(left[v], tiny) * per_dof[g, v] * gram[v]
        _studentise(c[p - q :], spread, result)


@kernel
def _studentise(c: np.ndarray, covariance: np.ndarray, result: np.ndarray) -> None:
    """t or F for estimates (q, voxels), by elimination on the lower triangle of their covariance."""
    q, n = c.shape
    if q == 1:
        for v in range(n):
            result[v] = c[0, v] / np.sqrt(covariance[0, 0, v])
        return
    result[:] = 0
    for i in range(q):
        for v in range(n):
            result[v] += c[i, v] * c[i, v] / (covariance[i, i, v] * np.float32(q))
        for j in range(i + 1, q):
            for v in range(n):
                c[j, v] -= covariance[j, i, v] / covariance[i, i, v] * c[i, v]
            for k in range(i + 1, j + 1):
                for v in range(n):
                    covariance[j, k, v] -= (
                        covariance[j, i, v] / covariance[i, i, v] * covariance[k, i, v]
                    )
