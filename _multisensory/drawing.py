"""Drawing a report's figures into files. A command shares them out over the cores."""

import warnings
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from _multisensory.command import own_processes
from _multisensory.files import atomic_path
from _multisensory.job import Job
from _multisensory.local import run_on
from _multisensory.workers import ProcessWorker, ThreadWorker, Worker

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Drawing: TypeAlias = "partial[Figure]"

_DPI = 200
_MAX_PIXELS = 12e6
# A helper takes about as long to start as two figures take to draw.
_FIGURES_BEFORE_HELP = 2
# For the letters that Matplotlib's own font lacks: fonts of Windows, macOS and Linux.
_SPARE_FONTS = (
    "Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Arial Unicode MS", "Noto Sans CJK JP",
)  # fmt: skip


class Picture(NamedTuple):
    """A figure as a page shows it."""

    png: bytes
    inches_wide: float


def draw_all(drawings: Mapping[str, Drawing], folder: Path) -> dict[str, Picture]:
    """Write each figure as `<name>.png` and `.pdf`."""
    jobs = [Job((name,), partial(_draw, one, folder, name), {}) for name, one in drawings.items()]
    drawn = {}
    if (helpers := min(own_processes() - 1, len(jobs) - _FIGURES_BEFORE_HELP)) > 0:
        team: list[Worker] = [ThreadWorker(), *(ProcessWorker.borrow() for _ in range(helpers))]
        with closing(run_on(team, jobs)) as outcomes:
            drawn = {outcome.name: outcome.result for outcome in outcomes}
    # What failed above is done here too, where its error can be raised.
    return {job.name[0]: drawn.get(job.name) or job.run() for job in jobs}


def _draw(drawing: Drawing, folder: Path, name: str) -> Picture:
    """Draw a figure. A letter that no font has becomes a box; the tables have it in full."""
    import matplotlib
    from matplotlib.font_manager import fontManager

    spare = [font for font in _SPARE_FONTS if font in fontManager.get_font_names()]
    fonts = [*matplotlib.rcParams["font.family"], *spare]
    with warnings.catch_warnings(), matplotlib.rc_context({"font.family": fonts}):
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        return _save(drawing(), folder, name)


def _save(figure: "Figure", folder: Path, name: str) -> Picture:
    """Write the PNG and the PDF from one pass of layout."""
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
        with atomic_path(folder / f"{name}.png") as file:
            figure.savefig(file, dpi=dpi, pil_kwargs={"compress_level": 3})
        with atomic_path(folder / f"{name}.pdf") as file:
            figure.savefig(file, dpi=dpi, metadata={"CreationDate": None})
    return Picture((folder / f"{name}.png").read_bytes(), figure.get_figwidth())
