"""A result keeps to the specifications of DLPack and of the CUDA array interface."""

from typing import Any

import gpu_example
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from stand_ins import CuPy, Jax
from tensors import CUDA, IS_COPIED, READ_ONLY, Taken


@pytest.mark.parametrize(
    ("max_version", "versioned"), [(None, False), ((0, 8), False), ((1, 0), True), ((2, 3), True)]
)
def test_max_version_picks_the_structure(max_version: Any, versioned: bool) -> None:
    tensor = Taken(gpu_example.full([2, 3], 1).__dlpack__(max_version=max_version))
    assert (tensor.versioned, tensor.flags, tensor.device) == (versioned, 0, (CUDA, 0))
    assert (tensor.shape, tensor.strides) == ((2, 3), (12, 4))


@pytest.mark.parametrize("copy", [None, False, True])
def test_it_is_copied_only_on_request(copy: bool | None) -> None:
    x = CuPy.upload([1, 2])
    result = gpu_example.transpose(x)
    tensor = Taken(result.__dlpack__(max_version=(1, 0), dl_device=(CUDA, 0), copy=copy))
    assert (tensor.address != x.address, tensor.flags) == (bool(copy), IS_COPIED if copy else 0)
    assert_array_equal(CuPy(tensor, tensor.address, tensor).get(), [1, 2])


def test_a_read_only_result_is_flagged_or_else_copied() -> None:
    x = Jax.upload([1, 2])
    result = gpu_example.transpose(x)
    assert result.__cuda_array_interface__["data"] == (x.address, True)
    assert Taken(result.__dlpack__(max_version=(1, 0))).flags == READ_ONLY
    copied = Jax.take(result)
    assert copied.address != x.address
    assert_array_equal(copied.get(), [1, 2])
    with pytest.raises(BufferError, match="allow a copy"):
        result.__dlpack__(copy=False)


@pytest.mark.parametrize("device", [(1, 0), (CUDA, 1)])
def test_it_does_not_move_to_another_device(device: tuple[int, int]) -> None:
    with pytest.raises(BufferError, match="then move it"):
        gpu_example.full([1], 1).__dlpack__(dl_device=device)


@pytest.mark.parametrize("stream", [0, -2])
def test_a_number_that_is_no_stream_is_refused(stream: int) -> None:
    with pytest.raises(ValueError, match="pass 1 for the default"):
        gpu_example.full([1], 1).__dlpack__(stream=stream)


@pytest.mark.parametrize("stream", [None, -1, 1, 2])
@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_capsule_that_nobody_takes_frees_its_memory(stream: Any, max_version: Any) -> None:
    before, _ = gpu_example.probes.pool_bytes()
    capsule = gpu_example.full([1 << 18], 0).__dlpack__(stream=stream, max_version=max_version)
    assert gpu_example.probes.pool_bytes()[0] == before + (1 << 20)
    del capsule
    assert gpu_example.probes.pool_bytes()[0] == before


def test_the_interface_has_every_entry_of_version_3() -> None:
    x = CuPy.upload([[1, 2, 3], [4, 5, 6]])
    assert gpu_example.transpose(x).__cuda_array_interface__ == {
        "version": 3,
        "shape": (3, 2),
        "strides": (4, 12),
        "typestr": "<f4",
        "data": (x.address, False),
        "stream": 1,
    }
    empty = gpu_example.full([0, 2], 1).__cuda_array_interface__
    assert (empty["data"], empty["strides"]) == ((0, False), None)


@pytest.mark.parametrize(
    "convert",
    [np.asarray, np.array, np.sin, lambda y: np.array([y]), lambda y: np.asarray(y, float, copy=False)],
)
def test_numpy_is_told_how_to_get_a_copy(convert: Any) -> None:
    with pytest.raises(TypeError, match=r"on a GPU.*cupy\.from_dlpack\(y\)\.get\(\)"):
        convert(gpu_example.full([2], 1))
