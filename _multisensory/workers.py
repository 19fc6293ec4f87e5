"""What runs one job at a time: a process with one compute thread, or a share of a device."""

from __future__ import annotations

import ctypes
import importlib
import multiprocessing
import os
import pickle
import queue
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cloudpickle
from loky.backend import get_context

from _multisensory.cache import FAULT, worker_cache_variables
from _multisensory.errors import InputError
from _multisensory.process import collect_garbage_rarely
from _multisensory.user_code import pack
from _multisensory.versions import source_hash

if TYPE_CHECKING:
    import jax

IDLE_SECONDS = 60
"""How long a process keeps its compiled code for a later run."""

# XLA sizes its thread pools by PJRT_NPROC. Its sums depend on that size in their last bits, so
# it is 1 even when cores are spare. No process is pinned: the system spreads them over the cores.
_ONE_THREAD = {
    "PJRT_NPROC": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "JAX_PLATFORMS": "cpu",
    "JAX_NUM_CPU_DEVICES": "1",
}
_LOCK = threading.Lock()
_idle: dict[ProcessWorker, threading.Timer] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


class Reply(NamedTuple):
    """A job's result, or why there is none."""

    result: Any = None
    error: str | None = None


def attempt(run: Callable[[], Any]) -> Reply:
    """Call `run`, and turn whatever it raises into a message."""
    try:
        return Reply(run())
    except InputError as error:
        return Reply(error=str(error) or "InputError")
    except (Exception, SystemExit) as error:
        return Reply(error=f"{type(error).__name__}: {error}")


def try_pack(run: Callable[[], Any]) -> Reply:
    """A job as bytes for another process, or why it cannot be."""
    payload, error = attempt(partial(pack, run))
    return Reply(payload, error and f"The job cannot be sent to a worker. {error}")


class ThreadWorker:
    """Runs jobs in the calling thread."""

    def __init__(self) -> None:
        self.groups: set[str] = set()
        self.thread: threading.Thread | None = None
        self.stopped = False

    def run(self, run: Callable[[], Any]) -> Reply:
        self.thread = threading.current_thread()
        return attempt(run)

    def release(self) -> None:
        """A thread needs no giving back."""

    def stop(self) -> None:
        """Interrupt the job, which takes effect when its current call to the device returns."""
        self.stopped = True
        if self.thread and self.thread.ident and self.thread.is_alive():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self.thread.ident), ctypes.py_object(KeyboardInterrupt)
            )


class DeviceWorker(ThreadWorker):
    """Runs jobs in the calling thread, on one device."""

    def __init__(self, device: jax.Device) -> None:
        super().__init__()
        self.device = device

    def run(self, run: Callable[[], Any]) -> Reply:
        import jax

        # By default a GPU multiplies float32 matrices with 10 bits of mantissa.
        with jax.default_device(self.device), jax.default_matmul_precision("highest"):
            return super().run(run)


class ProcessWorker:
    """Runs jobs in a process of its own, which is replaced if it dies.

    This is a loky process without loky's executor, which fails every pending job when one
    worker dies, and takes a growing store of compiled code for a leak and discards it.
    """

    def __init__(self, setting: _Setting, preload: str = "") -> None:
        self.preload = preload
        self.groups: set[str] = set()
        self.setting = setting
        self.stopped = False
        self._start()

    @classmethod
    def borrow(cls, group: str | None = None) -> ProcessWorker:
        """The idle worker that has compiled `group`, or was used last; or else a new one."""
        setting = _setting()
        for worker in _idle.copy():
            if worker.setting != setting:
                worker._retire()
        with _LOCK:
            if _idle:
                worker = max(reversed(_idle), key=lambda worker: group in worker.groups)
                _idle.pop(worker).cancel()
                return worker
        return cls(setting)

    @classmethod
    def start_early(cls, module: str, count: int) -> None:
        """Have `count` idle workers, so that they import `module` while this process prepares."""
        setting = _setting()
        for _ in range(count - len(_idle)):
            cls(setting, module).release()

    @staticmethod
    def retire_idle() -> None:
        """End the idle workers now."""
        for worker in _idle.copy():
            worker._retire()

    def run(self, run: Callable[[], Any]) -> Reply:
        packed = try_pack(run)
        return packed if packed.error else self.run_packed(packed.result)

    def run_packed(self, payload: bytes) -> Reply:
        for _ in range(2):
            if self.pipe.closed or not self.process.is_alive():
                self._start()
            try:
                self.pipe.send_bytes(payload)
                reply = self.pipe.recv()
            except (EOFError, OSError):
                self.process.join()
                self.pipe.close()
                self.groups.clear()
            else:
                return reply if reply.error else attempt(partial(pickle.loads, reply.result))
        return Reply(
            error=f"The worker died twice on this job (exit code {self.process.exitcode}). "
            "If memory ran out, use fewer workers."
        )

    def release(self) -> None:
        """Keep the process for a while, for the next run."""
        timer = threading.Timer(IDLE_SECONDS, self._retire)
        timer.daemon = True
        with _LOCK:
            _idle[self] = timer
        timer.start()

    def stop(self) -> None:
        """End the process at once, and for good."""
        with _LOCK:
            self.stopped = True
            self.process.terminate()

    def _retire(self) -> None:
        with _LOCK:
            unused = _idle.pop(self, None)
        if unused:
            unused.cancel()
            self.stop()
            self.process.join()
            self.pipe.close()

    def _start(self) -> None:
        context = get_context("loky")
        with _LOCK:
            if self.stopped:
                return
            self.pipe, theirs = context.Pipe()
            self.process = context.Process(
                target=_serve,
                args=(theirs, self.preload),
                daemon=True,
                env=self.setting.variables,
            )
            # A daemon, such as a Dask worker, may have no children lest they be orphaned. These
            # watch their parent.
            parent = multiprocessing.current_process()
            was_daemon, parent.daemon = parent.daemon, False
            try:
                self.process.start()
            finally:
                parent.daemon = was_daemon
                theirs.close()


Worker = ThreadWorker | ProcessWorker


class _Setting(NamedTuple):
    """What a process takes on when it starts, and could change its results."""

    variables: dict[str, str]
    folders: list[str]
    code: str


def _setting() -> _Setting:
    prefixes = ("JAX", "XLA", "EQX", "PYTHON")
    variables = {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
    variables |= _ONE_THREAD | worker_cache_variables()
    return _Setting(variables, [str(Path.cwd()), *sys.path], source_hash())


def _serve(pipe: Connection, preload: str) -> None:
    """The life of a worker process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C for all.
    payloads: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(pipe, payloads), daemon=True).start()
    collect_garbage_rarely()
    warnings.filterwarnings("ignore", message=FAULT)
    if preload:
        importlib.import_module(preload)
    with suppress(OSError):
        while True:
            reply = attempt(partial(_answer, payloads.get()))
            sys.stdout.flush()
            pipe.send(reply)


def _answer(payload: bytes) -> bytes:
    return cloudpickle.dumps(pickle.loads(payload)())


def _listen(pipe: Connection, payloads: queue.SimpleQueue[bytes]) -> None:
    """Pass the jobs on. Every system closes the pipe when the parent dies, even in mid-job."""
    try:
        while True:
            payloads.put(pipe.recv_bytes())
    finally:
        os._exit(1)
