"""The few driver calls that the stand-ins need, made on the emulator that the package loads too."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np

LIBRARY = ctypes.CDLL(os.environ["CUDA_SYS_DRIVER"])
LIBC = ctypes.CDLL(None)
NON_BLOCKING = 1


def call(name: str, *arguments: Any) -> None:
    status = getattr(LIBRARY, name)(*arguments)
    assert status == 0, f"{name} returned {status}"


def make(name: str, *arguments: Any) -> int:
    """Calls a function whose first parameter takes a new handle or address."""
    made = c_uint64()
    call(name, byref(made), *arguments)
    return made.value


def use_device(ordinal: int) -> None:
    call("cuInit", 0)
    call("cuCtxSetCurrent", c_void_p(make("cuDevicePrimaryCtxRetain", c_int(ordinal))))


def synchronize() -> None:
    """It fails once the emulator has seen a race or a use of freed memory."""
    call("cuCtxSynchronize")


class Stream:
    """A stream that is not ordered with the default one, and is destroyed with its object."""

    def __init__(self) -> None:
        self.handle = make("cuStreamCreate", NON_BLOCKING)

    def __del__(self, destroy: Any = LIBRARY.cuStreamDestroy_v2, pointer: Any = c_void_p) -> None:
        # The defaults outlive this module's names at exit.
        destroy(pointer(self.handle))


def order(earlier: int, later: int) -> None:
    event = c_void_p(make("cuEventCreate", 0))
    call("cuEventRecord", event, c_void_p(earlier))
    call("cuStreamWaitEvent", c_void_p(later), event, 0)
    call("cuEventDestroy_v2", event)


def allocate(size: int) -> int:
    return make("cuMemAlloc_v2", c_size_t(size)) if size else 0


def upload(address: int, host: np.ndarray, stream: int) -> None:
    source = c_void_p(host.ctypes.data)
    call("cuMemcpyHtoDAsync_v2", c_uint64(address), source, c_size_t(host.nbytes), c_void_p(stream))


def download(address: int, size: int, stream: int) -> bytes:
    target = ctypes.create_string_buffer(size)
    call("cuMemcpyDtoHAsync_v2", target, c_uint64(address), c_size_t(size), c_void_p(stream))
    call("cuStreamSynchronize", c_void_p(stream))
    return target.raw


def overwrite(address: int, size: int, stream: int) -> None:
    call("cuMemsetD8Async", c_uint64(address), 0x7F, c_size_t(size), c_void_p(stream))


@contextmanager
def blocked(stream: int) -> Iterator[None]:
    """Holds the stream up until the block ends, so that a wait for it inside would never return."""
    semaphore = c_void_p(ctypes.addressof(memory := ctypes.create_string_buffer(64)))
    LIBC.sem_init(semaphore, 0, 0)
    call("cuLaunchHostFunc", c_void_p(stream), LIBC.sem_wait, semaphore)
    try:
        yield
    finally:
        LIBC.sem_post(semaphore)
        synchronize()
        del memory


@contextmanager
def captured(stream: int, must_succeed: bool = True) -> Iterator[None]:
    """Captures the stream into a graph, which is then destroyed."""
    call("cuStreamBeginCapture_v2", c_void_p(stream), 0)
    try:
        yield
    finally:
        status = LIBRARY.cuStreamEndCapture(c_void_p(stream), byref(graph := c_void_p()))
        if graph:
            call("cuGraphDestroy", graph)
        assert status == 0 or not must_succeed, f"cuStreamEndCapture returned {status}"
