"""How long do 100,000 simulated data sets in the paper's design take, compilation included?"""

import resource
import sys

import jax

import jaxrecal as jr
from benchmarks import recal_baseline as baseline
from benchmarks.timing import best_seconds, seconds

COUNT = 100_000


def main():
    data = jr.read_trials(jr.simulate("causal-specific", baseline.PARAMS))["1"]
    base = best_seconds(lambda: baseline.log_likelihood(baseline.PARAMS, data))
    model = jr.model("causal-specific")

    def draw():
        simulate = jr.make_simulator(model)
        given = (
            model.sample_prior(jax.random.key(0), COUNT),
            jax.random.split(jax.random.key(1), COUNT),
        )
        counts = jax.lax.map(lambda x: simulate(*x), given, batch_size=100)
        assert counts.shape == (COUNT, 270, 3) and counts[-1].sum() == 5400

    took = seconds(draw)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e6
    )
    print(f"{took:.1f} s = {took / base:.0f} evaluations (target 60), {peak:.2f} GB (target 2)")


if __name__ == "__main__":
    main()
