"""`branchwise export` and `branchwise import`."""

import sys
from pathlib import Path

from service.config.schema import Config
from service.errors import SetupError
from service.migrations.opening import opened
from service.store.finding import find_store
from service.transfer.exports import export_store, import_store


async def export_to(config: Config, data_dir: Path, path: Path) -> None:
    async with opened(find_store(config, data_dir, must_exist=True)) as store:
        try:
            if str(path) == "-":
                count = await export_store(store, sys.stdout.buffer)
            else:
                with _create_private(path).open("wb") as file:
                    count = await export_store(store, file)
        except OSError as error:
            raise SetupError(f"{path}: {error.strerror}; choose another file") from None
    print(f"Exported {count:,} documents. They hold inputs, so keep them private.", file=sys.stderr)


async def import_from(config: Config, data_dir: Path, path: Path, *, restore_missing: bool) -> None:
    async with opened(find_store(config, data_dir)) as store:
        imported = await import_store(store, path, restore_missing=restore_missing)
    print(f"Added {imported.added:,} documents; {imported.same:,} were there already.")
    if imported.conflicting:
        print(f"Documents that differ from the store's, which were kept: {imported.conflicting:,}.")
    if imported.erased:
        print(f"{imported.erased:,} stored decisions were erased, as they had been in the export.")
    if imported.perhaps_erased:
        print(
            f"Left out: {imported.perhaps_erased:,} of the export's decisions that this store "
            "lacks. They may have been erased under 0.1.0, which kept no record of that. If they "
            "were not, run this again with --restore-missing."
        )
    if imported.superseded:
        print(f"Documents left out as erased, or as no longer waiting: {imported.superseded:,}.")


def _create_private(path: Path) -> Path:
    path.touch(mode=0o600, exist_ok=False)
    return path
