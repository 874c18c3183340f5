"""The `posterity` command. Each subcommand imports what it needs when it runs, so that `--help` is instant."""

import gc
import os
import sys
import warnings

import typer

from posterity.commands import catalog, fitting, information, predicting, tour
from posterity.tables.errors import PosterityError

app = typer.Typer(
    help="Bayesian models with exact answers, honest comparisons and a report to hand on.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    fitting.report,
    fitting.fit,
    fitting.compare,
    predicting.predict,
    information.info,
    catalog.models,
    tour.chapter,
):
    app.command()(command)


def entry() -> None:
    """The installed script. Importing the libraries makes millions of objects and no garbage, so collect rarely."""
    gc.set_threshold(200_000)
    try:
        main()
    finally:
        gc.freeze()


def main() -> None:
    """Run the command. Bad input exits with 2 and a message."""
    warnings.filterwarnings("ignore", module="posterity", category=UserWarning)  # A fit's notes say the same.
    try:
        app(prog_name="posterity")
    except PosterityError as error:
        from posterity.commands.output import note

        note(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        print("Error: out of memory. Use fewer rows, columns or draws.", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
