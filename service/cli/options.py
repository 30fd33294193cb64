"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DATA_DIR = Path(".branchwise")

ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", help="The config file.", show_default="the bundled example"),
]
ClassifierName = Annotated[
    str | None,
    typer.Option("--classifier", help="Which classifier or pipeline, where there are several."),
]
DataDir = Annotated[
    Path,
    typer.Option("--data-dir", envvar="BRANCHWISE_DATA_DIR", help="Where SQLite keeps its files."),
]
DataFile = Annotated[Path, typer.Argument(help="A CSV, TSV or JSON Lines file.")]
JsonOut = Annotated[Path | None, typer.Option("--json", help="Write the figures here.")]
HtmlOut = Annotated[
    Path | None, typer.Option("--html", help="Write the page here, and the JSON beside it.")
]
Concurrency = Annotated[
    int | None,
    typer.Option(min=1, max=256, help="Rows at once.", show_default="8; 1 on Laya and local"),
]
