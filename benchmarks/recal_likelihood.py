"""How fast is one causal-specific likelihood, against NumPy and against tuned Numba?"""

from itertools import count

import jax
import numba
import numpy as np

import jaxrecal as jr
from _multisensory.device import device_name
from benchmarks import recal_baseline as baseline
from benchmarks.recal_baseline import PARAMS
from benchmarks.timing import best_seconds

TABLE = 4096


@numba.njit(parallel=True, fastmath=True)
def numba_shifts(starts, noise, table, scale):
    shifts = np.zeros((len(starts), noise.shape[1]), np.float32)
    for session in numba.prange(len(starts)):
        own = shifts[session]
        for trial in range(noise.shape[0]):
            for run in range(noise.shape[1]):
                place = (starts[session] + own[run] + noise[trial, run]) * scale + np.float32(
                    TABLE / 2
                )
                own[run] += table[np.uint32(min(max(place, np.float32(0)), np.float32(TABLE - 1)))]
    return shifts


def numba_likelihood(data):
    """The same devices as ours: a table of the update, float32, and draws that sessions share."""
    adapters = np.array([block.adapter_soa for block in data.blocks if block.phase == "post"])
    e1, e2 = np.random.default_rng(0).standard_exponential((2, 250, 1000), np.float32)
    grid = np.linspace(-2000, 2000, TABLE)

    def shifts(p):
        table = (p["learning_rate"] * (baseline.percept(grid, p) - grid)).astype(np.float32)
        noise = np.float32(p["tau_a"]) * e1 - np.float32(p["tau_v"]) * e2
        return numba_shifts(
            (adapters + p["bias"]).astype(np.float32), noise, table, np.float32((TABLE - 1) / 4000)
        )

    return shifts, lambda p: baseline.given_shifts(p, data, shifts(p))


def main():
    model = jr.model("causal-specific").paper()
    data = jr.read_trials(jr.simulate(model, PARAMS))["1"]
    batch = {
        k: np.asarray(v, float) for k, v in model.sample_prior(jax.random.key(0), 8192).items()
    }
    few, seeds = {k: v[:64] for k, v in batch.items()}, count(1)
    kernel, whole = numba_likelihood(data)
    assert abs(whole(PARAMS) - jr.log_likelihood(model, PARAMS, data)) < 1

    def simulated(params, seed):
        return jr.log_likelihood(model, params, data, engine="monte-carlo", seed=seed)

    base = best_seconds(lambda: baseline.log_likelihood(PARAMS, data))
    rows = [
        ("NumPy baseline", base, None),
        ("Numba, fixed draws", best_seconds(lambda: whole(PARAMS)), None),
        ("Numba, the exposure alone", best_seconds(lambda: kernel(PARAMS)), None),
        ("monte-carlo, fixed seed", best_seconds(lambda: simulated(PARAMS, 0)), 120),
        ("monte-carlo, fresh seed", best_seconds(lambda: simulated(PARAMS, next(seeds))), 30),
        ("monte-carlo, per set of 64", best_seconds(lambda: simulated(few, 0)) / 64, None),
        ("moments, one set", best_seconds(lambda: jr.log_likelihood(model, PARAMS, data)), 2000),
        (
            "moments, per set of 8,192",
            best_seconds(lambda: jr.log_likelihood(model, batch, data)) / 8192,
            10_000,
        ),
    ]
    print(f"On {device_name()}")
    for name, seconds, target in rows:
        goal = f"  (target {target:,}x)" if target else ""
        print(f"{name:28} {seconds * 1e3:9.4f} ms {base / seconds:9,.0f}x{goal}")
    print(f"monte-carlo against Numba: {rows[1][1] / rows[3][1]:.2f}x  (target 1x)")


if __name__ == "__main__":
    main()
