"""How a model meets one participant's data: its free parameters, and which block uses which."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from _multisensory.errors import InputError
from jaxrecal._data.records import Block, Data
from jaxrecal._likelihood.kernels import Packed, Wiring
from jaxrecal._likelihood.model import Model, Stage
from jaxrecal._likelihood.monte_carlo import Draws, draws_from_seed
from jaxrecal._likelihood.packed import Cells, Exposures, as_precision, block_bucket, bucket, padded
from jaxrecal._likelihood.parameters import Parameter

Source = str | float
"""Where a value comes from: the label of a free parameter, or a constant."""
_Set = tuple[tuple[str, Source], ...]


@dataclass(frozen=True, eq=False)
class Layout:
    """A model laid over a participant's blocks.

    Attributes:
        names: The free parameters' labels, in the order of the kernels' vector.
        width: That vector's padded length.
        test_sets: For each block, the parameter set that it is answered with.
        test_sources: For each such set, where its values come from.
        exposure_rows: For each block, its row among the exposures, or -1.
        saturated: What to add to the kernels' relative log likelihood.
    """

    model: Model
    data: Data
    names: tuple[str, ...]
    width: int
    test_sets: tuple[int, ...]
    test_sources: tuple[dict[str, Source], ...]
    exposure_rows: tuple[int, ...]
    packed: Packed
    saturated: float
    _on_device: dict[Any, Packed] = field(default_factory=dict)

    @cached_property
    def _rows(self) -> list[Parameter]:
        return [self.model.parameter(label) for label in self.names]

    def arrays(self, dtype: Any) -> Packed:
        """`packed` on the device. Ask for float64 only where it is enabled."""
        if dtype not in self._on_device:
            self._on_device[dtype] = as_precision(self.packed, dtype)
        return self._on_device[dtype]

    def draws(self, runs: int | None, seed: int) -> Draws | None:
        """The randomness of `monte-carlo` with this many runs. `moments` has none."""
        return draws_from_seed(seed, runs, len(self.packed.exposures.set)) if runs else None

    def scatter(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Parameter vectors to start from: plausible ones, and some from far into the ramps.

        A parameter has one value across its conditions and sessions, as a fit nearly does.
        """
        lower, low, high, upper = self.model.prior_bounds(self.names).T
        _, shared = np.unique([name.partition("[")[0] for name in self.names], return_inverse=True)
        depth = 0.8 * rng.random((count, 1)) ** 2
        least, greatest = low - depth * (low - lower), high + depth * (upper - high)
        return least + (greatest - least) * rng.random((count, len(shared)))[:, shared]

    def columns(self, params: Mapping[str, Any], *, stage: Stage | None = None) -> list[Any]:
        """The values of `names`. A plain name stands for each of its labels that is not given.

        With `stage`, parameters that play no part in it may be left out.
        """
        for name in set(params.keys()) - set(self.names):
            if (fixed := self.model.parameter(name).fixed) is not None:
                raise InputError(f"{name} is fixed at {fixed:g} in this model, so leave it out.")
            if "[" in name:
                raise InputError(f"These data have no {name}; they need {', '.join(self.names)}.")
        found = []
        for label in self.names:
            name = label if label in params else label.partition("[")[0]
            if name in params:
                found.append(params[name])
            elif stage and name not in self.model.reads[stage]:
                found.append(self.model.parameter(name).bounds[1])
            else:
                raise InputError(
                    f"{label} is missing: {self.model.name} needs {', '.join(self.names)}."
                )
        return found

    def matrix(self, params: Mapping[str, Any], *, stage: Stage | None = None) -> np.ndarray:
        """Checked parameters as one vector, or as a row for each member of a batch."""
        columns = self.columns(params, stage=stage)
        try:
            if not all(isinstance(column, float) for column in columns):
                columns = list(np.broadcast_arrays(*columns))
            matrix = np.array(columns, float).T
            if matrix.ndim > 2 or not matrix.size:
                raise ValueError
        except (TypeError, ValueError):
            raise InputError("Parameters are numbers, or flat arrays of one length.") from None
        ends = (matrix, matrix) if matrix.ndim == 1 else (matrix.min(0), matrix.max(0))
        for row, least, greatest in zip(self._rows, *(x.tolist() for x in ends), strict=True):
            row.check(least, greatest)
        return matrix


def session_label(block: Block) -> str:
    """What tells a post-test's own parameter from the others'."""
    return f"post {block.session}" + (f", {block.condition}" if block.condition else "")


def _source(
    model: Model, name: str, block: Block, stage: Stage, has_order: bool, baselines: set[str]
) -> Source:
    """`baselines` are the conditions that have a pre-test of their own."""
    parameter = model.parameter(name)
    if name == model.per_session and block.phase == "post":
        return f"{name}[{session_label(block)}]"
    if name == "widening" == model.per_session:
        return 0.0
    if parameter.fixed is not None:
        return parameter.fixed
    if name not in model.reads[stage] or (name == "guess" and not has_order):
        return 0.5
    # A descriptive model would otherwise take a difference between baselines for an effect.
    own_baseline = model.update is None and name == "bias" and block.condition in baselines
    if block.condition and (own_baseline or model.varying.get(name) in (stage, "both")):
        return f"{name}[{block.condition}]"
    return name


def _check(model: Model, data: Data) -> None:
    if not isinstance(data, Data):
        raise InputError("Give one participant's data, such as read_trials(path)['1'].")
    needs_adapter = model.update is not None or model.per_session == "widening"
    if needs_adapter and any(b.phase == "post" and np.isnan(b.adapter_soa) for b in data.blocks):
        raise InputError(
            f"{model.name} needs the adapter SOA, which participant {data.participant} lacks. Give "
            "it with --adapter-soa (adapter_soa= in Python), or use a bias-shift model."
        )
    if fixed := [name for name in model.varying if model.parameter(name).fixed is not None]:
        raise InputError(
            f"{fixed[0]} cannot both be fixed and differ by condition in {model.name}."
        )
    if model.varying and not data.conditions:
        raise InputError(
            f"{model.name} varies by condition, but participant {data.participant} has no "
            "condition labels. Add a condition column."
        )


def _merged(blocks: Sequence[Block]) -> Block:
    """Blocks with the same parameters and no shift are one block to the likelihood."""
    cells = np.concatenate([np.stack([b.task, b.soa], axis=1) for b in blocks])
    unique, index = np.unique(cells, axis=0, return_inverse=True)
    counts = np.zeros((len(unique), 3), int)
    np.add.at(counts, index, np.concatenate([b.counts for b in blocks]))
    return replace(blocks[0], task=unique[:, 0].astype(int), soa=unique[:, 1], counts=counts)


@lru_cache(maxsize=64)
def layout(model: Model, data: Data) -> Layout:
    """Lay `model` over `data`, or say why it cannot be."""
    _check(model, data)
    has_order = "order" in data.tasks
    baselines = {block.condition for block in data.blocks if block.phase == "pre"}
    sets: dict[Stage, dict[_Set, int]] = {"tests": {}, "exposure": {}}

    def set_of(block: Block, stage: Stage) -> int:
        sources = {
            k: _source(model, v, block, stage, has_order, baselines)
            for k, v in model.sources.items()
        }
        if model.per_session == "widening":
            sources["adapter_soa"] = float(block.adapter_soa) if block.phase == "post" else 0.0
        return sets[stage].setdefault(tuple(sources.items()), len(sets[stage]))

    test_sets = [set_of(block, "tests") for block in data.blocks]
    exposed = [i for i, b in enumerate(data.blocks) if model.update and b.phase == "post"]
    rows = dict(zip(exposed, range(len(exposed)), strict=True))
    shifted = [data.blocks[i] for i in exposed]
    exposure_sets = [set_of(block, "exposure") for block in shifted]
    still: dict[int, list[Block]] = {}
    for i, block in enumerate(data.blocks):
        if i not in rows:
            still.setdefault(test_sets[i], []).append(block)

    used = dict.fromkeys(s for stage in sets.values() for one in stage for _, s in one)
    order = [parameter.name for parameter in model.parameters]
    labels = (source for source in used if isinstance(source, str))
    names = sorted(labels, key=lambda s: (order.index(model.parameter(s).name), "[" in s))
    constants = [source for source in used if not isinstance(source, str)]
    width = bucket(len(names), 10)
    place: dict[Source, int] = {name: i for i, name in enumerate(names)}
    place |= {constant: width + i for i, constant in enumerate(constants)}

    read = tuple(sorted(dict(next(iter(sets["tests"])))))

    def indices(stage: Stage) -> Any:
        found = [dict(one) for one in sets[stage]]
        found += found[:1] * (block_bucket(len(found)) - len(found))
        return np.array([[place[one[name]] for one in found] for name in read], int)

    pool: Any = padded(np.array(constants, float), bucket(len(constants), 20))
    packed = Packed(
        Wiring(pool, indices("tests"), indices("exposure"), read),
        Cells.pack([_merged(blocks) for blocks in still.values()], list(still)),
        Cells.pack(shifted, [test_sets[i] for i in exposed]),
        Exposures.pack(
            [b.adapter_soa for b in shifted], [b.exposure_trials for b in shifted], exposure_sets
        ),
    )
    return Layout(
        model,
        data,
        tuple(names),
        width,
        tuple(test_sets),
        tuple(dict(one) for one in sets["tests"]),
        tuple(rows.get(i, -1) for i in range(len(data.blocks))),
        packed,
        packed.still.saturated() + packed.shifted.saturated(),
    )
