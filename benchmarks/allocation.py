"""What the engine gains by freeing one large block before its first fit.

Run ``python benchmarks/allocation.py``. Each timing is a fresh process, since the effect on
glibc's allocator lasts as long as the process does.
"""

import resource
import statistics
import subprocess
import sys
import time
from functools import cache

from threadpoolctl import ThreadpoolController

import mixedcog as mc
from mixedcog.engine import threads


def measure(block: bool) -> None:
    """Print the CPU seconds and page faults of a threshold fit."""
    if not block:
        threads._blas = cache(lambda: ThreadpoolController().select(user_api="blas"))
    data, seconds, faults = mc.datasets.ageing_cohort(), [], []
    for _ in range(21):
        before, start = resource.getrusage(resource.RUSAGE_SELF).ru_minflt, time.process_time()
        mc.latent_process("mmse ~ age*educ + (age|id)", data).fit()
        seconds.append(time.process_time() - start)
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    label = "with the block" if block else "without it"
    print(f"{label:15} {statistics.median(seconds):.4f} s {statistics.median(faults):6} faults")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(sys.argv[1] == "with")
    else:
        for mode in ("with", "without") * 3:
            subprocess.run([sys.executable, __file__, mode], check=True)
