"""What a fitter is given: a likelihood, its data, a prior and perhaps coordinates."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax import Array
from jaxtyping import Float

from _inference.branches import Branches
from _inference.calls import Ask, Steps
from _inference.prior import Prior

Rows = Float[np.ndarray, "point parameter"]


class Likelihood(Protocol):
    """Hashable and pure JAX. It compiles its own stages, so that models can share them."""

    def __call__(self, data: Any, x: Float[Array, "batch width"], noise: Any, /) -> Array:
        """The log likelihood of each row, less the problem's `constant`."""


class Coordinates(Protocol):
    """A model's own coordinates for some parameters, where its posterior has a plainer shape."""

    @property
    def replaces(self) -> list[int]:
        """The positions of those parameters."""

    @property
    def arrays(self) -> Any:
        """What `kernel` needs besides the data, in float32."""

    @property
    def kernel(self) -> Callable[..., tuple[Array, Array, Array]]:
        """`kernel(likelihood, data, arrays, rows, noise)`, with coordinates in those positions.

        It returns the parameters as (width, batch), the log Jacobian and the log likelihood.
        """

    def near(self, x: Rows, rng: np.random.Generator) -> Float[np.ndarray, "point replaced"]:
        """Coordinates of points that are roughly these, to start from."""


def in_precision(tree: Any, dtype: Any) -> Any:
    """A tree of NumPy arrays with its floats in `dtype`, and the rest in int32."""
    return jax.tree.map(lambda x: x.astype(dtype if x.dtype.kind == "f" else np.int32), tree)


def _evaluate(likelihood: Likelihood, *arguments: Any) -> Array:
    return likelihood(*arguments)


as_one_program = jax.jit(_evaluate, static_argnums=0)
"""`likelihood(data, x, noise)` with the least overhead, and no compiled code shared."""


@dataclass(frozen=True, eq=False)
class Problem:
    """One posterior.

    Attributes:
        likelihood: See `Likelihood`.
        data: A tree of NumPy arrays. Problems whose data are alike in shape share compiled code.
        prior: Over the free parameters.
        observations: How many there are, for the BIC.
        constant: Added to the likelihood in float64, so that its own value can be small.
        width: Rows are padded with zeros to this length, if it is greater.
        piece: Rows per call; see `rows_per_piece`.
        noise: For a simulated likelihood, from a seed to its randomness, which a piece shares.
        guide: A close, exact stand-in for a simulated likelihood, to search with.
        coordinates: See `Coordinates`.
        accuracy: The error, in nats, to which its log evidence is worth knowing.
        branches: Where its posterior is apt to branch, if it is.
    """

    likelihood: Likelihood
    data: Any
    prior: Prior
    observations: int
    constant: float = 0.0
    width: int = 0
    piece: int = 256
    noise: Callable[[int], Any] | None = None
    guide: "Problem | None" = None
    coordinates: Coordinates | None = None
    accuracy: float = 0.03
    branches: Branches | None = None
    _on_device: dict[Any, Any] = field(default_factory=dict, init=False)

    def arrays(self, dtype: Any) -> Any:
        """The data on the device. Ask for float64 only where it is enabled."""
        if dtype not in self._on_device:
            self._on_device[dtype] = jax.device_put(in_precision(self.data, dtype))
        return self._on_device[dtype]

    def padded(self, x: Rows, dtype: Any) -> Float[np.ndarray, "point width"]:
        """Rows as the kernels take them."""
        wide = np.zeros((len(x), max(self.width, x.shape[1])), dtype)
        wide[:, : x.shape[1]] = x
        return wide

    def ask(
        self, kernel: Callable[..., Any], x: Rows, *extra: Any, seeds: Any = 0, dtype: Any = float
    ) -> Ask:
        """`kernel(likelihood, data, *extra, rows, noise)`. A piece takes its first row's seed."""
        rows, seeds = self.padded(x, dtype), np.broadcast_to(seeds, len(x))

        def arguments(index: np.ndarray) -> tuple[Any, ...]:
            noise = self.noise(int(seeds[index[0]])) if self.noise else None
            return self.arrays(dtype), *extra, rows[index], noise

        static: Any = (self.likelihood,)
        return Ask(kernel, static, arguments, np.arange(len(x)), self.piece, dtype is float)

    def log_likelihood(self, x: Rows, seeds: Any = 0, dtype: Any = float) -> Steps[np.ndarray]:
        """The log likelihood of each row, computed in `dtype`."""
        found = yield self.ask(
            as_one_program if dtype is float else _evaluate, x, seeds=seeds, dtype=dtype
        )
        return found.astype(float) + self.constant

    def log_likelihood_at(self, x: Float[np.ndarray, " parameter"], seed: int = 0) -> np.float64:
        """The same for one row, in float64."""
        noise = self.noise(seed) if self.noise else None
        with jax.enable_x64(True):
            arguments = (self.arrays(float), self.padded(x[None], float), noise)
            return np.asarray(as_one_program(self.likelihood, *arguments))[0] + self.constant


class Evaluated(NamedTuple):
    """A batch of points. `placed` is the parameters with the model's own coordinates left in."""

    log_density: Float[np.ndarray, " point"]
    log_likelihood: Float[np.ndarray, " point"]
    parameters: Rows
    placed: Rows


@dataclass
class Posterior:
    """A problem's density in unbounded coordinates, in float32: logits, or else `own`."""

    problem: Problem
    own: Coordinates | None = None
    evaluations: int = 0

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return len(self.problem.prior.names)

    def scatter(self, rng: np.random.Generator, count: int) -> Rows:
        """Points spread over the prior's bulk, to start from."""
        x = self.problem.prior.scatter(rng, count)
        z = self.problem.prior.to_unbounded(x)
        if self.own:
            z[:, self.own.replaces] = self.own.near(x, rng)
        return z

    def __call__(self, z: Rows, *, fresh: np.random.Generator | None = None) -> Steps[Evaluated]:
        """Evaluate rows of coordinates. A simulation has one fixed surface unless `fresh`."""
        problem, own = self.problem, self.own
        self.evaluations += len(z)
        seeds = fresh.integers(2**24, size=len(z)) if fresh and problem.noise else 0
        placed, stretches = problem.prior.from_unbounded(z)
        if own:
            placed[:, own.replaces], stretches[:, own.replaces] = z[:, own.replaces], 0
            ask = partial(problem.ask, seeds=seeds, dtype=np.float32)
            wide, stretch, relative = yield ask(own.kernel, placed, own.arrays)
            x, found = wide[: self.size].T.astype(float), relative.astype(float) + problem.constant
        else:
            x, stretch = placed, 0
            found = yield from problem.log_likelihood(x, seeds, np.float32)
        with np.errstate(invalid="ignore"):
            log_prior = problem.prior.log_density(x) + stretches.sum(1) + stretch
        found = np.where(np.isnan(found), -np.inf, found)
        log_prior = np.where(np.isfinite(log_prior), log_prior, -np.inf)
        return Evaluated(log_prior + found, found, x, placed)

    def log_density(self, z: Rows) -> Steps[np.ndarray]:
        """The density alone."""
        return (yield from self(z)).log_density
