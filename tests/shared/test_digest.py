"""Fingerprints are the same in every process, and follow every edit that matters."""

import os
import subprocess
import sys
from types import ModuleType

import jax
import numpy as np
import pandas as pd
import pytest

from _multisensory.digest import digest

SOURCE = """
import dataclasses, enum, functools, logging, math, threading, typing
import equinox as eqx, jax, jax.numpy as jnp, numpy as np

RATE = 0.5
WEIGHTS = np.array([1.0, 2.0])
ORDER = {"a": 1, "b": 2}
UNUSED = 1
LOG, LOCK = logging.getLogger("rule"), threading.Lock()

class Kind(enum.Enum):
    FAST = 11

class Pair(typing.NamedTuple):
    left: float = 12

@dataclasses.dataclass(frozen=True)
class Noise:
    sd: float

    @property
    def variance(self):
        return self.sd ** 2

class Net(eqx.Module):
    def __call__(self, x):
        return x + 13

class Plain:
    def __init__(self, gain):
        self.gain = gain

    @staticmethod
    def scale(x):
        return x * 14

@jax.jit
def helper(x):
    return jnp.tanh(x) * 3

@functools.cache
def count(n):
    return count(n - 1) if n else 15

def scaled(gain):
    return lambda x: gain * x

NOISE, PLAIN, SCALED, MAPPED = Noise(4.0), Plain(16), scaled(17), jax.vmap(lambda x: x + 18)
ACTIVATION, PARTIAL = jax.nn.relu, functools.partial(math.pow, 19)

def rule(x, lapse=0.02, *, floor=20):
    # A comment.
    used = LOG, LOCK, Kind.FAST, Pair(), Net(), PLAIN, SCALED, MAPPED, ACTIVATION, PARTIAL
    if str(x) in {"p", "q", "r"}:
        return [RATE * w for w in WEIGHTS], list(ORDER), count(2), used
    return helper(x) - NOISE.variance
"""


def rule_of(source, **names):
    namespace = {"__name__": "__main__", **names}
    exec(source, namespace)
    return namespace["rule"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("RATE = 0.5", "RATE = 0.6"),
        ("2.0])", "2.5])"),
        ('"a": 1, "b": 2', '"b": 2, "a": 1'),
        ("jnp.tanh", "jnp.sin"),
        ("* 3", "* 4"),
        ("** 2", "** 3"),
        ("Noise(4.0)", "Noise(5.0)"),
        ("0.02", "0.03"),
        ("(x) - NOISE", "(x) + NOISE"),
        ("nn.relu", "nn.gelu"),
        *((str(number), "99") for number in range(11, 21)),
    ],
)
def test_an_edit_changes_the_digest(old, new):
    assert SOURCE.count(old) == 1
    assert digest(rule_of(SOURCE)) != digest(rule_of(SOURCE.replace(old, new)))


def test_comments_position_unused_names_and_use_do_not():
    edited = "\n\n" + SOURCE.replace("A comment.", "Another.\n").replace("UNUSED = 1", "UNUSED = 2")
    rule = rule_of(edited)
    rule(1.0), rule("p")
    assert digest(rule) == digest(rule_of(SOURCE))


def test_the_digest_is_the_same_in_another_process():
    script = SOURCE + "from _multisensory.digest import digest\nprint(digest(rule))"
    environment = os.environ | {"PYTHONHASHSEED": "123"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == digest(rule_of(SOURCE))


def test_a_constant_in_a_users_module_counts():
    helpers = ModuleType("my_helpers")
    rule = rule_of("def rule(x): return helpers.RATE * x", helpers=helpers)
    helpers.RATE = 1
    before = digest(rule)
    helpers.RATE = 2
    assert digest(rule) != before


def test_a_module_imported_inside_a_rule_counts(tmp_path, monkeypatch):
    (tmp_path / "late_helpers.py").write_text("RATE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    rule = rule_of("def rule(x):\n    from late_helpers import RATE\n    return RATE * x")
    before = digest(rule)
    (tmp_path / "late_helpers.py").write_text("RATE = 2")
    assert digest(rule) != before


def test_different_values_differ_and_equal_ones_agree():
    def values():
        long = np.zeros(5000)
        return [
            *(None, 1, 1.0, True, "1", b"1", ("a", "b"), ("ab",), (("a",), "b"), {"a": "b"}, {"a"}),
            *(
                long,
                long.reshape(2, -1),
                long.astype(int),
                np.where(np.arange(5000) == 2500, 1.0, 0),
            ),
            *(np.array(["a", None]), jax.random.key(0), jax.random.key(1), range(3), range(4)),
            *(pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]}), pd.DataFrame({"a": [2]})),
            *(pd.DataFrame({"a": [1, 3]}, index=[0, 0]), pd.DataFrame({"a": [2, 3]}, index=[0, 0])),
        ]

    digests = [digest(value) for value in values()]
    assert len(set(digests)) == len(digests)
    assert digests == [digest(value) for value in values()]
    assert digest({"a": 1, "b": 2}) == digest({"b": 2, "a": 1})
