"""The options that both commands have, and the callbacks that parse them."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click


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


def several(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """One decorator for these options, in this order."""
    return lambda command: reduce(lambda f, option: option(f), reversed(options), command)


def folder_option(**default: Any) -> Callable[[Any], Any]:
    """`--out`, which is required unless it has a `default`."""
    return click.option(
        "--out", type=PATH, metavar="DIR", required=not default, show_default=True, **default,
        help="The folder for the results. The same command again resumes.",
    )  # fmt: skip


PATH = click.Path(path_type=Path)
out_folder = folder_option()
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True,
    help="The same seed gives the same results.",
)  # fmt: skip
runner_options = several(
    click.option(
        "--workers", type=click.IntRange(min=1), help="Jobs at a time.  [default: one per core]"
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address."),
    seed_option,
)
level_option = click.option(
    "--level", default=0.9, show_default=True, help="The probability inside intervals."
)
parameter_options = several(
    click.option(
        "--prior", "priors", metavar="NAME=A,B,C,D", multiple=True, callback=assignments,
        help="A prior's lower, plausible lower, plausible upper and upper bound. Repeatable.",
    ),
    click.option(
        "--fix", "fixed", metavar="NAME=VALUE", multiple=True, callback=assignments,
        help="Fix a parameter. Repeatable.",
    ),
)  # fmt: skip
