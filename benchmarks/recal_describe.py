"""How fast is `describe` for each curve, against psignifit, and do they agree on order data?

Both run in this process, warm. `describe` fits both noises to each curve, and psignifit one.
"""

import warnings

import numpy as np
import pandas as pd
import psignifit
from scipy.stats import norm

import jaxrecal as jr
from benchmarks.timing import best_seconds, seconds

CURVES, SOAS, REPEATS = 30, np.arange(-300, 301, 50), 15


def simulated(rng):
    """Each curve's count of "visual first", and all the trials."""
    pss, sd = rng.normal(10, 40, (CURVES, 1)), rng.lognormal(np.log(80), 0.3, (CURVES, 1))
    counts = rng.binomial(REPEATS, 0.01 + 0.98 * norm.cdf(SOAS, pss, sd))
    cells = pd.DataFrame(
        {"participant": np.repeat(range(CURVES), len(SOAS)), "soa_ms": np.tile(SOAS, CURVES)}
    )
    both = [
        cells.assign(response="visual_first", count=counts.ravel()),
        cells.assign(response="auditory_first", count=REPEATS - counts.ravel()),
    ]
    return counts, jr.read_trials(pd.concat(both), task="order")


def main():
    counts, study = simulated(np.random.default_rng(0))
    theirs, ours = [], []

    def by_psignifit():
        for row in counts:
            data = np.column_stack([SOAS, row, np.full(len(SOAS), REPEATS)])
            with warnings.catch_warnings(action="ignore"):
                found = psignifit.psignifit(data, experiment_type="equal asymptote")
            # Its width runs from the 5% point to the 95% point.
            scale = {"threshold": 1, "width": norm.ppf(0.75) / (2 * norm.ppf(0.95))}
            theirs.append(
                [
                    np.multiply(
                        [found.parameter_estimate[k], *found.confidence_intervals[k]["0.9"]], x
                    )
                    for k, x in scale.items()
                ]
            )

    slow = seconds(by_psignifit) / CURVES
    fast = best_seconds(lambda: ours.append(jr.describe(study, progress=False, workers=1))) / CURVES
    print(f"psignifit {slow * 1e3:.0f} ms, describe {fast * 1e3:.0f} ms")
    print(f"{slow / fast:.1f}x (target 10x)")
    table = ours[0].psychometric
    for name, (best, low, high) in zip(
        ("pss", "jnd"), np.transpose(theirs, (1, 2, 0)), strict=True
    ):
        inside = table[f"{name}_ms"].between(low, high)
        inside &= (table[f"{name}_lower"] <= best) & (table[f"{name}_upper"] >= best)
        print(f"{name}: each is inside the other's interval for {inside.sum()} of {CURVES}")


if __name__ == "__main__":
    main()
