"""The answers of a person who varies, with each block's state integrated out by Laplace's method.

A block's log likelihood is taken as a quadratic in its state (offset, log window, log noise), with
the Fisher information as its curvature. A quadratic is a symmetric matrix `Q`, with the log
likelihood `-[state, 1] Q [state, 1] / 2`, and averaging it over normal noise along one axis is a
rank-one update. So the blocks' own variation is integrated out, their quadratics are summed over
the session, and then its variation and its shift are integrated out. That also gives the most
probable states, where the quadratics are made again. The first ones come from the blocks' outlines.
"""

from collections.abc import Sequence
from functools import partial, reduce
from operator import add, mul
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxrecal._likelihood.outline import Outline
from jaxrecal._likelihood.packed import Cells, Shifts, Stacked
from jaxrecal._observer.noise import Values
from jaxrecal._observer.responses import Curve, Slope, Three, as_columns
from jaxrecal._observer.variation import Spread, State, spread

_STEPS = 3
# A step is damped so that it moves each part of a state no farther than this.
_STRIDES = (400.0, 4.0, 4.0)
_LARGEST_GAIN = 1.0  # nats, in a session, that the last quadratic may promise

_PAIRS = [(i, j) for i in range(3) for j in range(i + 1)]

Matrix = list[list[Array]]
"""The lower triangle of a small symmetric matrix, whose entries are arrays of any one shape."""


def _entry(q: Matrix, i: int, j: int) -> Array:
    return q[max(i, j)][min(i, j)]


def _dot(a: Any, b: Any) -> Array:
    return reduce(add, map(mul, a, b))


def _over_places(x: Array) -> Array:
    """XLA sums a short axis faster term by term."""
    return reduce(add, x) if len(x) <= 4 else x.sum(0)


def _averaged(q: Matrix, variances: Any) -> tuple[Matrix, Array]:
    """The quadratic averaged over normal noise along its first axes, and the log determinant."""
    determinant: Any = 1
    for k, variance in enumerate(variances):
        growth = 1 + variance * jnp.maximum(q[k][k], 0)
        row = [_entry(q, k, i) for i in range(len(q))]
        pulled = [x * (variance / growth) for x in row]
        q = [[x - row[i] * pulled[j] for j, x in enumerate(line)] for i, line in enumerate(q)]
        determinant *= growth
    return q, jnp.log(determinant)


def solve(local: Array, sds: Spread, shift_sd: Array) -> tuple[Array, Array, Array, Array]:
    """Integrate quadratics that are given as six curvatures, three slopes, and where those hold.

    Returns:
        The most probable departures from the mean state; and for each session the sum of squares
        of the standard normals that give them, the minimum of that plus the quadratics, and the
        log determinant.
    """
    q = [[local[_PAIRS.index((i, j))] for j in range(i + 1)] for i in range(3)]
    slope, at = local[6:9], local[9:12]
    pull = [slope[i] + _dot((_entry(q, i, j) for j in range(3)), at) for i in range(3)]
    q.append([-x for x in pull] + [_dot(map(add, pull, slope), at)])
    q, own_determinant = _averaged(q, [sd**2 for sd in sds.own])
    loads: list[Any] = list(zip((0, 1, 2, 0, 3), (*sds.session, shift_sd, 1), strict=True))
    session = [
        [_over_places(_entry(q, i, j) * a * b) for j, b in loads[: n + 1]]
        for n, (i, a) in enumerate(loads)
    ]
    session, determinant = _averaged(session, [1] * 4)
    *z, least = session[4]
    common = [-sd * x for sd, x in zip(sds.session, z, strict=False)]
    common[0] -= shift_sd * z[3]
    own = [
        -sd * _dot((_entry(q, i, j) for j in range(4)), (*common, 1))
        for i, sd in enumerate(sds.own)
    ]
    departure = jnp.stack([x + sd * y for x, sd, y in zip(common, sds.own, own, strict=True)])
    squares = _dot(z, z) + _over_places(_dot(own, own))
    return departure, squares, least, _over_places(own_determinant) + determinant


def information(
    answers: Three, slopes: tuple[Slope, Slope], task: Array, counts: Any, p: Values
) -> tuple[list[Array], Three]:
    """A cell's Fisher information and score in the state, and the chances of its count columns."""
    chances, linear = jax.linearize(lambda *x: as_columns(x, task, p), *answers)
    one = jnp.ones_like(answers[0])
    by_lo, by_hi = linear(one, -one, 0 * one), linear(0 * one, -one, one)
    (lo, u), (hi, v) = slopes
    inverse, trials = [1 / (chance + 1e-9) for chance in chances], reduce(add, counts)
    of_lo, of_hi = (list(map(mul, by, inverse)) for by in (by_lo, by_hi))
    ll, lh, hh, low, high = (
        trials * lo * lo * _dot(by_lo, of_lo),
        trials * lo * hi * _dot(by_lo, of_hi),
        trials * hi * hi * _dot(by_hi, of_hi),
        lo * _dot(counts, of_lo),
        hi * _dot(counts, of_hi),
    )
    return [
        *((ll * u[i] + lh * v[i]) * u[j] + (lh * u[i] + hh * v[i]) * v[j] for i, j in _PAIRS),
        *(low * u[i] + high * v[i] for i in range(3)),
    ], chances


def damped(local: Sequence[Array], damping: Array) -> list[Array]:
    """The information and score, with curvature added if `damping` is 1."""
    found = list(local)
    for i, stride in enumerate(_STRIDES):
        found[_PAIRS.index((i, i))] += damping * jnp.abs(local[6 + i]) * (1 / stride)
    return found


def laplace(value: Array, squares: Any, least: Array, log_determinant: Array) -> Array:
    """Each session's integral, from its blocks' values at states with this sum of squares."""
    gain = jnp.minimum((squares - least) / 2, _LARGEST_GAIN)
    return _over_places(value) + gain - (squares + log_determinant) / 2


@partial(jax.jit, static_argnums=0)
def _integrated(
    curve: Curve, cells: Cells, outline: Outline, test: Stacked, shift: Array, shift_sd: Array
) -> tuple[Float[Array, " batch"], Float[Array, "3 place session batch"]]:
    p = test.named() | cells.heads()
    shift, shift_sd = (p["post"] * x[cells.exposure] for x in (shift, shift_sd))
    sds = spread(p, shift)
    task, soa, counts, scale = (
        jnp.moveaxis(x, -1, -3)[..., None]
        for x in (cells.task, cells.soa, cells.counts, cells.scale)
    )

    def scored(departure: Array, damping: Array) -> Array:
        state = State(*map(add, sds.mean, departure))
        local, chances = information(
            curve(soa, p, state), curve.slopes(soa, p, state), task, counts, p
        )
        logs = [jnp.log(jnp.maximum(x * y, 1e-30)) for x, y in zip(chances, scale, strict=True)]
        value = _dot(counts, logs).sum(0)
        return jnp.stack([*damped([x.sum(0) for x in local], damping), *departure, value])

    def step(state: tuple[Array, Array], left: Array) -> tuple[Any, Array]:
        local, before = state
        departure, squares, *rest = solve(local, sds, shift_sd)
        total = laplace(local[-1], before, *rest)
        local = jax.lax.cond(left > 0, lambda: scored(departure, left > 1), lambda: local)
        return (local, squares), total

    first = outline.departure(as_columns(curve(soa, p, sds.mean), task, p), soa)
    zero = jnp.zeros_like(first.offset)
    curvatures = [zero + outline.precision[i] * (i == j) for i, j in _PAIRS]
    start = jnp.stack([*curvatures, zero, zero, zero, *first, zero])
    steps: Any = np.arange(_STEPS, -1, -1, dtype=np.int32)
    (local, _), totals = jax.lax.scan(step, (start, zero[0]), steps)
    return totals[-1].sum(0), local[9:12]


def likeliest(
    curve: Curve, cells: Cells, outline: Outline, test: Stacked, shifts: Shifts
) -> Float[Array, "3 place session batch"]:
    """Each block's most probable departure from its mean state."""
    with jax.numpy_rank_promotion("allow"):
        return _integrated(curve, cells, outline, test, shifts.mean, shifts.sd)[1]


def varying_answers(
    curve: Curve, cells: Cells, outline: Outline, test: Stacked, shifts: Shifts | None
) -> Float[Array, " batch"]:
    """Stage three. A model with no shift has zeros for one, and so needs no code of its own."""
    if shifts is None:
        nothing: Any = np.zeros(test.array.shape[-2:], test.array.dtype)
        shifts = Shifts(nothing, nothing)
    with jax.numpy_rank_promotion("allow"):
        return _integrated(curve, cells, outline, test, shifts.mean, shifts.sd)[0]
