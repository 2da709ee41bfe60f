# SPDX-License-Identifier: GPL-2.0-only
"""Show the output of several jobs as it comes."""

import time
from collections.abc import Mapping

from .errors import Timeout
from .job import Job, Result


def follow(jobs: Mapping[str, Job], timeout: float) -> list[Result]:
    """Print each job's lines behind its name until all have ended. Raises Timeout."""
    deadline = time.monotonic() + timeout
    shown: dict[tuple[str, int], int] = {}
    last = False
    while not last:
        time.sleep(0.1)
        last = time.monotonic() > deadline or not any(job.running() for job in jobs.values())
        for name, job in jobs.items():
            for stream, text in enumerate((job.stdout, job.stderr)):
                start = shown.get((name, stream), 0)
                end = len(text) if last else text.rfind("\n") + 1
                for line in text[start:end].splitlines():
                    print(f"{name}| {line}", flush=True)
                shown[name, stream] = end
    for name, job in jobs.items():
        if job.running():
            raise Timeout(f"the command on {name} did not finish in {timeout:g} s")
    return [job.wait(check=False) for job in jobs.values()]
