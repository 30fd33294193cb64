"""Where a server's own worker starts. It is apart so that neither imports the other's libraries."""

import os
from pathlib import Path

from prometheus_client import values

from service.engine.deployment import Deployment

# Live requests come first, but on a busy core jobs still get a quarter of it. At 19 they starve.
_NICENESS = 5


def run_jobs(deployment: Deployment, data_dir: Path) -> None:
    os.nice(_NICENESS)
    # What jobs ask is not live traffic, and stays out of the servers' totals.
    values.ValueClass = values.MutexValue
    from service.jobs.process import work

    work(deployment, data_dir, reloads=False)
