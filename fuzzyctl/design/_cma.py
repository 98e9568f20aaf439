"""Several runs of the covariance matrix adaptation evolution strategy, in step.

The equations and rates are those of N. Hansen, "The CMA Evolution Strategy: A Tutorial". They are written out here
because the `cma` package takes longer over a generation than simulating it does, and advances one run at a time.
"""

import numpy as np

from fuzzyctl._jit import Array, Indices


class Strategies:
    """Every array has a first axis for the runs.

    Attributes
    ----------
    means : (runs, entries): the centre of each run's candidates
    """

    def __init__(self, starts: Array, spread: float | Array, population: int, rng: np.random.Generator) -> None:
        n_runs, n = starts.shape
        self.means, self._rng = starts.copy(), rng
        self._spreads = np.ones(n_runs)
        self._covariances = np.tile(np.eye(n) * spread**2, (n_runs, 1, 1))
        self._spread_paths, self._paths = np.zeros((2, n_runs, n))
        self.resize(population)

    def resize(self, population: int) -> None:
        """Set how many candidates each run tries in a generation."""
        self.population, n = population, self.means.shape[1]
        ranks = np.log((population + 1) / 2) - np.log(np.arange(1, population // 2 + 1))
        self._weights = ranks / ranks.sum()
        self._parents = parents = 1 / np.sum(self._weights**2)
        self._spread_rate = (parents + 2) / (n + parents + 5)
        self._damping = 1 + 2 * max(np.sqrt((parents - 1) / (n + 1)) - 1, 0) + self._spread_rate
        self._path_rate = (4 + parents / n) / (n + 4 + 2 * parents / n)
        self._rank_one_rate = 2 / ((n + 1.3) ** 2 + parents)
        self._rank_many_rate = min(
            1 - self._rank_one_rate, 2 * (parents - 1.75 + 1 / parents) / ((n + 2) ** 2 + parents)
        )
        # The worse half narrows the search in its directions, by no more than keeps the covariance positive.
        worse = np.log((population + 1) / 2) - np.log(np.arange(population // 2 + 1, population + 1))
        rates = self._rank_one_rate, self._rank_many_rate
        bounds = (
            1 + rates[0] / rates[1],
            1 + 2 * worse.sum() ** 2 / np.sum(worse**2) / (parents + 2),
            (1 - sum(rates)) / (n * rates[1]),
        )
        self._penalties = min(bounds) * worse / -worse.sum()
        self._usual_length = np.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))

    @property
    def widths(self) -> Array:
        """Each run's largest standard deviation of any entry."""
        return self._spreads * np.sqrt(np.einsum("rii->ri", self._covariances).max(axis=1))

    def keep(self, runs: Indices) -> None:
        """Go on with only some of the runs."""
        for name in ("means", "_spreads", "_covariances", "_spread_paths", "_paths"):
            setattr(self, name, getattr(self, name)[runs])

    def ask(self) -> Array:
        """Candidates: (runs, population, entries)."""
        n_runs, n = self.means.shape
        roots = np.linalg.cholesky(
            self._covariances + 1e-12 * np.eye(n) * (self.widths / self._spreads)[:, None, None] ** 2
        )
        self._normal = self._rng.standard_normal((n_runs, self.population, n))
        self._steps = self._normal @ roots.transpose(0, 2, 1)
        return self.means[:, None] + self._spreads[:, None, None] * self._steps

    def tell(self, costs: Array) -> None:
        """Learn from the costs, (runs, population), of the last candidates."""
        order, better = np.argsort(costs, axis=1, kind="stable")[..., None], self._weights.size
        steps, normals = (np.take_along_axis(values, order, axis=1) for values in (self._steps, self._normal))
        step, normal = self._weights @ steps[:, :better], self._weights @ normals[:, :better]
        penalties = self._penalties / np.mean(normals[:, better:] ** 2, axis=2)
        weights = np.hstack([np.tile(self._weights, (len(costs), 1)), penalties])
        self.means = self.means + self._spreads[:, None] * step

        def faded(path: Array, rate: float, news: Array) -> Array:
            return (1 - rate) * path + np.sqrt(rate * (2 - rate) * self._parents) * news

        self._spread_paths = faded(self._spread_paths, self._spread_rate, normal)
        lengths = np.linalg.norm(self._spread_paths, axis=1) / self._usual_length
        is_steady = lengths < 1.4 + 2 / (self.means.shape[1] + 1)
        self._paths = faded(self._paths, self._path_rate, np.where(is_steady[:, None], step, 0.0))
        self._covariances = (
            (1 - self._rank_one_rate - self._rank_many_rate * (1 + self._penalties.sum())) * self._covariances
            + self._rank_one_rate * self._paths[:, :, None] * self._paths[:, None]
            + self._rank_many_rate * (steps.transpose(0, 2, 1) * weights[:, None]) @ steps
        )
        self._spreads = self._spreads * np.exp(np.minimum(self._spread_rate / self._damping * (lengths - 1), 1))
