"""What the two commands share: error messages, the runner's options, and printed tables."""

from __future__ import annotations

import errno
import io
import sys
from typing import TYPE_CHECKING, Any

import click

from _multisensory.cache import use_compilation_cache
from _multisensory.errors import InputError
from _multisensory.process import collect_garbage_rarely

if TYPE_CHECKING:
    from pandas import DataFrame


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


def exit_unless_ok(problems: int, first: str = "") -> None:
    """End with status 3, if there are results that are not ok."""
    if problems:
        detail = first and f" The first: {first}"
        click.echo(f"Results that are not ok: {problems}. The report has each.{detail}", err=True)
        click.get_current_context().exit(3)


def own_processes() -> int:
    """How many processes the running command may use. A Python caller has its own alone."""
    from loky import cpu_count

    context = click.get_current_context(silent=True)
    if not context or not isinstance(context.find_root().command, Commands):
        return 1
    return context.params.get("workers") or cpu_count()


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
