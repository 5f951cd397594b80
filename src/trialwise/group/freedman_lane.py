"""A hypothesis's statistic at every voxel, under the rearrangements of Freedman and Lane (1983).

They rearrange the residuals of the null model. People are permuted only where they are
exchangeable: unweighted, with one variance, and with a mean in the null model. Otherwise their
residuals' signs are flipped, which leaves everyone their own variance and weight.

At each voxel the weighted design has an orthonormal basis, with the tested columns last. A refit is
then one product of the rearranged residuals with that basis.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

from trialwise.compute import kernel, map_threads
from trialwise.group.calibration import disattenuate
from trialwise.group.hypotheses import Hypothesis
from trialwise.group.linear import TINY, evaluate, precision_weights

WIDTH = 1040  # voxels in a block; not a power of two, whose rows would collide in the cache
REML_TOLERANCE = 1e-3  # the test is valid under any weights, so they need not be exact
LEAST_RSS = 1e-7  # of residuals of unit length: less than this is rounding in single precision


@dataclass(frozen=True)
class _Block:
    """What all rearrangements share at some voxels. Groups are the variance groups."""

    # For each group, the null residuals times the basis: (columns, its people, voxels). If people
    # are permuted, all voxels have one basis, and these are the residuals: (1, people, voxels).
    loadings: list[np.ndarray]
    grams: np.ndarray  # (groups, columns, columns, voxels) of the basis within each group
    squares: np.ndarray  # (groups, voxels) of the null residuals
    per_df: np.ndarray  # (groups, voxels) 1 / the residual degrees of freedom
    estimate: np.ndarray  # (voxels,) from the data as they are
    df: np.ndarray  # (voxels,) likewise
    shrinkage: np.ndarray  # (voxels,) see `_shrinkage`


class FreedmanLane:
    """Refits for effects and optional variances, each of shape (everyone, voxels).

    The weights come from the null model, so that they are the same under every rearrangement.

    Attributes
    ----------
    permutes : whether rearrangements are orders of the people. Otherwise they are signs.
    estimate, df : at each voxel, from the data as they are.
    """

    def __init__(
        self, effects: np.ndarray, variances: np.ndarray | None, hypothesis: Hypothesis, n_jobs: int
    ) -> None:
        self.hypothesis = hypothesis
        self.n_voxels = effects.shape[1]
        self._n_people = len(hypothesis.rows)
        self._groups = [np.flatnonzero(is_member) for is_member in hypothesis.members]
        self._null_design = hypothesis.design @ null_space(hypothesis.contrast)
        tested = hypothesis.design @ np.linalg.pinv(hypothesis.contrast)
        self._columns = np.c_[self._null_design, tested]
        is_homoscedastic = variances is None and len(self._groups) == 1
        self.permutes = is_homoscedastic and _spans_the_mean(self._null_design)
        unweighted = _orthonormalise(self._columns, np.ones((self._n_people, 1)))
        self._unweighted_basis = unweighted[..., 0].astype(np.float32)

        def prepare(first: int) -> _Block:
            block = (hypothesis.rows, slice(first, first + WIDTH))
            y = effects[block].astype(float)
            if variances is None:
                return self._prepare(y, np.ones_like(y))
            y, own = disattenuate(y, variances[block].astype(float), hypothesis.attenuation)
            return self._prepare(y, precision_weights(y, own, self._null_design, REML_TOLERANCE))

        self._blocks = map_threads(prepare, range(0, self.n_voxels, WIDTH), n_jobs)
        self.estimate = np.concatenate([block.estimate for block in self._blocks])
        self.df = np.concatenate([block.df for block in self._blocks])

    def _prepare(self, y: np.ndarray, weights: np.ndarray) -> _Block:
        members = self.hypothesis.members
        result = evaluate(y, weights, self.hypothesis)
        basis = _orthonormalise(self._columns, np.sqrt(weights))

        residuals = y * np.sqrt(weights)
        for vector in basis[: self._null_design.shape[1]]:
            residuals -= vector * (vector * residuals).sum(axis=0)
        residuals /= np.linalg.norm(residuals, axis=0) + TINY

        loadings = residuals[None] if self.permutes else basis * residuals
        grams = np.array(
            [np.einsum("inv,jnv->ijv", basis[:, rows], basis[:, rows]) for rows in self._groups]
        )
        group_df = members.sum(axis=1)[:, None] - np.trace(grams, axis1=1, axis2=2)
        return _Block(
            loadings=[_single(loadings[:, rows]) for rows in self._groups],
            grams=_single(grams),
            squares=_single(members @ residuals**2),
            per_df=_single(1 / group_df),
            estimate=result.estimate,
            df=result.df,
            shrinkage=_single(self._shrinkage(y, weights, result.statistic)),
        )

    def _shrinkage(self, y: np.ndarray, weights: np.ndarray, statistic: np.ndarray) -> np.ndarray:
        """The ratio of the full statistic to the one that is computed under rearrangement.

        The latter leaves out a calibration's rival model and the error that a group shares. They
        are applied to the observed map alone, and the null distribution is that without them.
        """
        attenuation = self.hypothesis.attenuation
        if attenuation is None:
            return np.ones_like(statistic)
        simple = replace(self.hypothesis, attenuation=None, rival=None)
        return statistic / evaluate(y, weights, simple).statistic

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Random rearrangements: shape (count, people)."""
        if self.permutes:
            return rng.permuted(np.tile(np.arange(self._n_people), (count, 1)), axis=1)
        return rng.choice([-1, 1], (count, self._n_people))

    def observed(self) -> np.ndarray:
        """The statistic of the data as they are."""
        unchanged = np.arange(self._n_people) if self.permutes else np.ones(self._n_people)
        shrinkage = np.concatenate([block.shrinkage for block in self._blocks])
        return self.statistics(unchanged[None])[0] * shrinkage

    def statistics(self, rearrangements: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """t, or the Wald F for several contrasts: shape (rearrangements, voxels)."""
        count = len(rearrangements)
        out = np.empty((count, self.n_voxels), np.float32) if out is None else out[:count]
        if self.permutes:
            multipliers = [self._unweighted_basis[:, rearrangements]]
        else:
            multipliers = [rearrangements[:, rows].astype(np.float32) for rows in self._groups]
        q = len(self.hypothesis.contrast)
        parts = np.empty((len(self._groups), self._columns.shape[1], count, WIDTH), np.float32)
        for number, block in enumerate(self._blocks):
            for multiplier, loadings, part in zip(multipliers, block.loadings, parts, strict=True):
                np.matmul(multiplier, loadings, out=part[..., : loadings.shape[2]])
            _wald(parts, block.grams, block.squares, block.per_df, q, out, number * WIDTH)
        return out


def _single(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, np.float32)


def _spans_the_mean(design: np.ndarray) -> bool:
    with_mean = np.c_[design, np.ones(len(design))]
    return np.linalg.matrix_rank(with_mean) == design.shape[1]


def _orthonormalise(columns: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Gram-Schmidt at each voxel, on columns (people, p) times a scale (people, voxels).

    The result has shape (p, people, voxels).
    """
    basis = columns.T[:, :, None] * scale
    for number, vector in enumerate(basis):
        for earlier in basis[:number]:
            vector -= earlier * (earlier * vector).sum(axis=0)
        vector /= np.linalg.norm(vector, axis=0)
    return basis


@kernel
def _wald(
    parts: np.ndarray,
    grams: np.ndarray,
    squares: np.ndarray,
    per_df: np.ndarray,
    q: int,
    out: np.ndarray,
    first: int,
) -> None:
    """Write the statistic of `evaluate` for one block into `out`, from the voxel `first` on.

    `parts` are what each group adds to the coefficients: (groups, columns, rearrangements, voxels).
    The last q columns are tested. Voxels are the innermost loop, so that it is vectorised.
    """
    n_groups, p, _, n = grams.shape
    least = np.float32(LEAST_RSS)
    two = np.float32(2)
    beta = np.empty((p, n), np.float32)
    rss = np.empty(n, np.float32)  # one group's residual sum of squares
    covariance = np.empty((q, q, n), np.float32)
    for k in range(len(out)):
        result = out[k, first : first + n]
        if n_groups == 1 and p == 1:  # a mean, which is the commonest test, in one pass
            _t_of_mean(parts[0, 0, k], squares[0], per_df[0], result)
            continue
        beta[:] = 0
        covariance[:] = 0
        for g in range(n_groups):
            for i in range(p):
                for v in range(n):
                    beta[i, v] += parts[g, i, k, v]
        for g in range(n_groups):
            for v in range(n):
                rss[v] = squares[g, v]
            for i in range(p):
                for v in range(n):
                    fitted = grams[g, i, i, v] * beta[i, v]
                    rss[v] += beta[i, v] * (fitted - two * parts[g, i, k, v])
                for j in range(i):
                    for v in range(n):
                        rss[v] += two * grams[g, i, j, v] * beta[i, v] * beta[j, v]
            for i in range(q):
                for j in range(i + 1):
                    gram = grams[g, p - q + i, p - q + j]
                    for v in range(n):
                        covariance[i, j, v] += max(rss[v], least) * per_df[g, v] * gram[v]
        _studentise(beta[p - q :], covariance, result)


@kernel
def _t_of_mean(beta: np.ndarray, squares: np.ndarray, per_df: np.ndarray, out: np.ndarray) -> None:
    least = np.float32(LEAST_RSS)
    for v in range(len(out)):
        out[v] = beta[v] / np.sqrt(max(squares[v] - beta[v] * beta[v], least) * per_df[v])


@kernel
def _studentise(beta: np.ndarray, covariance: np.ndarray, out: np.ndarray) -> None:
    """t or F for estimates (q, voxels), by elimination in their covariance's lower triangle."""
    q, n = beta.shape
    if q == 1:
        for v in range(n):
            out[v] = beta[0, v] / np.sqrt(covariance[0, 0, v])
        return
    out[:] = 0
    for i in range(q):
        for v in range(n):
            out[v] += beta[i, v] * beta[i, v] / (covariance[i, i, v] * np.float32(q))
        for j in range(i + 1, q):
            for v in range(n):
                beta[j, v] -= covariance[j, i, v] / covariance[i, i, v] * beta[i, v]
            for k in range(i + 1, j + 1):
                for v in range(n):
                    slope = covariance[j, i, v] / covariance[i, i, v]
                    covariance[j, k, v] -= slope * covariance[k, i, v]
