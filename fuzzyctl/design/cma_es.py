"""Several runs of the covariance matrix adaptation evolution strategy, in step.

The equations and rates are those of N. Hansen, "The CMA Evolution Strategy: A Tutorial". They are written out here
because the `cma` package takes longer over a generation than simulating it does, and advances one run at a time.
"""

import numpy as np

from fuzzyctl._jit import Array, Indices


class CMAES:
    """Every array has a first axis for the runs. The names are those of the tutorial's Table 1 and Figure 6.

    Attributes
    ----------
    means : (runs, entries): the centre of each run's candidates
    population : how many candidates each run tries in a generation; lambda in the tutorial
    """

    def __init__(self, starts: Array, spread: float | Array, population: int, rng: np.random.Generator) -> None:
        n_runs, n = starts.shape
        self.means = starts.copy()
        self._rng = rng
        self._sigma = np.ones(n_runs)
        self._covariance = np.tile(np.eye(n) * spread**2, (n_runs, 1, 1))
        self._p_sigma = np.zeros((n_runs, n))
        self._p_c = np.zeros((n_runs, n))
        self._expected_norm = np.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))
        self.resize(population)

    def resize(self, population: int) -> None:
        """Set the population, and the weights and learning rates that follow from it."""
        self.population = population
        n = self.means.shape[1]
        better, worse = np.split(np.log((population + 1) / 2) - np.log(np.arange(1, population + 1)), [population // 2])
        self._weights = better / better.sum()
        self._mu_eff = mu_eff = 1 / np.sum(self._weights**2)
        self._c_sigma = (mu_eff + 2) / (n + mu_eff + 5)
        self._d_sigma = 1 + 2 * max(np.sqrt((mu_eff - 1) / (n + 1)) - 1, 0) + self._c_sigma
        self._c_c = (4 + mu_eff / n) / (n + 4 + 2 * mu_eff / n)
        self._c_1 = c_1 = 2 / ((n + 1.3) ** 2 + mu_eff)
        self._c_mu = c_mu = min(1 - c_1, 2 * (mu_eff - 1.75 + 1 / mu_eff) / ((n + 2) ** 2 + mu_eff))
        # The worse half narrows the search in its directions, by no more than keeps the covariance positive.
        alpha_mu = 1 + c_1 / c_mu
        alpha_mu_eff = 1 + 2 * worse.sum() ** 2 / np.sum(worse**2) / (mu_eff + 2)
        alpha_positive_definite = (1 - (c_1 + c_mu)) / (n * c_mu)
        self._negative_weights = min(alpha_mu, alpha_mu_eff, alpha_positive_definite) * worse / -worse.sum()

    @property
    def widths(self) -> Array:
        """Each run's largest standard deviation of any entry."""
        return self._sigma * np.sqrt(np.einsum("rii->ri", self._covariance).max(axis=1))

    def keep(self, runs: Indices) -> None:
        """Go on with only some of the runs."""
        for name in ("means", "_sigma", "_covariance", "_p_sigma", "_p_c"):
            setattr(self, name, getattr(self, name)[runs])

    def ask(self) -> Array:
        """Candidates: (runs, population, entries)."""
        n_runs, n = self.means.shape
        floor = 1e-12 * np.eye(n) * (self.widths / self._sigma)[:, None, None] ** 2
        self._z = self._rng.standard_normal((n_runs, self.population, n))
        self._y = self._z @ np.linalg.cholesky(self._covariance + floor).transpose(0, 2, 1)
        return self.means[:, None] + self._sigma[:, None, None] * self._y

    def tell(self, costs: Array) -> None:
        """Learn from the costs, (runs, population), of the last candidates."""
        ranked = np.arange(len(costs))[:, None], costs.argsort(axis=1, kind="stable")
        mu = self._weights.size
        y = self._y[ranked]
        z = self._z[ranked]
        y_w = self._weights @ y[:, :mu]
        z_w = self._weights @ z[:, :mu]
        weights = np.empty(costs.shape)
        weights[:, :mu] = self._weights
        weights[:, mu:] = z.shape[2] * self._negative_weights / np.einsum("rci,rci->rc", z[:, mu:], z[:, mu:])
        self.means = self.means + self._sigma[:, None] * y_w

        def cumulated(path: Array, rate: float, step: Array) -> Array:
            return (1 - rate) * path + np.sqrt(rate * (2 - rate) * self._mu_eff) * step

        self._p_sigma = cumulated(self._p_sigma, self._c_sigma, z_w)
        lengths = np.linalg.norm(self._p_sigma, axis=1) / self._expected_norm
        h_sigma = lengths < 1.4 + 2 / (self.means.shape[1] + 1)
        self._p_c = cumulated(self._p_c, self._c_c, np.where(h_sigma[:, None], y_w, 0.0))
        self._covariance = (
            (1 - self._c_1 - self._c_mu * (1 + self._negative_weights.sum())) * self._covariance
            + self._c_1 * self._p_c[:, :, None] * self._p_c[:, None]
            + self._c_mu * (y.transpose(0, 2, 1) * weights[:, None]) @ y
        )
        self._sigma = self._sigma * np.exp(np.minimum(self._c_sigma / self._d_sigma * (lengths - 1), 1))
