"""The arrays of a pytree by name, for files that hold data and no objects."""

from collections.abc import Mapping
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from _multisensory.errors import InputError

Tree = TypeVar("Tree")


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    """Every array in `tree`, under its path."""
    leaves = jax.tree.leaves_with_path(eqx.filter(tree, eqx.is_array))
    return {_name(path): np.asarray(leaf) for path, leaf in leaves}


def with_arrays(like: Tree, arrays: Mapping[str, np.ndarray]) -> Tree:
    """`like`, with each of its arrays replaced by the one of that name."""
    wanted = {name: array.shape for name, array in named_arrays(like).items()}
    if wanted != {name: array.shape for name, array in arrays.items()}:
        raise InputError("The saved arrays differ in name or shape from those of this Module.")
    return jax.tree.map_with_path(
        lambda path, leaf: jnp.asarray(arrays[_name(path)]) if eqx.is_array(leaf) else leaf, like
    )
