"""`branchwise report`."""

import time
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from audits.report.page import references
from service.cli.output import Output
from service.config.schema import Config
from service.config.values import Seconds
from service.engine.runtime import Runtime, load_targets
from service.errors import SetupError
from service.store.decisions import inputs_of
from service.store.opening import find_store, opened
from service.studies.traffic import shelve, traffic_report


async def report_traffic(
    config: Config,
    data_dir: Path,
    name: str | None,
    since: str,
    json: Path | None,
    html: Path | None,
) -> None:
    try:
        start = max(time.time() - TypeAdapter(Seconds).validate_python(since), 0)
    except ValidationError:
        raise SetupError("write --since as a duration, such as 12h or 7d") from None
    # A report asks no backend, so it opens none and needs no key.
    runtime = Runtime(config, load_targets(config))
    target = runtime.target(name)
    output = Output(json, html if html or json else Path(f"{target.name}-report.html"))
    async with opened(find_store(config, data_dir, must_exist=True)) as store:
        filed = await traffic_report(runtime, store, target, start)
        if filed.report.examples:
            await shelve(store, filed, config.reports.keep)
        inputs = await inputs_of(store, references(filed.report))
    output.write(filed.report, filed.charts, inputs, filed.report)
