import pickle

import jax
import numpy as np
import pytest
from scipy.stats import chisquare

import jaxfusion as jf
from jaxfusion._analyses.paper import emitting_steps
from jaxfusion._tasks import alias

KEY = jax.random.key(0)
TABLE = np.full((2, 2, 1, 3), 1 / 3)
STAY = [[0.9, 0.1], [0.5, 0.5]]


def number(digits, base):
    digits = np.asarray(digits, int).reshape(len(digits), -1)
    return digits @ base ** np.arange(digits.shape[1])[::-1]


def test_frequencies_match_the_exact_probabilities(enumerated):
    task, signals, patterns, joint = enumerated
    trials = task.sample(KEY, 400_000)
    expected = np.zeros((len(task.classes), 2**task.steps, len(signals)))
    np.add.at(expected, (slice(None), number(patterns, 2)), 400_000 * joint)
    observed = np.zeros_like(expected)
    label = np.searchsorted(task.classes, trials.direction)
    np.add.at(observed, (label, number(trials.emitting, 2), number(trials.signals + 1, 3)), 1)
    assert not observed[expected == 0].any()
    common = expected > 10
    if (rare := ~common & (expected > 0)).any():
        expected = np.append(expected[common], expected[rare].sum())
        observed = np.append(observed[common], observed[rare].sum())
    else:
        expected, observed = expected[common], observed[common]
    assert chisquare(observed, expected).pvalue > 1e-3


def test_distribution_of_emitting_steps_matches_enumeration(enumerated):
    task, _, patterns, joint = enumerated
    exact = np.bincount(patterns.sum(axis=1), joint.sum(axis=(0, 2)), task.steps + 1)
    np.testing.assert_allclose(emitting_steps(task), exact, atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_p_start_gives_p_emit_for_random_lengths(seed):
    rng = np.random.default_rng(seed)
    lengths, p_emit = rng.dirichlet(np.ones(rng.integers(1, 12))), rng.uniform(0.15, 0.95)
    task = jf.BurstTask(lengths, steps=80, p_emit=p_emit)
    assert emitting_steps(task) @ np.arange(81) / 80 == pytest.approx(p_emit, rel=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_alias_tables_hold_the_probabilities(seed):
    rng = np.random.default_rng(seed)
    rows = rng.dirichlet(np.full(rng.integers(1, 40), 0.3), 20)
    rows[:, 1:] *= rng.random(rows[:, 1:].shape) < 0.6
    rows /= rows.sum(axis=1, keepdims=True)
    for row, cells in zip(rows, alias.build(rows).astype(np.int64), strict=True):
        own, other = np.divmod(cells, len(cells))
        mass = (own + np.bincount(other, 2**32 // len(cells) - own, len(cells))) / 2**32
        np.testing.assert_allclose(mass[: len(row)], row, rtol=0, atol=2**-31)
        assert not mass[: len(row)][row == 0].any()
        assert not mass[len(row) :].any()


def test_full_length_trials():
    signals, direction, emitting = map(np.asarray, jf.BurstTask(8).sample(KEY, 10_500))
    assert signals.shape == (10_500, 500, 2)
    assert signals.dtype == direction.dtype == np.int8
    assert emitting.any(axis=1).all()
    assert len(np.unique(signals[:, :40], axis=0)) == 10_500
    assert emitting.mean() == pytest.approx(0.04, abs=0.001)
    assert (signals == direction[:, None, None])[emitting].mean() == pytest.approx(0.45, abs=0.005)


def test_sampling_is_pure_under_jit_and_vmap():
    task, keys = jf.BurstTask("levy", steps=60), jax.random.split(KEY, 2)
    batched = jax.jit(jax.vmap(lambda key: task.sample(key, 7)))(keys)
    longer = task.sample(keys[1], 20)
    for together, alone in zip(batched, longer, strict=True):
        np.testing.assert_array_equal(together[1], alone[:7])
    assert (batched.signals[0] != batched.signals[1]).any()
    assert "sampler" not in vars(pickle.loads(pickle.dumps(task)))


def test_tasks_of_like_size_share_their_compiled_sampler(compilations):
    jf.BurstTask(2, steps=200).sample(KEY, 5)
    with compilations() as seen:
        jf.BurstTask(5, steps=200).sample(KEY, 5)
    assert seen == []


@pytest.mark.parametrize(("name", "published"), [("classical", 0.705), ("comodulation", 0.745)])
def test_ideal_accuracy_of_the_earlier_tasks(name, published):
    task = jf.task(name)
    accuracy, _ = jf.evaluate(jf.train("ideal", task), task, trials=400_000)
    assert accuracy == pytest.approx(published, abs=0.003)


def test_one_channel_of_comodulation_tells_nothing():
    task = jf.ComodulationTask()
    belief = jf.train("ideal", task, channels=1).probability_right(task.sample(KEY, 50).signals)
    np.testing.assert_allclose(belief, 0.5, atol=1e-6)


def test_an_absent_target_emits_nothing():
    trials = jax.device_get(jf.DetectionTask(p_target=0.4).sample(KEY, 20_000))
    absent = trials.direction == 0
    assert absent.mean() == pytest.approx(0.6, abs=0.015)
    assert not trials.emitting[absent].any()
    assert trials.emitting[~absent].mean() == pytest.approx(0.2, abs=0.003)


def test_a_chain_starts_from_its_stationary_distribution():
    np.testing.assert_allclose(jf.ChainTask(STAY, TABLE).chain.initial, [[5 / 6, 1 / 6]] * 2)


def test_a_joint_table_gives_the_same_trials_as_independent_channels():
    table = np.random.default_rng(0).dirichlet(np.ones(3), (2, 2, 2))
    joint = table[:, :, 0, :, None] * table[:, :, 1, None, :]
    tasks = jf.ChainTask(STAY, table, steps=9), jf.ChainTask(STAY, joint, joint=True, steps=9)
    np.testing.assert_array_equal(*(task.sample(KEY, 100).signals for task in tasks))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jf.BurstTask(8, p_emit=0.01), "floor of 0.01578"),
        (lambda: jf.BurstTask(8, p_emit=1), "below 1"),
        (lambda: jf.BurstTask(8, p_emit=float("nan")), "p_emit must be a number"),
        (lambda: jf.BurstTask(p_correct=0.9, p_incorrect=0.2), "add up to 1.1"),
        (lambda: jf.BurstTask(p_noise=[0.1, 0.2, 0.3]), "each of 2 channels"),
        (lambda: jf.BurstTask([0.5, 0.4]), "add up to 0.9"),
        (lambda: jf.BurstTask(0), "length"),
        (lambda: jf.BurstTask(2.5), "length"),
        (lambda: jf.BurstTask("pareto"), "Unknown burst"),
        (lambda: jf.BurstTask(steps=10**9), "steps"),
        (lambda: jf.BurstTask(200, steps=100_000), "limit"),
        (lambda: jf.BurstTask().sample(KEY, 0), "trials"),
        (lambda: jf.BurstTask().sample(0, 10), "jax.random.key"),
        (lambda: jf.ComodulationTask(channels=3), "2 channels"),
        (lambda: jf.DetectionTask(p_target=1), "three classes"),
        (lambda: jf.task("classical", p_emit=0.1), "no p_emit"),
        (lambda: jf.task("nine"), "Unknown task"),
        (lambda: jf.ChainTask([[0.9, 0.2], [0.5, 0.5]], TABLE), "add up to 1.1"),
        (lambda: jf.ChainTask(STAY, TABLE[0]), "must have shape"),
        (lambda: jf.ChainTask(np.eye(3), TABLE), "2 states"),
        (lambda: jf.ChainTask(np.eye(2), TABLE), "Give `initial`"),
        (lambda: jf.ChainTask(np.eye(2), TABLE, initial=[1, 0], redraw=True), "emitting state"),
    ],
)
def test_bad_tasks_are_refused(make, message):
    with pytest.raises(jf.InputError, match=message):
        make()
