"""The choice of engine: how the shift's mean and sd after an exposure are found."""

from dataclasses import dataclass

from _multisensory.checks import checked_numbers
from _multisensory.errors import InputError
from jaxrecal._likelihood.monte_carlo import Draws, draws_from_seed

RUNS = 1000
MAX_RUNS = 200_000


@dataclass(frozen=True)
class Engine:
    """An engine, with its simulated exposures per session. `moments` has none."""

    name: str
    runs: int

    @classmethod
    def named(cls, name: str, runs: int = RUNS) -> "Engine":
        """The engine that a user's options mean."""
        if name == MOMENTS.name:
            return MOMENTS
        if name != MONTE_CARLO.name:
            raise InputError(f"Unknown engine {name!r}. The engines are moments and monte-carlo.")
        return cls(name, int(checked_numbers("runs", runs, 2, MAX_RUNS, whole=True)[0]))

    def draws(self, exposures: int, seed: int) -> Draws | None:
        """Its randomness for this many (padded) exposures, by which the kernels know it."""
        return draws_from_seed(seed, self.runs, exposures) if self.runs else None


MOMENTS = Engine("moments", 0)
MONTE_CARLO = Engine("monte-carlo", RUNS)
