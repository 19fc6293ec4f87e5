"""Where each block finds each value: in a free parameter, or in a constant."""

from dataclasses import dataclass
from functools import cached_property

from jaxrecal._data.records import TASKS, Block, Data
from jaxrecal._likelihood.model import Model, Stage
from jaxrecal._likelihood.parameters import labelled
from jaxrecal._observer.variation import VARIATION

Source = str | float
"""Where a value comes from: the label of a free parameter, or a constant."""
ValueSet = tuple[tuple[str, Source], ...]


@dataclass(frozen=True)
class Sources:
    """Decides where each block finds each value."""

    model: Model
    data: Data
    exposure: bool
    """Whether there is an exposure phase."""

    @cached_property
    def _idle(self) -> set[str]:
        """Parameters that these data have no use for."""
        posts = any(block.phase == "post" for block in self.data.blocks)
        idle = set() if posts else {"sd_effect", "post_window"}
        if self.model.history and not self.data.exposed:
            idle |= {"learning_rate", "leak"}
        elif self.model.history and not self.model.history.leak and not self.exposure:
            idle.add("learning_rate")
        return idle if "order" in self.data.tasks else idle | {"guess"}

    @cached_property
    def _baselines(self) -> set[str]:
        """The conditions that have a pre-test of their own."""
        return {block.condition for block in self.data.blocks if block.phase == "pre"}

    def __call__(self, block: Block, stage: Stage) -> ValueSet:
        return tuple((k, self._of(name, block, stage)) for k, name in self.model.sources.items())

    def _of(self, name: str, block: Block, stage: Stage) -> Source:
        model = self.model
        if (
            name == "p_common"
            and "learning_rate" in self._idle
            and "fast_p_common" in model.sources
        ):
            # Alone, the fast state's own value sets the bounds.
            return model.fixed.get("fast_p_common", model.fixed.get(name, "fast_p_common"))
        if name == model.per_session and block.phase == "post":
            return labelled(name, block.label)
        if name == "widening" == model.per_session:
            return 0.0
        if name in model.fixed:
            return model.fixed[name]
        if name not in model.reads[stage] or name in self._idle:
            return 0.0 if name in (*VARIATION, "learning_rate", "leak") else 0.5
        if model.per_session == "all":
            order = block.task == TASKS.index("order")
            if name == "criterion" and order.all():  # One curve cannot show a window.
                return 0.0
            mixed = order.any() and not order.all()
            return 0.5 if name == "guess" and not mixed else labelled(name, block.label)
        # A descriptive model would otherwise take a difference between baselines for an effect.
        own_baseline = model.descriptive and name == "bias" and block.condition in self._baselines
        if block.condition and (own_baseline or model.varying.get(name) in (stage, "both")):
            return labelled(name, block.condition)
        return name
