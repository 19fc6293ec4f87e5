"""How much faster is a fit to 10,000 choices than NumPyro's NUTS, for as many effective draws?

Both are compiled already, and have the same priors. NUTS is given the observer's evidence, a dense
mass matrix, a start at the truth and 300 steps of warm-up; its draws are timed, and scaled to the
fit's effective number. It runs the model as one would write it, and then with this package's
shortcut for the leaky sum. The fit's time includes the evidence of each step and the checks.

Then the whole command, with five observers and the report, is timed from cold.
"""

import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.diagnostics import effective_sample_size
from numpyro.infer.hmc import hmc

import jaxfusion as jf
from _inference import prior
from benchmarks.timing import best_seconds, run_command, seconds
from jaxfusion._analyses.export import write_trials
from jaxfusion._choices.data import answered
from jaxfusion._choices.likelihood import log_likelihood, make_problem
from jaxfusion._choices.observers import evidence_by_age
from jaxfusion._choices.parameters import Parameters, parameter_table

TRIALS, WARM_UP, DRAWS, REPEATS, TARGET, TARGET_SECONDS = 10_000, 300, 700, 24, 5, 15
PLANNED = jf.BurstTask(3, steps=40, p_emit=0.08, p_correct=0.9, p_noise=0.5)


def subject(task):
    truth = {"gain": 2, "bias": 0.3, "lapse": 0.05, "leak": 1 / task.steps}
    signals = np.asarray(task.sample(jax.random.key(0), TRIALS).signals)
    return signals, jf.simulate_choices("nlf2", signals, task=task, **truth), truth


def nuts(density, given, truth):
    """The seconds of warm-up, and those for each effective draw of the slowest parameter."""
    bounds = jnp.asarray(given.prior.bounds.T)

    def potential(z):
        x = prior.from_unbounded(bounds, z)
        return -density(x) - (prior.log_density(bounds, x) + prior.log_jacobian(bounds, z)).sum()

    begin, step = hmc(potential)
    start = prior.to_unbounded(bounds, jnp.asarray(given.scaled(truth)))
    state, draws = begin(start, WARM_UP, dense_mass=True, rng_key=jax.random.key(0)), []
    ten = jax.jit(lambda now: jax.lax.scan(lambda s, _: (n := step(s), n.z), now, length=10))
    jax.block_until_ready(ten(state))

    def advance(count):
        nonlocal state
        for _ in range(count // 10):
            state, z = ten(state)
            draws.append(np.asarray(z))

    warm_up, sampling = seconds(lambda: advance(WARM_UP)), seconds(lambda: advance(DRAWS))
    return warm_up, sampling / effective_sample_size(np.vstack(draws)[None, WARM_UP:]).min()


def against_nuts(task):
    signals, choices, truth = subject(task)
    observer, data = jf.train("nlf2", task), answered((signals, choices))
    ours = best_seconds(lambda: jf.fit_choices(observer, (signals, choices)))
    # The draws of one fit are resampled, so their worth shows in how the means of fits scatter.
    fits = [jf.fit_choices(observer, (signals, choices), seed=i).samples for i in range(REPEATS)]
    effective = (fits[0].var() / np.var([fit.mean() for fit in fits], axis=0, ddof=1)).min()
    print(f"{task.steps} steps: the fit takes {ours:.2f} s for {effective:.0f} effective draws")

    evidence = evidence_by_age(observer, data.shown)
    given = Parameters.of(parameter_table(task.steps), {}, {})
    arrays, side = make_problem(evidence, data.right, given).arrays(np.float32), 2 * data.right - 1

    def plain(x):
        decay = jnp.exp(-jnp.sinh(x[3]) / task.steps * jnp.arange(task.steps))
        drive = jnp.exp(x[0]) * (jnp.asarray(evidence) @ decay) + x[1]
        return jnp.log(x[2] + 2 * (1 - x[2]) * jax.nn.sigmoid(side * drive)).sum()

    for name, density in (
        ("plain", plain),
        ("shortcut", lambda x: log_likelihood(arrays, x[None], None)[0]),
    ):
        warm_up, each = nuts(density, given, truth)
        theirs = warm_up + each * effective
        print(f"  NUTS, {name:9}{theirs:7.1f} s  {theirs / ours:5.1f}x  (target {TARGET}x)")


def from_cold(task):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "choices.npz")
        write_trials(task, file, seed=0, trials=TRIALS)
        with np.load(file) as saved:
            arrays = dict(saved)
        np.savez(file, **arrays, choices=subject(task)[1])
        usage = run_command("jaxfusion", "fit", file, "--out", Path(folder, "out"))
    print(f"  jaxfusion fit, cold {usage.seconds:.1f} s  (target {TARGET_SECONDS} s)")


if __name__ == "__main__":
    for one in (PLANNED, jf.BurstTask(8)):
        against_nuts(one)
        from_cold(one)
