"""`branchwise labels`."""

from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from audits.report.words import plural
from policies.taxonomy import loosen
from service.config.schema import Config
from service.engine.predictor import Predictor
from service.engine.snapshot import load_snapshot
from service.errors import SetupError
from service.files.writing import create, json_line, separator_for, table_line
from service.migrations.opening import opened
from service.store import index
from service.store.base import Store
from service.store.decisions import read_decisions, with_labels
from service.store.finding import find_store
from service.store.label_maps import LabelMaps

_COLUMNS = ("text", "label", "id", "reference", "labelled_by", "labelled_at")


async def write_labels(
    config: Config, data_dir: Path, name: str | None, out: Path, none: str | None
) -> None:
    predictor, separator = load_snapshot(config).predictor(name), separator_for(out)
    if none is not None and loosen(none) in {
        loosen(leaf.name) for leaf in predictor.taxonomy.leaves
    }:
        raise SetupError(f'"{none}" is one of the labels; give --none another word')
    columns = [*dict.fromkeys([*_COLUMNS, *predictor.gates, *config.segments])]
    left_out, written, shortened = Counter[str](), 0, 0
    async with opened(find_store(config, data_dir, must_exist=True)) as store:
        with create(out) as file:
            file.write(table_line(columns, separator) if separator else b"")
            async for row in _rows(store, predictor, none, left_out):
                if separator:
                    # A cell can't hold an object, so write the text that the embedded model reads
                    # from it.
                    cells = row | {"text": predictor.text_read(row["text"])}
                    file.write(table_line(map(cells.get, columns), separator))
                    shortened += not isinstance(row["text"], str)
                else:
                    file.write(json_line(row))
                written += 1
    print(f"Wrote {plural(written, 'label')} to {out}. It holds inputs, so keep it private.")
    if shortened:
        print(
            f"Of {plural(shortened, 'input')} with fields or turns, it has only the part that is "
            "read. A .jsonl file keeps them whole."
        )
    for cause, count in left_out.items():
        print(f"Left out {count:,}: {cause}.")


async def _rows(
    store: Store, predictor: Predictor, none: str | None, left_out: Counter[str]
) -> AsyncIterator[dict[str, Any]]:
    """Yield a row for each labelled decision, oldest first, and count those `left_out` by cause.

    Each label is translated into the present taxonomy.
    """
    taxonomy, maps = predictor.taxonomy, LabelMaps(store, predictor.name, predictor.taxonomy)
    ids = sorted(
        [
            decision_id
            async for decision_id in index.tagged(
                store, [index.pool(predictor.name, index.LABELLED)]
            )
        ]
    )
    async for decisions in read_decisions(store, ids):
        for record in await with_labels(store, decisions):
            decision, feedback = record.decision, record.feedback
            if not feedback:
                continue
            if (path := await maps.truth(decision, feedback)) is None:
                left_out["their labels must be reviewed again after an edit"] += 1
            elif decision.input is None:
                left_out["their inputs were not kept"] += 1
            elif not path and none is None:
                left_out['they are "none of these", which --none VALUE includes'] += 1
            else:
                label = taxonomy.label(taxonomy.leaf(path)) if path else none
                given = (
                    decision.id,
                    decision.reference,
                    feedback.by,
                    f"{feedback.time:%Y-%m-%dT%H:%M:%SZ}",
                )
                row = dict(zip(_COLUMNS, (decision.input, label, *given), strict=True))
                yield row | {
                    key: value
                    for key, value in (decision.segments | feedback.gates).items()
                    if key not in row
                }
