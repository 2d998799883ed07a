"""The `rtaformer` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import os
import signal
import sys
import warnings

import typer

from rtaformer.cli import data, models, predict, query, relations, score, train, watch
from rtaformer.cli.common import complain
from rtaformer.core.errors import InputError, Stopped, needs_pytorch

app = typer.Typer(
    help="Video in, a scene graph per frame out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    predict.predict,
    watch.watch,
    query.query,
    predict.demo,
    score.evaluate,
    score.compare,
    relations.submit,
    train.train,
    train.ablate,
    models.info,
    models.export,
    models.benchmark,
):
    app.command()(command)
app.add_typer(data.app, name="data")


def main() -> None:
    # Unwind on SIGTERM as on Ctrl-C, so that no half-written file is left.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # The Hub client would print each retry before our one message, and its bars into pipes.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # Pillow remarks on odd metadata, which is ignored, and on sizes, for which we have a limit and a message.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a console that lacks a name's letters
    try:
        with needs_pytorch("this command"):
            app(prog_name="rtaformer")
    except (InputError, OSError) as error:
        complain(error)
        sys.exit(1)
    except Stopped as stop:
        typer.echo(f"{stop} Give the same command to go on.", err=True)
        sys.exit(128 + stop.number)
