"""The whole of Li et al. (2025): five runs in one folder, and a report that draws on them all."""

from pathlib import Path
from typing import Any

import numpy as np

from _multisensory.cache import use_compilation_cache
from _multisensory.errors import InputError
from _multisensory.files import write_table
from _multisensory.folder import ResultFolder
from jaxrecal._analyses.paper import COMPARED, LEVEL, VARIANT, WINNER, Reproduction, among_kept
from jaxrecal._data.records import SIGN_CONVENTION, Study
from jaxrecal._planning import recover_models, recover_parameters
from jaxrecal._report.paper import write_reproduction
from jaxrecal._workflows import compare, describe

# The simulated participants for each model, and for the parameters.
_SIMULATED, _FEW_SIMULATED = (10, 30), (2, 6)


def _check(study: Study) -> None:
    for label, data in study.items():
        adapters = [block.adapter_soa for block in data.blocks if block.phase == "post"]
        if not 0 < len(adapters) < len(data.blocks) or np.isnan(adapters).any():
            raise InputError(
                "The paper's analyses need pre-tests, and post-tests with known adapters, which "
                f"participant {label} lacks. See `jaxrecal check`, or use `jaxrecal describe`."
            )


def reproduce(study: Study, out: Path, *, quick: bool, seed: int, **runner: Any) -> Reproduction:
    """Each run has a folder inside `out`, from which it resumes. A quick one can be completed."""
    _check(study)
    how: dict[str, Any] = {"paper": True, "level": LEVEL, "seed": seed, **runner}
    each, for_parameters = _FEW_SIMULATED if quick else _SIMULATED
    outputs = ["published.csv"]
    with use_compilation_cache(), ResultFolder(out, command="reproduce", outputs=outputs) as folder:
        folder.record({"seed": seed})
        fitted = compare(study, [*COMPARED, VARIANT], out=out / "compare", **how)
        if not fitted.kept:
            page = out / "compare" / "report.html"
            raise InputError(f"No participant has a valid fit of every model. {page} says why.")
        kept = {label: study[label] for label in fitted.kept}
        description = describe(kept, out=out / "describe", **how)
        how |= {"parameters_from": among_kept(fitted, fitted.models)}
        found = Reproduction(
            fitted,
            description,
            recover_models(out=out / "recover-models", participants=each, **how),
            recover_models(
                [WINNER, VARIANT], out=out / "recover-variant", participants=each, **how
            ),
            recover_parameters(
                WINNER, out=out / "recover-parameters", participants=for_parameters, **how
            ),
        )
        write_table(found.published, out / outputs[0])
        settings = {"set-up": "as published", "quick": quick, "seed": seed, "level": LEVEL}
        write_reproduction(out, found, settings | {"sign": SIGN_CONVENTION})
    return found
