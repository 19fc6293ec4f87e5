"""How long does the 10 x 10 sweep of the count observers and `ideal` take from cold?"""

import tempfile

from benchmarks.timing import run_command

TARGET = 60

with tempfile.TemporaryDirectory() as folder:
    usage = run_command(
        "jaxfusion", "sweep", "--observers=lf,nlf,nlf2,nlf3,ideal", "--out", folder, cache=folder
    )
print(
    f"{usage.seconds:.1f} s, {usage.seconds / TARGET:.2f} of the target; {usage.gigabytes:.2f} GB"
)
