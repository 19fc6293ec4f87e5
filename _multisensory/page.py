"""The report: one HTML file that opens offline, and its figures as files to publish."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from _multisensory.drawing import Drawing, Picture, draw_all
from _multisensory.files import StrPath, atomic_path, safe_name, write_table
from _multisensory.formatting import format_columns, in_words
from _multisensory.manifest import result_versions

if TYPE_CHECKING:
    from pandas import DataFrame

_OPEN_ROWS = 15
"""A longer table starts folded."""
_PAGE_ROWS = 5000
"""Rows of a table that the page shows; the CSV file has them all."""


@dataclass(frozen=True)
class Section:
    """A part of the report. Blank lines in `text` part paragraphs; `name` names its files."""

    title: str
    text: str = ""
    name: str = ""
    figure: Drawing | None = None
    table: DataFrame | None = None


def write_report(
    folder: StrPath,
    *,
    title: str,
    finding: Sequence[str],
    sections: Sequence[Section],
    settings: Mapping[str, Any],
) -> Path:
    """Write `report.html`, and each figure as `figures/<name>.png` and `.pdf` beside its table."""
    import jinja2

    folder = Path(folder)
    names: list[str] = []
    for number, section in enumerate(sections, start=1):
        name = safe_name(section.name or "-".join(re.findall(r"[a-z0-9]+", section.title.lower())))
        names.append(safe_name(name, str(number)) if name in names else name)
    named = list(zip(sections, names, strict=True))
    pictures = draw_all({name: s.figure for s, name in named if s.figure}, folder / "figures")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("_multisensory", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html.jinja").render(
        title=title,
        finding=[finding] if isinstance(finding, str) else finding,
        sections=[_prepare(s, pictures.get(name), folder / "figures", name) for s, name in named],
        settings={key: _setting(value) for key, value in settings.items()},
        versions=result_versions(folder),
    )
    with atomic_path(folder / "report.html") as partial:
        partial.write_text(page, encoding="utf-8")
    return folder / "report.html"


def _prepare(section: Section, picture: Picture | None, figures: Path, name: str) -> dict[str, Any]:
    """Write a section's table, and return what the template shows of it."""
    view: dict[str, Any] = {
        "title": section.title,
        "name": name,
        "paragraphs": [part for part in section.text.split("\n\n") if part.strip()],
        "image": None,
        "table": None,
    }
    if picture:
        view["image"] = base64.b64encode(picture.png).decode()
        view["width"] = round(picture.inches_wide * 112)
    if section.table is not None:
        total = len(section.table)
        if section.figure is not None or total > _PAGE_ROWS:
            write_table(section.table, figures / f"{name}.csv")
        shown = section.table.head(_PAGE_ROWS)
        # Columns that have a name are a pivot's labels, which may be the user's own.
        ours = shown.columns.name is None
        columns = [
            replace(c, title=in_words(c.title)) if ours else c for c in format_columns(shown)
        ]
        view["table"] = {
            "columns": columns,
            "total": total,
            "shown": min(total, _PAGE_ROWS),
            "folded": total > _OPEN_ROWS,
        }
    return view


def _setting(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {_setting(item)}" for key, item in value.items()) or "none"
    if isinstance(value, list | tuple):
        return ", ".join(_setting(item) for item in value) or "none"
    return "none" if value is None else str(value)
