"""How fast is a trial-by-trial likelihood against tuned Numba, how does it grow, and what is a fit?

Run it on one core, as with `taskset -c 0`. With `--fit`, it times a causal fit of the first
participant of `JAXRECAL_TEST_DATA`, or else of a simulated one.
"""

import os
import sys
from pathlib import Path

import numba
import numpy as np

import jaxrecal as jr
from _inference.calls import run
from benchmarks import recal_baseline as baseline
from benchmarks.timing import best_of_each, best_seconds, seconds
from jaxrecal._likelihood.layout import layout

SOAS = (-500, *range(-300, 301, 50), 500)
PARAMS = baseline.PARAMS | {"fast_rate": 0.15, "retention": 0.6, "fast_p_common": 0.95}
CORRECTION = {k: PARAMS[k] for k in ("bias", "tau_a", "tau_v", "criterion", "lapse", "retention")}
CORRECTION |= {"fast_rate": 0.05}
SETS, KNOTS, REACH = 1024, 192, 900.0
F = np.float32


@numba.njit(fastmath=True, error_model="numpy")
def numba_likelihood(rows, soas, answers):
    """The same recursion in float32: a table of the mean update, only the tails that an answer
    needs, blocks side by side to overlap their latencies, and one logarithm for many trials.
    """
    found, table = np.zeros(len(rows)), np.empty(KNOTS + 1, F)
    one, scale, fast = F(1), F(KNOTS / 2 / REACH), np.empty(soas.shape[1], F)
    for i in range(len(rows)):
        bias, tau_a, tau_v, c, lapse, retention, rate = rows[i]
        over, fall_a, fall_v = one / (tau_a + tau_v), -one / tau_a, one / tau_v
        floor, attend = lapse / F(3), one - lapse
        # The update's mean beyond each bound, on its outer and on its inner side.
        outer_hi, outer_lo = -(c + tau_a), c + tau_v
        inner_hi, inner_lo = outer_lo * np.exp(-2 * c / tau_v), outer_hi * np.exp(-2 * c / tau_a)
        for k in range(KNOTS + 1):
            x = F(k - KNOTS // 2) / scale
            free = -(x + tau_a - tau_v)
            up, down = c - x, -c - x
            if up > 0:
                total = outer_hi * tau_a * over * np.exp(up * fall_a)
            else:
                total = free + (c - tau_v) * tau_v * over * np.exp(up * fall_v)
            if down > 0:
                total += free + (tau_a - c) * tau_a * over * np.exp(down * fall_a)
            else:
                total += outer_lo * tau_v * over * np.exp(down * fall_v)
            table[k] = total
        fast[:] = 0
        for t in range(soas.shape[0]):
            product = 1.0
            for j in range(soas.shape[1]):
                x, answer = soas[t, j] + bias + fast[j], answers[t, j]
                place = min(max(x * scale + F(KNOTS / 2), F(0)), F(KNOTS - 0.001))
                k = np.uint32(place)
                g = table[k] + (place - F(k)) * (table[k + 1] - table[k])
                below, u_below, under, u_under = F(0), F(0), one, g
                if answer < 2:
                    e = -c - x
                    tail = (
                        np.exp(e * (fall_a if e > 0 else fall_v))
                        * (tau_a if e > 0 else tau_v)
                        * over
                    )
                    below, u_below = (
                        (one - tail, g - tail * inner_lo) if e > 0 else (tail, tail * outer_lo)
                    )
                    under, u_under = below, u_below
                if answer > 0:
                    e = c - x
                    tail = (
                        np.exp(e * (fall_a if e > 0 else fall_v))
                        * (tau_a if e > 0 else tau_v)
                        * over
                    )
                    under, u_under = (
                        (one - tail, g - tail * outer_hi) if e > 0 else (tail, tail * inner_hi)
                    )
                if answer == 2:
                    chance, joint = one - under, g - u_under
                elif answer == 1:
                    chance, joint = under - below, u_under - u_below
                else:
                    chance, joint = below, u_below
                chance = floor + attend * chance
                fast[j] = retention * fast[j] + rate * (floor * g + attend * joint) / chance
                product *= chance
            found[i] += np.log(product)
    return found


def batched(model, data, params):
    """A batch around the parameters, as the sampler computes it; and its rows."""
    laid = layout(model.given(params), data)
    jitter = np.random.default_rng(0).uniform(0.9, 1.1, (SETS, len(laid.names)))
    rows = laid.matrix(params) * jitter
    return lambda: run(laid.problem().log_likelihood(rows, 0, F)), dict(
        zip(laid.names, rows.T, strict=True)
    )


def tests_alone(model, blocks, repeats):
    design = jr.Design([], SOAS, repeats=repeats, conditions=[str(i) for i in range(blocks)])
    trials = jr.simulate(model, CORRECTION, design)
    return jr.read_trials(trials.assign(session=trials.pop("condition")))["1"]


def likelihoods():
    model = jr.model("correction-specific").trial_by_trial()
    data = tests_alone(model, 9, 20)
    ours, columns = batched(model, data, CORRECTION)
    rows = np.column_stack([columns[name] for name in CORRECTION]).astype(F)
    soas, answers = (
        np.column_stack([getattr(b.sequence, k) for b in data.blocks]) for k in ("soa", "answer")
    )
    soas = soas.astype(F)
    assert np.allclose(ours(), numba_likelihood(rows, soas, answers), atol=0.3)
    jax, loop = best_of_each(ours, lambda: numba_likelihood(rows, soas, answers))
    print(f"2,700 trials, per set: {jax / SETS * 1e6:.1f} µs, and Numba {loop / SETS * 1e6:.1f} µs")
    print(f"against Numba: {loop / jax:.2f}x  (target 1x)")
    for blocks, repeats in ((9, 370), (1, 180), (1, 3334)):
        data = tests_alone(model, blocks, repeats)
        each = best_seconds(batched(model, data, CORRECTION)[0]) / SETS / data.trials
        print(f"{data.trials:,} trials in {blocks} blocks: {each * 1e9:.1f} ns a trial")
    print(f"2,700 trials in 9 blocks: {jax / SETS / 2700 * 1e9:.1f} ns a trial")


def fit():
    model = jr.model("causal-specific").trial_by_trial()
    if folder := os.environ.get("JAXRECAL_TEST_DATA"):
        data = jr.read_trials(Path(folder, "li2025_trials.csv"), participants=1, top_ups=3)["1"]
    else:
        data = jr.read_trials(jr.simulate(model, PARAMS, jr.Design.paper().in_order(3)))["1"]
    base = best_seconds(lambda: baseline.log_likelihood(baseline.PARAMS, data))
    assert jr.fit(model, data).status == "ok"
    warm = seconds(lambda: jr.fit(model, data, seed=1))
    print(f"{model.name}, warm: {warm:.0f} s, {warm / base:.0f} baseline evaluations  (target 240)")


if __name__ == "__main__":
    fit() if "--fit" in sys.argv else likelihoods()
