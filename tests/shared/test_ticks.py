"""No figure's tick labels run into each other."""

from itertools import pairwise

import numpy as np
import pytest

from _multisensory.plotting import panels


def spans(panel):
    low, high = panel.get_xlim()
    shown = [text for text in panel.get_xticklabels() if low <= text.get_position()[0] <= high]
    return [text.get_window_extent().intervalx for text in shown]


@pytest.mark.parametrize("size", [1e-4, 1e-3, 1, 1e5])
def test_numbers_of_any_size_stay_apart_and_upright_in_narrow_panels(size):
    figure, axes = panels(1, 4, size=(1.7, 1.5))
    for panel, ends in zip(axes.flat, np.random.default_rng(0).normal(size=(4, 2)), strict=True):
        panel.plot(size * ends, [0, 1])
        panel.locator_params(axis="x", nbins=8)
    figure.canvas.draw()
    for panel in axes.flat:
        assert len(spans(panel)) >= 2
        assert all(a[1] < b[0] for a, b in pairwise(spans(panel)))
        assert not panel.get_xticklabels()[0].get_rotation()


@pytest.mark.parametrize(("name", "angle"), [("a", 0), ("second day, ", 45)])
def test_names_are_all_kept_and_are_turned_only_if_they_must_be(name, angle):
    figure, axes = panels()
    axes[0, 0].set_xticks(range(6), [f"{name}{i}" for i in range(6)])
    figure.canvas.draw()
    assert [text.get_rotation() for text in axes[0, 0].get_xticklabels()] == [angle] * 6
