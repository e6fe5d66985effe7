"""Memory lives as long as either side uses it, and no drop waits for the interpreter's lock."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import driver
import gpu_example
import numpy as np
import pytest
from gpu_example import probes
from stand_ins import ALL, Block, CuPy, Jax, Numba, Torch

MIB = 1 << 20


def is_all_freed_soon() -> bool:
    """It makes no call of the package's."""
    deadline = time.monotonic() + 10
    while Block.live and time.monotonic() < deadline:
        time.sleep(0.001)
    return not Block.live


@pytest.mark.parametrize("library", ALL)
def test_an_argument_lives_while_rust_keeps_it(library: Any) -> None:
    kept = probes.Kept(library.upload([1, 2, 3]))
    assert (gpu_example.total(kept.copy()), Block.live) == (6, 1)
    del kept
    assert is_all_freed_soon()


@pytest.mark.parametrize("library", [CuPy, Numba])
def test_an_argument_lives_while_a_consumer_has_a_view_of_it(library: Any) -> None:
    view = library.take(gpu_example.transpose(library.upload([1, 2, 3])))
    assert (list(view.get()), Block.live) == ([1, 2, 3], 1)
    del view
    assert is_all_freed_soon()


@pytest.mark.parametrize("library", [CuPy, Torch])
def test_a_pool_in_stream_order_gets_an_argument_back_before_the_work_has_run(library: Any) -> None:
    with library.on_a_side_stream(), driver.blocked(0):
        result = gpu_example.square(library.upload([1, 2, 3]))
        assert is_all_freed_soon()
    assert gpu_example.total(result) == 14


@pytest.mark.parametrize("library", [Jax, Numba])
def test_any_other_owner_gets_it_back_once_the_work_has_run(library: Any) -> None:
    with driver.blocked(0):
        result = gpu_example.square(library.upload([1, 2, 3]))
        gpu_example.full([0], 0)
        assert Block.live == 1
    assert is_all_freed_soon()
    assert gpu_example.total(result) == 14


def large(library: Any) -> Any:
    """Half a GiB, of which the emulator takes no page until it is written."""
    array = library.empty(np.empty(128 * MIB, np.float32))
    # Its reuse would write them all.
    array.owner.size = 0
    return array


def test_temporaries_that_wait_for_the_gpu_do_not_pile_up() -> None:
    most = 0
    for _ in range(20):
        driver.call("cuLaunchHostFunc", None, driver.LIBC.usleep, driver.c_void_p(5000))
        gpu_example.transpose(large(Jax))
        most = max(most, Block.live)
    assert most <= 2


def test_one_large_argument_again_and_again_is_no_reason_to_wait() -> None:
    x = large(Jax)
    with driver.blocked(0):
        shapes = {gpu_example.transpose(x).shape for _ in range(10)}
    assert shapes == {x.shape}


@pytest.mark.parametrize("library", ALL)
def test_a_dropped_results_memory_is_free_at_once(library: Any) -> None:
    before, _ = probes.pool_bytes()
    with library.on_a_side_stream() as stream, driver.blocked(stream):
        for _ in range(3):
            result = library.take(gpu_example.full([MIB // 4], 0))
            assert probes.pool_bytes()[0] == before + MIB
            del result
            assert probes.pool_bytes()[0] == before


@pytest.mark.parametrize("library", ALL)
def test_a_result_that_is_released_in_a_capture_is_freed_after_it(library: Any) -> None:
    before, _ = probes.pool_bytes()
    with library.on_a_side_stream() as stream:
        result = library.take(gpu_example.full([MIB // 4], 0))
        result.overwrite()
        # Any other consumer is followed by an event of the whole context, which CUDA allows in no capture.
        with driver.captured(stream, must_succeed=library in (CuPy, Torch)):
            del result
            gpu_example.full([0], 0)
        gpu_example.full([0], 0)
        assert probes.pool_bytes()[0] == before
        assert gpu_example.total(gpu_example.full([MIB // 4], 1)) == MIB // 4


@pytest.mark.parametrize("library", [CuPy, Numba])
def test_an_argument_that_is_dropped_in_a_capture_goes_back_after_it(library: Any) -> None:
    with library.on_a_side_stream() as stream:
        kept = probes.Kept(library.upload([1, 2, 3]))
        with driver.captured(stream):
            del kept
            gpu_example.full([0], 0)
            assert Block.live == 1
        gpu_example.full([0], 0)
        assert is_all_freed_soon()


@pytest.mark.parametrize("library", [CuPy, Jax, Numba])
@pytest.mark.parametrize("drop", [probes.drop_on_a_thread, probes.drop_in_a_callback])
def test_a_drop_does_not_wait_for_the_interpreters_lock(library: Any, drop: Any) -> None:
    drop(library.upload([1, 2, 3]))
    # What is dropped in a callback is released by the next call that reaches the driver.
    assert gpu_example.total(gpu_example.full([1], 1)) == 1
    assert is_all_freed_soon()


def test_threads_call_at_once() -> None:
    start = threading.Barrier(4)

    def work(library: Any) -> list[float]:
        driver.use_device(0)
        start.wait()
        with library.on_a_side_stream():
            squares = (library.take(gpu_example.square(library.upload([n]))) for n in range(30))
            return [gpu_example.total(it) for it in squares]

    # A block that another thread frees would be written on a stream that may be gone.
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(4) as pool:
        patch.setattr(driver, "overwrite", lambda *_: None)
        results = list(pool.map(work, [CuPy, Torch, Jax, Numba]))
        assert is_all_freed_soon()
    assert results == [[n * n for n in range(30)]] * 4


@pytest.mark.parametrize(
    "ending",
    [
        "kept = [probes.Kept(it.upload([1])) for it in ALL]",
        "views = [it.take(transpose(it.upload([1]))) for it in ALL]",
        "for n in range(200): probes.drop_after(ALL[n % len(ALL)].upload([1]), n / 2000)",
        "import atexit; atexit.register(lambda: transpose(Jax.upload([1])))",
    ],
)
def test_the_interpreter_exits_with_arrays_in_use(ending: str) -> None:
    program = f"from gpu_example import *\nfrom stand_ins import ALL, Jax\n{ending}"
    command = [sys.executable, "-c", program]
    done = subprocess.run(
        command, cwd=Path(__file__).parent, capture_output=True, text=True, timeout=60, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
