"""How much memory do large jobs need, beyond the arrays that the caller asked for?"""

import subprocess
import sys

TARGET_GB = 2
CASES = {
    "sample a million trials": "asked = jax.block_until_ready(task.sample(key, 10**6))",
    "train nlf3 on a million trials": "jf.train('nlf3', task, trials=10**6)",
    "test ideal on a million trials": "jf.evaluate(jf.train('ideal', task), task, trials=10**6)",
    "train nlf3 on 5,000 steps": "jf.train('nlf3', long)",
    "train and test rnn on 5,000 steps": (
        "jf.evaluate(jf.train('rnn', long, recipe=jf.Recipe(updates=40)), long, trials=1000)"
    ),
}
SCRIPT = """
import resource, sys, jax, jaxfusion as jf
task, long = jf.BurstTask(8), jf.BurstTask(8, steps=5000, p_emit=0.005)
key, asked = jax.random.key(0), ()
{}
unit = 1 if sys.platform == "darwin" else 1024
print(unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - sum(a.nbytes for a in asked))
"""

for name, code in CASES.items():
    peak = int(subprocess.check_output([sys.executable, "-c", SCRIPT.format(code)])) / 1e9
    print(f"{name}: {peak:.2f} GB, {peak / TARGET_GB:.2f} of the target ({TARGET_GB} GB)")
