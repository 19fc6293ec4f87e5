"""How long do the 10 x 10 sweep and the demo take from cold, with an empty compilation cache?"""

import os
import subprocess
import sys
import tempfile
import time

COMMANDS = {"sweep --observers lf,nlf,nlf2,nlf3,ideal": 60, "demo": 60}

for command, target in COMMANDS.items():
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, "-c", "from jaxfusion._cli import main; main()", *command.split()]
        cold = os.environ | {"MULTISENSORY_JAX_CACHE": folder}
        start = time.perf_counter()
        subprocess.run([*line, "--out", f"{folder}/out"], env=cold, check=True, capture_output=True)
        seconds = time.perf_counter() - start
    print(
        f"jaxfusion {command}: {seconds:.1f} s, {seconds / target:.2f} of the target ({target} s)"
    )
