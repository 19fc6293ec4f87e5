"""How long does the default `rnn` take to train, compilation included, and how good is it?"""

import time

import jax

import jaxfusion as jf

SECONDS, POINTS = 45, 0.5

for name in ("8", "levy"):
    task = jf.task(name)
    start = time.perf_counter()
    rnn = jax.block_until_ready(jf.train("rnn", task))
    seconds = time.perf_counter() - start
    gap, se = jf.paired_difference(jf.train("ideal", task), rnn, task, trials=50_000)
    print(
        f"task {name}: {seconds:.1f} s, {seconds / SECONDS:.2f} of the target ({SECONDS} s); "
        f"{100 * gap:.2f} +- {100 * se:.2f} points below ideal (target {POINTS})"
    )
