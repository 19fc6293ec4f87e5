"""How long does `rnn` take to train by each recipe, compilation included, and how good is it?"""

import time

import jax

import jaxfusion as jf

TARGETS = {"labels": (90, 1), "taught": (45, 0.5)}
task = jf.task(8)

for recipe, (most, points) in TARGETS.items():
    start = time.perf_counter()
    rnn = jax.block_until_ready(jf.train("rnn", task, recipe=recipe))
    seconds = time.perf_counter() - start
    gap, se = jf.paired_difference(jf.train("ideal", task), rnn, task, trials=50_000)
    print(
        f"{recipe}: {seconds:.1f} s, {seconds / most:.2f} of the target ({most} s); "
        f"{100 * gap:.2f} +- {100 * se:.2f} points below ideal (target {points})"
    )
