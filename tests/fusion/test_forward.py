"""The ideal observer of longer chains, against the forward algorithm in float64 logarithms."""

import jax
import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import jaxfusion as jf


@np.errstate(divide="ignore")
def log_joint(task, signals):
    """log P(class, signals), but for the chance of a redraw, which is alike in both classes."""
    chain = task.chain
    codes = np.ravel_multi_index(np.moveaxis(signals + 1, -1, 0), (3,) * task.channels)
    table, transition = np.log(chain.flat_tables[0]), np.log(chain.transition)
    enough = (chain.emitting | (not chain.redraw))[:, None]
    waiting, kept = np.log(chain.initial)[..., None], -np.inf
    for step, code in enumerate(codes.T):
        if step:
            waiting, kept = (
                logsumexp(alpha[:, :, None] + transition[..., None], axis=1)
                for alpha in (waiting, kept)
            )
        kept = np.where(enough, np.logaddexp(kept, waiting), kept) + table[..., code]
        waiting = np.where(enough, -np.inf, waiting) + table[..., code]
    return (logsumexp(kept, axis=1) + np.log(chain.prior)[:, None]).T


def random_chain(rng):
    """Some moves and symbols are impossible, and others are very rare."""
    classes, states, channels = rng.integers(2, 4), rng.choice([6, 11, 15]), rng.integers(1, 3)

    def chances(*shape):
        weights = rng.random(shape) ** rng.choice([1, 3]) * (rng.random(shape) < 0.8)
        weights[..., 0] += 0.01
        return weights / weights.sum(axis=-1, keepdims=True)

    return jf.ChainTask(
        chances(classes, states, states),
        chances(classes, states, channels, 3),
        initial=chances(classes, states),
        prior=rng.dirichlet(np.full(classes, 5)),
        steps=int(rng.integers(1, 40)),
    )


@pytest.mark.parametrize("seed", range(6))
def test_random_chains_on_any_signals(seed):
    rng = np.random.default_rng(seed)
    task = random_chain(rng)
    signals = rng.integers(-1, 2, (50, task.steps, task.channels))
    expected = log_joint(task, signals)
    possible = np.isfinite(expected).any(axis=1)
    assert possible.sum() > 25
    belief = jf.train("ideal", task).class_probabilities(signals)
    np.testing.assert_allclose(belief[possible], softmax(expected[possible], axis=1), atol=1e-5)


@pytest.mark.parametrize(
    ("task", "leap"),
    [
        (jf.BurstTask("levy"), 3),
        (jf.BurstTask(8, steps=301, channels=1), 5),
        (jf.BurstTask(4, steps=300, p_incorrect=1e-5), 2),
        (jf.BurstTask(4, steps=300, p_incorrect=1e-9), 1),
    ],
)
def test_leaps_shorten_as_probabilities_get_extreme(task, leap):
    ideal = jf.train("ideal", task)
    assert ideal._leap_length == leap
    own = np.asarray(task.sample(jax.random.key(0), 12).signals)
    signals = np.concatenate([own, np.ones_like(own[:1]), -np.ones_like(own[:1])])
    expected = np.diff(log_joint(task, signals))
    np.testing.assert_allclose(np.diff(ideal.logits(signals)), expected, atol=1e-4, rtol=1e-5)


def test_a_state_that_has_become_very_unlikely_can_still_win():
    """No state is ever left. Only the last, outweighed by 1e30 at first, can show a +1."""
    table = np.zeros((2, 6, 1, 3))
    table[:, :5, 0] = [0.5, 0.5, 0]
    table[:, 5, 0] = [[0.005, 0.795, 0.2], [0.005, 0.395, 0.6]]
    task = jf.ChainTask(np.eye(6), table, initial=np.full(6, 1 / 6), steps=16)
    signals = np.array([-1] * 15 + [1])[None, :, None]
    belief = jf.train("ideal", task).class_probabilities(signals)
    np.testing.assert_allclose(belief, [[0.25, 0.75]], atol=1e-5)


def test_an_ideal_observer_can_be_made_under_jit():
    task = jf.BurstTask(4, steps=40, p_emit=0.2)
    signals = task.sample(jax.random.key(0), 5).signals

    def belief(signals):
        return jf.train("ideal", task).class_probabilities(signals)

    np.testing.assert_allclose(jax.jit(belief)(signals), belief(signals), atol=1e-5)
