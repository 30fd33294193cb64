"""The `branchwise` command. Each subcommand imports what it needs, so that `--help` is quick."""

import asyncio
import io
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from policies.rules import Rule
from service import VERSION
from service.cli.options import (
    DATA_DIR,
    ClassifierName,
    Concurrency,
    ConfigFile,
    DataDir,
    DataFile,
    Details,
    HtmlOut,
    JsonOut,
    LabelColumns,
    NoneLabel,
    Sheet,
    TextColumns,
)
from service.config.loading import load_config
from service.errors import BranchwiseError, SetupError
from service.files.datasets import Columns

app = typer.Typer(
    help="Coherent hierarchical routing with decision models.",
    no_args_is_help=True,
    add_completion=False,
    # Typer's tracebacks would print local variables, which include inputs and keys.
    pretty_exceptions_enable=False,
)


def main() -> None:
    # If the terminal can't encode a character of a label, print an escape instead of failing.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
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
def init(
    data: Annotated[
        Path | None,
        typer.Argument(help="A CSV, TSV, Excel or JSON Lines file, of labelled or raw messages."),
    ] = None,
    text: TextColumns = None,
    label: LabelColumns = None,
    none: NoneLabel = None,
    sheet: Sheet = None,
    group: Annotated[
        bool, typer.Option("--group", help="Propose parents for labels that have none.")
    ] = False,
    discover: Annotated[
        bool, typer.Option("--discover", help="Propose a taxonomy for messages with no labels.")
    ] = False,
    taxonomy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Start from this tree, with no labels.")
    ] = None,
) -> None:
    """Start a project here, from a labelled file, from raw messages or from a tree alone."""
    from service.cli.init import discover_project, start_from_taxonomy, start_project

    columns = Columns(text or (), label or (), none, sheet)
    if discover and taxonomy:
        raise SetupError("--discover proposes a taxonomy, and --taxonomy gives one; choose one")
    if (discover or taxonomy) and (label or none or group):
        raise SetupError("--label, --none and --group are for a labelled file; leave them out")
    if taxonomy:
        start_from_taxonomy(taxonomy, data, columns)
    elif not data:
        raise SetupError("give a labelled file, raw messages with --discover, or --taxonomy FILE")
    elif discover:
        discover_project(data, columns)
    else:
        start_project(data, columns, group=group)


@app.command()
def serve(
    config: ConfigFile = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Serving processes.")] = 1,
    data_dir: DataDir = DATA_DIR,
    jobs: Annotated[
        bool | None,
        typer.Option(help="Run jobs in a subprocess.", show_default="on SQLite, not on Redis"),
    ] = None,
    drain: Annotated[
        int, typer.Option(min=0, help="Seconds to go on serving, but not ready, after SIGTERM.")
    ] = 1,
    allow_anonymous: Annotated[
        bool, typer.Option("--allow-anonymous", help="Serve beyond loopback with no keys.")
    ] = False,
) -> None:
    """Serve /classify over HTTP."""
    if workers > 1 and sys.platform != "linux":
        print("warning: only Linux shares a port among processes, so one serves", file=sys.stderr)
        workers = 1
    with ExitStack() as stack:
        if workers > 1:
            # prometheus-client reads this when it is imported, which the imports below do.
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="branchwise-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        from service.cli.store_status import refuse_misconfigured_redis
        from service.deployment.files import Deployment
        from service.web import server

        deployment = Deployment.read(config)
        asyncio.run(refuse_misconfigured_redis(deployment.config, data_dir))
        jobs = not deployment.config.store if jobs is None else jobs
        options = server.ServeOptions(host, port, workers, data_dir, jobs, drain, allow_anonymous)
        server.serve(deployment, options)


@app.command()
def check(
    config: ConfigFile = None,
    live: Annotated[
        bool, typer.Option("--live", help="Ask each backend about ten harmless questions.")
    ] = False,
    details: Details = False,
    data_dir: DataDir = DATA_DIR,
) -> None:
    """Validate the config and its store, and print the costs and what becomes of the labels."""
    from service.cli.check import describe

    describe(load_config(config), data_dir, live=live, details=details)


@app.command()
def classify(
    given: Annotated[
        str | None,
        typer.Argument(metavar="[TEXT]", help="The input, or - to read it from standard input."),
    ] = None,
    file: Annotated[Path | None, typer.Option(help="Route each row of this file.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="A new .csv, .tsv or .jsonl file, for --file's rows.")
    ] = None,
    config: ConfigFile = None,
    classifier: ClassifierName = None,
    rule: Annotated[Rule | None, typer.Option(help="Replaces the policy's rule.")] = None,
    segment: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="May be repeated.")
    ] = None,
    text: TextColumns = None,
    label: LabelColumns = None,
    none: NoneLabel = None,
    sheet: Sheet = None,
    concurrency: Concurrency = None,
    data_dir: DataDir = DATA_DIR,
) -> None:
    """Route one text and print the decision as JSON, or route a file. No input is stored."""
    from service.cli.classify import classify_once, read_pairs
    from service.cli.classify_file import FileRouting

    segments = read_pairs(segment or [])
    if given is not None and not (file or out):
        given = sys.stdin.read() if given == "-" else given
        asyncio.run(classify_once(load_config(config), data_dir, given, classifier, rule, segments))
    elif given is None and file and out:
        if not config:
            print(
                "There is no branchwise.yaml here, so the bundled example is used.", file=sys.stderr
            )
        columns = Columns(text or (), label or (), none, sheet)
        command = FileRouting(file, out, columns, classifier, rule, segments, concurrency)
        asyncio.run(command.run(load_config(config), data_dir))
    else:
        raise SetupError("give either a text, or --file IN with --out OUT")


@app.command()
def evaluate(
    data: DataFile,
    config: ConfigFile = None,
    classifier: ClassifierName = None,
    json: JsonOut = None,
    html: HtmlOut = None,
    min_accuracy: Annotated[
        float | None, typer.Option(min=0, max=1, help="Fail if what is served is less accurate.")
    ] = None,
    max_error: Annotated[
        float | None, typer.Option(min=0.001, max=0.5, help="Find a threshold for this error.")
    ] = None,
    wordings: Annotated[
        bool, typer.Option("--wordings", help="Compare the paper and described wordings.")
    ] = False,
    audit: Annotated[
        bool, typer.Option("--audit", help="Run the order and repeat audits too.")
    ] = False,
    previous: Annotated[
        Path | None, typer.Option(help="The JSON of an earlier evaluation, to compare with.")
    ] = None,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Store the rows as evidence for auto and max_error.")
    ] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Drop the answers of an unfinished run.")
    ] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Ask only about the rows that failed in the last run.")
    ] = False,
    text: TextColumns = None,
    label: LabelColumns = None,
    none: NoneLabel = None,
    sheet: Sheet = None,
    concurrency: Concurrency = None,
    details: Details = False,
    data_dir: DataDir = DATA_DIR,
) -> None:
    """Score every rule on a labelled file, and say which to serve."""
    from service.cli.evaluate import EvaluateCommand

    command = EvaluateCommand(
        data,
        classifier,
        min_accuracy,
        max_error,
        wordings,
        audit,
        previous,
        adopt,
        fresh,
        retry,
        concurrency,
        Columns(text or (), label or (), none, sheet),
        details,
    )
    asyncio.run(command.run(load_config(config), data_dir, json, html))


@app.command()
def compare(
    against: Annotated[Path, typer.Option(help="The old config.")],
    config: Annotated[Path, typer.Option(help="The new config.")],
    data: Annotated[
        Path | None,
        typer.Argument(help="A file of rows.", show_default="the stored labels"),
    ] = None,
    classifier: ClassifierName = None,
    traffic: Annotated[
        bool, typer.Option("--traffic", help="Use recent decisions, although there are labels.")
    ] = False,
    rows: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="The most rows to ask about.",
            show_default="a whole file, 5,000 labels or 1,000 decisions",
        ),
    ] = None,
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Fail if the new config proves worse.")
    ] = False,
    json: JsonOut = None,
    html: HtmlOut = None,
    text: TextColumns = None,
    label: LabelColumns = None,
    none: NoneLabel = None,
    sheet: Sheet = None,
    concurrency: Concurrency = None,
    details: Details = False,
    data_dir: DataDir = DATA_DIR,
) -> None:
    """Score two configs on the same rows, and say what a change would fix and break."""
    from service.cli.compare import CompareCommand

    columns = Columns(text or (), label or (), none, sheet)
    command = CompareCommand(
        data, classifier, traffic, rows, fail_on_regression, concurrency, columns, details
    )
    asyncio.run(command.run(load_config(config), load_config(against), data_dir, json, html))


@app.command()
def audit(
    data: DataFile,
    config: ConfigFile = None,
    classifier: ClassifierName = None,
    json: JsonOut = None,
    html: HtmlOut = None,
    examples: Annotated[
        int | None,
        typer.Option(
            min=1, help="Inputs to audit, whatever it costs.", show_default="the config's"
        ),
    ] = None,
    text: TextColumns = None,
    label: LabelColumns = None,
    none: NoneLabel = None,
    sheet: Sheet = None,
    concurrency: Concurrency = None,
    data_dir: DataDir = DATA_DIR,
) -> None:
    """Run the order and repeat audits on a file of inputs."""
    from service.cli.audit import audit_file

    settings, columns = load_config(config), Columns(text or (), label or (), none, sheet)
    asyncio.run(
        audit_file(settings, data_dir, data, columns, classifier, examples, concurrency, json, html)
    )


@app.command()
def report(
    config: ConfigFile = None,
    classifier: ClassifierName = None,
    since: Annotated[str, typer.Option(help="How far back, such as 12h or 7d.")] = "1d",
    json: JsonOut = None,
    html: HtmlOut = None,
    details: Details = False,
    data_dir: DataDir = DATA_DIR,
) -> None:
    """Report on stored traffic, and add the report to /reports."""
    from service.cli.report import report_traffic

    asyncio.run(
        report_traffic(
            load_config(config), data_dir, classifier, since, json, html, details=details
        )
    )


@app.command()
def labels(
    out: Annotated[Path, typer.Argument(help="A new .csv, .tsv or .jsonl file.")],
    config: ConfigFile = None,
    classifier: ClassifierName = None,
    none: Annotated[
        str | None,
        typer.Option("--none", metavar="VALUE", help='Include "none of these", with this label.'),
    ] = None,
    data_dir: DataDir = DATA_DIR,
) -> None:
    """Write reviewers' labels as a file that `examples` and `evaluate` read."""
    from service.cli.labels import write_labels

    asyncio.run(write_labels(load_config(config), data_dir, classifier, out, none))


@app.command()
def topics(
    config: ConfigFile = None,
    classifier: ClassifierName = None,
    json: Annotated[bool, typer.Option("--json", help="Print what the route gives.")] = False,
    data_dir: DataDir = DATA_DIR,
) -> None:
    """Group the recent inputs that fit no label, and print the lines to add to the taxonomy."""
    from service.cli.topics import print_topics

    asyncio.run(print_topics(load_config(config), data_dir, classifier, as_json=json))


@app.command()
def worker(config: ConfigFile = None, data_dir: DataDir = DATA_DIR) -> None:
    """Run audits, reports and the other jobs."""
    from service.cli.store_status import refuse_misconfigured_redis
    from service.deployment.files import Deployment
    from service.deployment.worker_process import work

    deployment = Deployment.read(config)
    asyncio.run(refuse_misconfigured_redis(deployment.config, data_dir))
    work(deployment, data_dir)


@app.command()
def export(
    file: Annotated[Path, typer.Argument(help="A new file, or - for standard output.")],
    config: ConfigFile = None,
    data_dir: DataDir = DATA_DIR,
) -> None:
    """Write everything in the store to a file."""
    from service.cli.transfer import export_to

    asyncio.run(export_to(load_config(config), data_dir, file))


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="What `export` wrote.")],
    config: ConfigFile = None,
    data_dir: DataDir = DATA_DIR,
    restore_missing: Annotated[
        bool,
        typer.Option(
            "--restore-missing",
            help="Also add decisions by version 0.1.0 that this store lacks, and may have erased.",
        ),
    ] = False,
) -> None:
    """Add an export to the store. Nothing that is there is replaced."""
    from service.cli.transfer import import_from

    asyncio.run(import_from(load_config(config), data_dir, file, restore_missing=restore_missing))
