"""How do the fitters compare, in time and in what they find? This takes several minutes."""

import tempfile
import time
from pathlib import Path

import jaxrecal as jr
from benchmarks.recal_study import study_file


def timed(model, data, method, **options):
    start = time.perf_counter()
    fit = jr.fit(jr.model(model).paper(), data, method=method, predictions=False, **options)
    return fit, time.perf_counter() - start


def main(data):
    for model in ("causal-specific", "contingent-specific"):
        (_, cold), (optax, warm) = timed(model, data, "optax"), timed(model, data, "optax")
        bads, slow = timed(model, data, "bads")
        long_run, _ = timed(model, data, "sampling", target_se=0.006, seed=1)
        sampling, fast = timed(model, data, "sampling")
        vbmc, slowest = timed(model, data, "vbmc")
        print(model)
        print(
            f"  optax {warm:.2f} s ({cold:.1f} s cold), bads {slow:.1f} s: {slow / warm:.0f}x  "
            "(target 5x)"
        )
        for name, other in (("bads", bads), ("the best sample", long_run)):
            print(
                f"  optax's log likelihood over {name}: "
                f"{optax.max_log_likelihood - other.max_log_likelihood:+.5f}"
            )
        print(f"  sampling {fast:.2f} s, vbmc {slowest:.0f} s: {slowest / fast:.0f}x")
        for fit in (sampling, vbmc):
            error = fit.log_evidence - long_run.log_evidence
            print(f"  {fit.method}'s evidence against a long run: {error:+.3f} ({fit.status})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(jr.read_trials(study_file(Path(scratch))[0])["3"])
