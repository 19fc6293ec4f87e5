"""The report: one HTML file that opens offline, and its figures as files to publish."""

from __future__ import annotations

import base64
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from _multisensory.files import StrPath, atomic_path, safe_name, write_table
from _multisensory.formatting import format_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_DPI = 200
_MAX_PIXELS = 12e6
_OPEN_ROWS = 15
"""A longer table starts folded."""
_PAGE_ROWS = 5000
"""Rows of a table that the page shows; the CSV file has them all."""
_PACKAGES = ("multisensory-jax", "jax", "jaxlib", "numpy", "scipy", "pandas", "matplotlib")


@dataclass(frozen=True)
class Section:
    """A part of the report. Blank lines in `text` part paragraphs; `name` names its files."""

    title: str
    text: str = ""
    name: str = ""
    figure: Figure | None = None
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
        sections=[
            _prepare(section, folder / "figures", name)
            for section, name in zip(sections, names, strict=True)
        ],
        settings={key: _setting(value) for key, value in settings.items()},
        versions={name: metadata.version(name) for name in _PACKAGES}
        | {"Python": platform.python_version()},
    )
    with atomic_path(folder / "report.html") as partial:
        partial.write_text(page, encoding="utf-8")
    return folder / "report.html"


def _prepare(section: Section, figures: Path, name: str) -> dict[str, Any]:
    """Write a section's files, and return what the template shows of it."""
    view: dict[str, Any] = {
        "title": section.title,
        "name": name,
        "paragraphs": [part for part in section.text.split("\n\n") if part.strip()],
        "image": None,
        "table": None,
    }
    if section.figure is not None:
        png = _save_figure(section.figure, figures, name)
        view["image"] = base64.b64encode(png).decode()
        view["width"] = round(section.figure.get_figwidth() * 112)
    if section.table is not None:
        total = len(section.table)
        if section.figure is not None or total > _PAGE_ROWS:
            write_table(section.table, figures / f"{name}.csv")
        columns = format_columns(section.table.head(_PAGE_ROWS))
        view["table"] = {
            "columns": columns,
            "total": total,
            "shown": min(total, _PAGE_ROWS),
            "folded": total > _OPEN_ROWS,
        }
    return view


def _save_figure(figure: Figure, folder: Path, name: str) -> bytes:
    """Write the PNG and the PDF from one pass of layout, and return the PNG."""
    import matplotlib

    engine = figure.get_layout_engine()
    dpi = min(_DPI, (_MAX_PIXELS / figure.get_size_inches().prod()) ** 0.5)
    # Journals ask for TrueType fonts. With a layout engine set, each save would draw twice.
    style: dict[Any, Any] = {
        "pdf.fonttype": 42,
        "savefig.bbox": None,
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,
    }
    with matplotlib.rc_context(style):
        if engine is not None:
            engine.execute(figure)
        figure.set_layout_engine(None)
        try:
            with atomic_path(folder / f"{name}.png") as partial:
                figure.savefig(partial, dpi=dpi, pil_kwargs={"compress_level": 3})
            with atomic_path(folder / f"{name}.pdf") as partial:
                figure.savefig(partial, dpi=dpi, metadata={"CreationDate": None})
        finally:
            figure.set_layout_engine(engine)
    return (folder / f"{name}.png").read_bytes()


def _setting(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {_setting(item)}" for key, item in value.items()) or "none"
    if isinstance(value, list | tuple):
        return ", ".join(_setting(item) for item in value) or "none"
    return "none" if value is None else str(value)
