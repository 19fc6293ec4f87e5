"""Drawing a report's figures into files. A command shares them out over the cores."""

from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from loky import cpu_count

from _multisensory.files import atomic_path
from _multisensory.process import DRAWING_PROCESSES
from _multisensory.workers import ProcessWorker

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Drawing: TypeAlias = "partial[Figure]"

_DPI = 200
_MAX_PIXELS = 12e6
# A helper takes about as long to start as two figures take to draw.
_FIGURES_BEFORE_HELP = 2


class Picture(NamedTuple):
    """A figure as a page shows it."""

    png: bytes
    inches_wide: float


def draw_all(drawings: Mapping[str, Drawing], folder: Path) -> dict[str, Picture]:
    """Write each figure as `<name>.png` and `.pdf`."""
    calls = {name: partial(_draw, drawing, folder, name) for name, drawing in drawings.items()}
    waiting, pictures = deque(calls), {}
    count = min((DRAWING_PROCESSES.get() or cpu_count()) - 1, len(calls) - _FIGURES_BEFORE_HELP)
    helpers = [ProcessWorker(d.func.__module__) for d in list(drawings.values())[: max(count, 0)]]

    def turns() -> Iterator[str]:
        with suppress(IndexError):
            while True:
                yield waiting.popleft()

    def feed(helper: ProcessWorker) -> None:
        helper.run(int)  # It takes no figure until it has started.
        for name in turns():
            pictures[name] = helper.run(calls[name]).result

    with ThreadPoolExecutor(max(count, 1)) as pool:
        try:
            fed = pool.map(feed, helpers)
            for name in turns():
                pictures[name] = calls[name]()
            list(fed)
        finally:
            waiting.clear()
            for helper in helpers:
                helper.stop()
    # What a helper failed at is done here, where its error can be raised.
    return {name: pictures[name] or call() for name, call in calls.items()}


def _draw(drawing: Drawing, folder: Path, name: str) -> Picture:
    """Write the PNG and the PDF from one pass of layout."""
    import matplotlib

    figure = drawing()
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
