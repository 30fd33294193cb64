"""The `branchwise` command. Each subcommand imports what it needs, so that `--help` is quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from policies.rules import Rule
from service import VERSION
from service.errors import BranchwiseError, InvalidRequest

app = typer.Typer(
    help="Coherent hierarchical routing with decision models.",
    no_args_is_help=True,
    add_completion=False,
    # Its tracebacks would print local variables, inputs and keys among them.
    pretty_exceptions_enable=False,
)

ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", help="The config file.", show_default="the bundled example"),
]
ClassifierName = Annotated[
    str | None, typer.Option("--classifier", help="Which one, where the config has several.")
]


def main() -> None:
    try:
        app()
    except BranchwiseError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"branchwise {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def serve(
    config: ConfigFile = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Serving processes.")] = 1,
) -> None:
    """Serve /classify over HTTP."""
    from service.config.loading import load_config
    from service.web import server

    server.serve(load_config(config), host, port, workers)


@app.command()
def check(config: ConfigFile = None) -> None:
    """Validate the config and its taxonomies, and print what a decision costs."""
    from service.cli.check import describe
    from service.config.loading import load_config

    describe(load_config(config))


@app.command()
def classify(
    text: Annotated[str, typer.Argument(help="The input, or - to read it from standard input.")],
    config: ConfigFile = None,
    classifier: ClassifierName = None,
    rule: Annotated[Rule | None, typer.Option(help="Replaces the policy's rule.")] = None,
    segment: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="May be repeated.")
    ] = None,
) -> None:
    """Make one decision, with no server, and print it as JSON."""
    from service.cli.classify import classify_once
    from service.config.loading import load_config
    from service.engine.messages import ClassifyRequest

    if not all("=" in pair for pair in segment or []):
        raise InvalidRequest("write a segment as NAME=VALUE, such as --segment tier=free")
    segments = dict(pair.split("=", 1) for pair in segment or [])
    request = ClassifyRequest(sys.stdin.read() if text == "-" else text, classifier, segments, rule)
    classify_once(load_config(config), request)
