"""`branchwise evaluate`."""

import asyncio
import random
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from audits import report_builder
from audits.observations import Observation
from audits.report import charts
from audits.report.findings import findings
from audits.results import Report
from audits.trials import BOTH
from policies.wording import Style
from service.cli.output import Output
from service.cli.runtime import workbench
from service.config.schema import Config
from service.engine.classifier import Classifier
from service.engine.runtime import Predictor, Runtime, setup_key
from service.engine.segments import read_segments
from service.errors import BranchwiseError, SetupError
from service.files.datasets import read_labelled
from service.files.text import read_text
from service.offline.auditing import plan_audit
from service.offline.background import BackgroundContext
from service.offline.checkpoint import EvalCheckpoint, open_notebook
from service.offline.evaluation import Evaluator, LabelledRow, rows_of, unseen
from service.offline.file_audit import audit_rows
from service.offline.file_report import repeats_in, report_on
from service.offline.rows import slice_columns, unify_segments, usual_concurrency, work_through
from service.store.decisions import as_text, labels_changed
from service.store.layout import ADOPTED_FILES, AdoptedFile
from service.store.opening import find_store, opened


@dataclass(frozen=True, slots=True)
class Evaluation:
    data: Path
    classifier: str | None
    min_accuracy: float | None
    max_error: float | None
    wordings: bool
    audit: bool
    previous: Path | None
    adopt: bool
    fresh: bool
    retry: bool
    concurrency: int | None

    async def run(
        self, config: Config, data_dir: Path, json: Path | None, html: Path | None
    ) -> None:
        previous = self._read_previous()
        async with workbench(config, data_dir) as (runtime, link):
            targets = self._targets(runtime)
            target = targets[0]
            if previous and previous.classifier != target.name:
                raise SetupError(
                    f'{self.previous} is about "{previous.classifier}", not "{target.name}"'
                )
            html = html if html or json else Path(f"{target.name}-evaluation.html")
            output = Output(json, html, read=self.data)
            given = rows_of(str(self.data), read_labelled(self.data, target.taxonomy), target)
            rows = unseen(str(self.data), given, target)
            unify_segments([row.example for row in rows], config)
            identity = [
                target.name,
                target.versions.variant,
            ]
            async with open_notebook(data_dir, [*identity, str(self.data.resolve())]) as notebook:
                # After a finished run, the next is to measure the model as it is then.
                if self.fresh or (await notebook.is_finished() and not self.retry):
                    await notebook.clear()
                terms = BackgroundContext(config.deadline, link)
                report, items = await self._study(runtime, targets, rows, notebook, terms)
                report.examples_left_out = len(given) - len(rows)
                report_builder.add_changes(report, previous)
                report.findings = findings(report)
                inputs = {row.example.ref: as_text(row.example.input) for row in rows}
                output.write(report, charts.draw(report), inputs, report)
                if self.adopt:
                    await _adopt(config, data_dir, target, report, items, repeats_in(rows))
                if report.failed:
                    await notebook.mark_finished()
                    print("Within a day, --retry asks again about only the rows that failed.")
                else:
                    await notebook.clear()
        self._check_floor(report, items)

    def _targets(self, runtime: Runtime) -> list[Predictor]:
        target = runtime.target(self.classifier)
        if not isinstance(target, Classifier):
            if self.wordings or self.adopt or self.max_error:
                raise SetupError(
                    "--wordings, --adopt and --max-error are for a classifier, not a pipeline"
                )
            return [target]
        if not self.wordings:
            return [target]
        other: Style = "paper" if target.wording != "paper" else "described"
        return [target, Classifier(target.name, runtime.config, target.taxonomy, other)]

    async def _study(
        self,
        runtime: Runtime,
        targets: list[Predictor],
        rows: list[LabelledRow],
        notebook: EvalCheckpoint,
        terms: BackgroundContext,
    ) -> tuple[Report, list[Observation]]:
        await runtime.prepare(*targets)
        examples = [row.example for row in rows]
        evaluator = Evaluator(runtime, notebook, terms, slice_columns(examples))
        concurrency = self.concurrency or usual_concurrency(targets[0])
        try:
            work = partial(evaluator.evaluate, targets)
            outcomes = await work_through("Asking", rows, work, concurrency)
        except (asyncio.CancelledError, BranchwiseError):
            print("The answers so far are saved; the same command resumes.", file=sys.stderr)
            raise
        report, items = report_on(self.data.name, targets, rows, outcomes, self.max_error)
        report.reused = len(notebook.reused)
        if self.audit:
            settings = runtime.config.audits
            plan = plan_audit(targets[0], BOTH, settings.examples, settings.questions)
            report.stability = await audit_rows(runtime, plan, examples, terms, concurrency)
        return report, items

    def _read_previous(self) -> Report | None:
        try:
            return (
                msgspec.json.decode(read_text(self.previous), type=Report)
                if self.previous
                else None
            )
        except msgspec.DecodeError:
            raise SetupError(f"{self.previous} is not the JSON of an evaluation") from None

    def _check_floor(self, report: Report, items: Sequence[Observation]) -> None:
        """A row that failed was not routed right either."""
        accuracy = sum(item.right for item in items) / (len(items) + report.failed)
        if self.min_accuracy is not None and accuracy < self.min_accuracy:
            counting = ", counting failed rows as wrong" if report.failed else ""
            raise SetupError(
                f"what is served is right on {accuracy:.2%} of the rows{counting}, "
                f"which is below the floor of {self.min_accuracy:.2%}"
            )


async def _adopt(
    config: Config,
    data_dir: Path,
    target: Predictor,
    report: Report,
    items: list[Observation],
    repeats: dict[str, str],
) -> None:
    # Files are often sorted by label, and evidence is weighed in the order that it comes.
    shuffled = random.Random(0).sample(items, len(items))
    for item in shuffled:
        item.slices = read_segments(config, item.slices, [])
    async with opened(find_store(config, data_dir)) as store:
        seed = AdoptedFile(report.model, shuffled, target.versions.variant, time.time(), repeats)
        await store.commit(
            [ADOPTED_FILES.put(setup_key(target), seed), labels_changed(target.name)]
        )
    print(f"Adopted {len(items):,} rows as evidence; see /classifiers/{target.name}.")
