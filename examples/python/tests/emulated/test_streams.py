"""Work is ordered with each library's, and the host never waits.

A wait inside `blocked` would hang. A missing order is a race, which the emulator reports.
"""

import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import driver
import gpu_example
import pytest
from numpy.testing import assert_array_equal
from stand_ins import ALL, WITH_STREAMS, CuPy, DLPack, Numba, Torch


@pytest.mark.parametrize("library", ALL)
def test_a_call_follows_a_busy_side_stream_which_then_follows_the_result(library: Any) -> None:
    with library.on_a_side_stream() as stream:
        with driver.blocked(stream):
            x = library.upload([1, 2, 3])
            result = library.take(gpu_example.add(x, x))
            again = library.take(gpu_example.add(result, x))
            del x, result
        assert_array_equal(again.get(), [3, 6, 9])


@pytest.mark.parametrize("library", ALL)
def test_a_consumer_writes_a_result_only_after_it_is_computed(library: Any) -> None:
    with library.on_a_side_stream(), driver.blocked(0):
        result = library.take(gpu_example.full([3], 1))
        result.overwrite()
    assert result.get().tobytes() == b"\x7f" * 12


@pytest.mark.parametrize("library", WITH_STREAMS)
def test_the_caller_may_overwrite_an_argument_right_after_the_call(library: Any) -> None:
    with library.on_a_side_stream(), driver.blocked(0):
        x = library.upload([1, 2, 3])
        result = gpu_example.add(x, x)
        x.overwrite()
    assert gpu_example.total(result) == 12


@pytest.mark.parametrize("library", WITH_STREAMS)
@pytest.mark.parametrize("scale", [gpu_example.scale, gpu_example.probes.scale_and_return])
def test_the_callers_stream_sees_an_update_in_place(library: Any, scale: Any) -> None:
    with library.on_a_side_stream():
        x = library.upload([1, 2, 3])
        returned = scale(x, 2)
        assert_array_equal(x.get(), [2, 4, 6])
        del returned, x


@pytest.mark.parametrize("library", ALL)
def test_work_on_a_stream_of_the_functions_own_is_ordered_too(library: Any) -> None:
    with library.on_a_side_stream() as stream:
        with driver.blocked(stream):
            result = gpu_example.probes.copy_on_another_stream(library.upload([1, 2, 3]))
            taken = library.take(result)
        assert_array_equal(taken.get(), [1, 2, 3])


@pytest.mark.parametrize("library", WITH_STREAMS)
@pytest.mark.parametrize("is_on_a_side_stream", [False, True])
def test_the_caller_follows_that_stream_too_where_the_result_holds_an_argument(
    library: Any, is_on_a_side_stream: bool
) -> None:
    with library.on_a_side_stream() if is_on_a_side_stream else nullcontext():
        total, x = library.upload([1, 2, 3]), library.upload([4, 5, 6])
        x.read_only = True
        returned = gpu_example.probes.add_on_another_stream(total, x)
        x.overwrite()
        assert_array_equal(total.get(), [5, 7, 9])
        del returned, total, x


@pytest.mark.parametrize("library", [CuPy, Numba, DLPack])
def test_arguments_that_overlap_are_ordered_across_the_functions_streams(library: Any) -> None:
    x = library.upload([1, 2, 3, 4])
    front, back = x.view(lambda it: it[:3]), x.view(lambda it: it[1:])
    result = gpu_example.probes.double_and_copy_apart(front, back)
    assert_array_equal(library.take(result).get(), [4, 6, 4])


@pytest.mark.parametrize("library", [CuPy, Numba])
def test_a_result_and_a_librarys_view_of_it_are_ordered_across_streams(library: Any) -> None:
    ours = gpu_example.full([3], 1)
    theirs = library.take(ours)
    assert gpu_example.total(gpu_example.probes.double_and_copy_apart(ours, theirs)) == 6
    assert gpu_example.total(gpu_example.probes.double_and_copy_apart(theirs, ours)) == 12


@pytest.mark.parametrize("library", ALL)
def test_a_results_memory_is_reused_only_after_its_consumers_work(library: Any) -> None:
    with library.on_a_side_stream() as stream, driver.blocked(stream):
        first = library.take(gpu_example.full([1000], 1))
        first.overwrite()
        del first
        # Small results take turns in a few blocks.
        later = [gpu_example.full([1000], 2) for _ in range(10)]
    assert [gpu_example.total(it) for it in later] == [2000] * 10


@pytest.mark.parametrize("library", [CuPy, Torch, DLPack])
def test_a_result_outlives_its_consumers_stream(library: Any) -> None:
    result = gpu_example.full([3], 1)
    with library.on_a_side_stream():
        taken = library.take(result)
        taken.overwrite()
    taken.stream = None
    del taken
    assert Numba.take(result).get().tobytes() == b"\x7f" * 12


def test_an_argument_outlives_its_callers_stream() -> None:
    with CuPy.on_a_side_stream():
        x = CuPy.upload([1, 2, 3])
        kept = gpu_example.probes.Kept(x)
    x.stream = None
    del x
    assert gpu_example.total(kept.copy()) == 6


@pytest.mark.parametrize("stream", [None, 0, 1, 2])
def test_the_interfaces_default_streams_need_no_event(stream: int | None) -> None:
    x = Numba.upload([1, 2, 3])
    x.overrides = {"stream": stream}
    driver.overwrite(x.address, 12, stream or 0)
    gpu_example.scale(x, 0)
    assert driver.download(x.address, 12, stream or 0) == bytes(12)


def test_a_stream_that_is_being_captured_is_refused() -> None:
    with Torch.on_a_side_stream() as stream:
        x = Torch.upload([1])
        with driver.captured(stream), pytest.raises(RuntimeError, match="being captured"):
            gpu_example.scale(x, 2)
        assert_array_equal(x.get(), [1])
        del x


def test_an_old_driver_waits_where_it_cannot_order() -> None:
    test = f"{__file__}::test_a_result_outlives_its_consumers_stream"
    old = os.environ | {"CUDA_EMULATOR_DRIVER_VERSION": "12040"}
    command = [sys.executable, "-m", "pytest", "-qp", "no:cacheprovider", test]
    assert subprocess.run(command, env=old, cwd=Path(__file__).parent, check=False).returncode == 0
