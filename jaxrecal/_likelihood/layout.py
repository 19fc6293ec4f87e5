"""How a model meets one participant's data: its free parameters, and which block uses which."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from _inference.branches import Branches
from _inference.calls import rows_per_piece
from _inference.prior import Prior
from _inference.problem import Problem
from _multisensory.errors import InputError
from jaxrecal._data.records import Block, Data
from jaxrecal._data.runs import Stretch, stretches
from jaxrecal._data.sequence import EXPOSURE, NO_ANSWER, TEST
from jaxrecal._likelihood.coordinates import BoundCoordinates
from jaxrecal._likelihood.engines import MOMENTS, Engine
from jaxrecal._likelihood.grouping import by_session, by_shift
from jaxrecal._likelihood.kernels import Likelihood, Packed, Wiring, numbers_per_row
from jaxrecal._likelihood.lanes import Lanes, Seats
from jaxrecal._likelihood.model import Model, Stage
from jaxrecal._likelihood.outline import Outline
from jaxrecal._likelihood.packed import Exposures, Slot, block_bucket, bucket, padded
from jaxrecal._likelihood.parameters import USUAL_EXPOSURE, Parameter, name_of
from jaxrecal._likelihood.sources import Source, Sources, ValueSet
from jaxrecal._observer.variation import VARIATION

# A piece shares its simulated noise, so the sampler needs many pieces to measure its error.
_LARGEST_SIMULATED = 64
_LOOSE = ("sigma_common", "sigma_separate", "fast_p_common")
_BENT = ("bias", "p_common", "learning_rate", "leak", "fast_rate", "retention")


@dataclass(frozen=True, eq=False)
class Layout:
    """A model laid over a participant's blocks.

    Attributes:
        names: The free parameters' labels, in the order of the kernels' vector.
        sources: For each block, where the values that it is answered with come from.
        places: For each block, its index among the packed blocks of all groups, flattened.
        exposure_rows: For each block, its row among the exposures, or -1.
        stretches: In a trial-by-trial model, the stimuli of each lane; and `seats`, their places.
    """

    model: Model
    data: Data
    names: tuple[str, ...]
    sources: tuple[dict[str, Source], ...]
    places: np.ndarray
    exposure_rows: np.ndarray
    packed: Packed
    stretches: Sequence[Stretch] = ()
    seats: Seats | None = None
    _problems: dict[Engine, Problem] = field(default_factory=dict)

    @cached_property
    def _rows(self) -> list[Parameter]:
        return [self.model.parameter(label) for label in self.names]

    @property
    def has_shift(self) -> bool:
        """Whether any block follows an update rule's exposure, so that the engine matters."""
        return bool(len(self.packed.exposures.set))

    @cached_property
    def exposure_length(self) -> float:
        """The median number of exposure trials, which sets the scale of a learning rate."""
        lengths = [block.exposure_trials for block in self.data.blocks if block.exposure_trials]
        return float(np.median(lengths)) if lengths else USUAL_EXPOSURE

    @cached_property
    def sessions(self) -> np.ndarray:
        """Each block's session, numbered. A shared pre-test is a session of its own."""
        return np.unique([block.session for block in self.data.blocks], return_inverse=True)[1]

    @cached_property
    def streams(self) -> np.ndarray:
        """For each (padded) exposure, the first that is the same run of trials.

        In a varying person, the post-tests of one session follow one exposure.
        """
        streams = np.arange(len(self.packed.exposures.set), dtype=np.int32)
        if self.model.observer.varies:
            own = self.sessions[self.exposure_rows >= 0]
            _, first, index = np.unique(own, return_index=True, return_inverse=True)
            streams[: len(own)] = first[index]
        return streams

    @cached_property
    def answered(self) -> tuple[np.ndarray, np.ndarray]:
        """In a trial-by-trial model, the seat and the lane of each answer, block after block."""
        assert self.seats
        parts = [
            np.stack([run.row, run.block, seat, 0 * seat + lane])[:, run.answer != NO_ANSWER]
            for lane, (run, seat) in enumerate(zip(self.stretches, self.seats.of, strict=True))
        ]
        found = np.hstack(parts)
        seat, lane = found[2:, np.lexsort(found[:2])]
        return seat, lane

    @cached_property
    def prior(self) -> Prior:
        """The prior of the free parameters."""
        bounds = self.model.prior_bounds(self.names, self.exposure_length)
        return Prior(self.names, bounds, tuple(map(name_of, self.names)))

    @property
    def _branches(self) -> Branches | None:
        """Very different percepts give the causal rule's fast state much the same updates."""
        loose, bent = (
            [i for i, label in enumerate(self.names) if name_of(label) in names]
            for names in (_LOOSE, _BENT)
        )
        return Branches(loose, bent) if self.model.history and loose else None

    def problem(self, engine: Engine = MOMENTS) -> Problem:
        """What the fitters see."""
        engine = engine if self.has_shift else MOMENTS
        if engine not in self._problems:
            observer, packed = self.model.observer, self.packed
            # Laplace's method, and a block's own curve, do not repay the finest accuracy.
            rough = observer.varies or self.model.per_session == "all"
            numbers = numbers_per_row(observer, packed, engine)
            self._problems[engine] = Problem(
                Likelihood(observer),
                packed,
                self.prior,
                self.data.trials,
                constant=sum(cells.saturated() for cells in packed.tests),
                width=bucket(len(self.names), 16),
                piece=rows_per_piece(numbers, _LARGEST_SIMULATED, 1)
                if engine.runs
                else rows_per_piece(numbers),
                noise=partial(engine.draws, len(packed.exposures.set)) if engine.runs else None,
                coordinates=BoundCoordinates.of(self.model, packed, self.prior),
                accuracy=0.1 if observer.history else 0.07 if rough else 0.03,
                branches=self._branches,
            )
        return self._problems[engine]

    def by_block(self, groups: Iterable[Any], batch: tuple[int, ...] = ()) -> Any:
        """From an array for each group of packed blocks to one with an entry for each block."""
        flat = [x.reshape(-1, *batch) for x in groups]
        return flat[0].__array_namespace__().concatenate(flat)[self.places]

    def to_packed(self, values: Any) -> Any:
        """The other way, for the one group of a model that has one. Padding repeats a block."""
        shape = self.packed.tests[0].set.shape
        blocks = np.zeros(np.prod(shape), int)
        blocks[self.places] = np.arange(len(self.places))
        return values[blocks.reshape(shape)]

    def without(self, session: str) -> "Layout":
        """With that session's answers not counted, and the same parameters, prior and code."""
        return _layout(self.model, self.data, session)

    def columns(self, params: Mapping[str, Any], *, stage: Stage | None = None) -> list[Any]:
        """The values of `names`. A plain name stands for each of its labels that is not given.

        With `stage`, parameters that play no part in it may be left out. One of the
        variation between sessions is zero if it is left out.
        """
        for name in set(params.keys()) - set(self.names):
            if (fixed := self.model.parameter(name).fixed) is not None:
                raise InputError(f"{name} is fixed at {fixed:g} in this model, so leave it out.")
            if name != name_of(name):
                raise InputError(f"These data have no {name}; they need {', '.join(self.names)}.")
        found = []
        for label in self.names:
            name = label if label in params else name_of(label)
            if name == "fast_p_common" and name not in params:
                name = "p_common"
            if name in params:
                found.append(params[name])
            elif name in VARIATION:
                found.append(0.0)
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


def _check(model: Model, data: Data, runs: Sequence[Stretch]) -> None:
    unknown = data.lacks_adapter
    if runs and model.update:
        unknown = any(np.isnan(run.soa[run.kind != TEST]).any() for run in runs)
    if model.needs_adapter and unknown:
        raise InputError(
            f"{model.name} needs the adapter SOA, which participant {data.participant} lacks. Give "
            "it with --adapter-soa (adapter_soa= in Python), or use describe. An adapter that "
            "changes within a session needs rows of exposure or top-ups, and --trial-by-trial."
        )
    if fixed := [name for name in model.varying if name in model.fixed]:
        raise InputError(
            f"{fixed[0]} cannot both be fixed and differ by condition in {model.name}."
        )
    if model.varying and not data.conditions:
        raise InputError(
            f"{model.name} varies by condition, but participant {data.participant} has no "
            "condition labels. Add a condition column."
        )


def layout(model: Model, data: Data) -> Layout:
    """Lay `model` over `data`, or say why it cannot be."""
    if not isinstance(data, Data):
        raise InputError(
            "Give one participant's data, such as read_trials(path)['1']. To fit a whole study, "
            "use compare(study, model)."
        )
    return _layout(model, data, None)


@lru_cache(maxsize=64)
def _layout(model: Model, data: Data, held_out: str | None) -> Layout:
    history = model.history
    runs = stretches(data, model.name) if history else []
    _check(model, data, runs)
    sources = Sources(model, data, any((run.kind == EXPOSURE).any() for run in runs))
    muted = [i for i, block in enumerate(data.blocks) if block.session == held_out]
    if muted:
        blocks = (
            replace(b, counts=0 * b.counts) if b.session == held_out else b for b in data.blocks
        )
        data = replace(data, blocks=tuple(blocks))
    sets: dict[Stage, dict[ValueSet, int]] = {"tests": {}, "exposure": {}}

    def set_of(block: Block, stage: Stage) -> int:
        return sets[stage].setdefault(sources(block, stage), len(sets[stage]))

    shifted = np.array([bool(model.update and (history or b.phase == "post")) for b in data.blocks])
    rows = np.where(shifted, np.cumsum(shifted) - 1, -1)
    slots = [
        Slot(b, set_of(b, "tests"), max(row, 0)) for b, row in zip(data.blocks, rows, strict=True)
    ]
    after = [data.blocks[i] for i in np.flatnonzero(shifted)]
    exposures = Exposures.pack(
        np.nan_to_num([block.adapter_soa for block in after]),
        [block.exposure_trials for block in after],
        [set_of(block, "exposure") for block in after],
    )

    used = dict.fromkeys(s for stage in sets.values() for one in stage for _, s in one)
    order = [parameter.name for parameter in model.parameters]
    labels = (source for source in used if isinstance(source, str))
    names = sorted(labels, key=lambda label: (order.index(name_of(label)), label not in order))
    constants = [source for source in used if not isinstance(source, str)]
    pool: Any = padded(np.array(constants, float), bucket(len(order) + 2, 20))
    place: dict[Source, int] = {constant: i for i, constant in enumerate(constants)}
    place |= {name: len(pool) + i for i, name in enumerate(names)}
    read = tuple(sorted(model.sources))

    def indices(stage: Stage) -> Any:
        found = [dict(one) for one in sets[stage]]
        found += found[:1] * (block_bucket(len(found)) - len(found))
        return np.array([[place[one[name]] for one in found] for name in read], int)

    in_sessions = model.observer.varies or history
    tests, places = by_session(slots) if in_sessions else by_shift(slots, shifted)
    seats = lanes = None
    if history:
        seats = Seats.find(runs, answered_only=not model.update)
        own = np.asarray(exposures.set)[rows] if model.update else 0 * rows
        where = (places, tests[0].set.shape)
        lanes = Lanes.pack(runs, seats, where, own, leak=history.leak and data.exposed, muted=muted)
    wiring = Wiring(pool, indices("tests"), indices("exposure"), read)
    packed = Packed(wiring, tests, exposures, Outline.of(tests[0]) if in_sessions else None, lanes)
    by_set = [dict(one) for one in sets["tests"]]
    of_blocks = tuple(by_set[slot.set] for slot in slots)
    return Layout(model, data, tuple(names), of_blocks, places, rows, packed, runs, seats)
