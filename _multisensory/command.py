"""What the two commands share: error messages, the runner's options, and printed tables."""

from __future__ import annotations

import errno
import io
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from _multisensory.cache import use_compilation_cache
from _multisensory.errors import InputError
from _multisensory.process import collect_garbage_rarely

if TYPE_CHECKING:
    from pandas import DataFrame

F = TypeVar("F", bound=Callable[..., Any])

_RESUME = "Results saved so far are kept: run the same command again to resume."


class Commands(click.Group):
    """A group of commands that end with one message where Python would print a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Windows writes redirected output in a code page, which lacks most letters.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            collect_garbage_rarely()
            with use_compilation_cache():
                return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly when a pager or `head` closes the output.
        except OSError as error:
            raise click.ClickException(_explain(error)) from error
        except KeyboardInterrupt:
            click.echo(f"\nInterrupted. {_RESUME}", err=True)
            ctx.exit(130)


def _explain(error: OSError) -> str:
    cause = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    return f"{cause} The disk is full, so free some space. {_RESUME}" if full else cause


def runner_options(command: F) -> F:
    """Add --workers, --scheduler and --seed."""
    seed = click.option(
        "--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True,
        help="The same seed gives the same results.",
    )  # fmt: skip
    scheduler = click.option(
        "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address."
    )
    workers = click.option(
        "--workers", type=click.IntRange(min=1),
        help="Jobs at a time.  [default: one per core]",
    )  # fmt: skip
    return workers(scheduler(seed(command)))


def own_processes() -> int:
    """How many processes the running command may use. A Python caller has its own alone."""
    from loky import cpu_count

    context = click.get_current_context(silent=True)
    if not context or not isinstance(context.find_root().command, Commands):
        return 1
    return context.params.get("workers") or cpu_count()


def comma_list(
    context: click.Context | None, parameter: click.Parameter | None, value: str | None
) -> tuple[str, ...] | None:
    """A click callback that turns "a, b" into ("a", "b"). An absent option stays None."""
    if value is None:
        return None
    items = tuple(item.strip() for item in value.split(",") if item.strip())
    if not items:
        raise click.BadParameter("give one or more names, separated by commas.")
    return items


def numbers(
    _: click.Context | None, __: click.Parameter | None, text: str | None
) -> list[float] | None:
    """A click callback for numbers separated by commas."""
    try:
        return None if text is None else [float(item) for item in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not numbers separated by commas.") from None


def assignments(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, Any]:
    """A click callback for a repeated `NAME=NUMBER` or `NAME=NUMBER,...`."""
    found = {}
    for text in texts:
        name, sign, value = text.partition("=")
        if not sign or not (values := numbers(context, option, value)):
            raise click.BadParameter(f"{text!r} is not of the form {option.metavar}.")
        found[name.strip()] = values[0] if len(values) == 1 else values
    return found


def print_table(table: DataFrame, *, title: str = "") -> None:
    """Print a table whole: a narrow terminal never cuts a label or a number short."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from _multisensory.formatting import format_columns

    columns = format_columns(table)
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        justify: Any = "right" if column.numeric else "left"
        grid.add_column(Text(column.title), justify=justify, max_width=80, overflow="fold")
    for row in zip(*(column.cells for column in columns), strict=True):
        grid.add_row(*map(Text, row))
    console = Console(width=10_000)
    if title:
        console.print(Text(title, style="bold"))
    console.print(grid)
