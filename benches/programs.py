"""The examples tomography, kmeans, monte_carlo and heat, written for speed in CuPy: `programs.py [NAME...]`.

Each does the same work as ours, checks it, and prints the microseconds of its second run.
"""

import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy as cp
import cupy.cublas
import cupyx.scipy.fft
import numpy as np


def timed(name: str, work: Callable[[], Any]) -> Any:
    work()
    cp.cuda.get_current_stream().synchronize()
    start = time.perf_counter()
    result = work()
    cp.cuda.get_current_stream().synchronize()
    print(f"program.{name}\t{(time.perf_counter() - start) * 1e6:.0f}", flush=True)
    return result


def monte_carlo() -> None:
    paths, chunk, rng = 1 << 30, 1 << 26, cp.random.default_rng(1)
    payoff = cp.ElementwiseKernel(
        "float32 z", "float32 p", "p = fmaxf(100 * expf(0.3f * z - 0.025f) - 105, 0) * 0.98019867f", "payoff"
    )

    def simulate() -> tuple[float, float]:
        sums, z = cp.zeros(2), cp.empty(chunk, "float32")
        for _ in range(paths // chunk):
            payoff(rng.standard_normal(dtype="float32", out=z), z)
            sums[0] += z.sum()
            sums[1] += cupy.cublas.dot(z, z)
        mean, square = sums.get() / paths
        return mean, math.sqrt((square - mean * mean) / paths)

    price, error = timed("monte_carlo", simulate)
    d = (math.log(100 / 105) + 0.02) / 0.3 + 0.15
    exact = 50 * math.erfc(-d / 2**0.5) - 52.5 * math.exp(-0.02) * math.erfc((0.3 - d) / 2**0.5)
    assert abs(price - exact) < 4 * error + 1e-3, (price, exact)


def heat() -> None:
    side = 2048
    frequency = math.pi * 32 / (side - 1)
    wave = cp.sin(cp.arange(side) * frequency)
    start = cp.outer(wave, wave).astype("float32")
    plate, other = start.copy(), start.copy()
    update = cp.ElementwiseKernel("T m, T a, T b, T c, T d", "T y", "y = m + (a + b + c + d - m * 4) * 0.2f", "update")

    def step(u: Any, to: Any) -> None:
        update(u[1:-1, 1:-1], u[:-2, 1:-1], u[2:, 1:-1], u[1:-1, :-2], u[1:-1, 2:], to[1:-1, 1:-1])

    step(plate, other)
    cp.cuda.runtime.deviceSynchronize()
    with cp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        for _ in range(25):
            step(plate, other)
            step(other, plate)
        graph = stream.end_capture()

        def spread() -> None:
            plate[...] = start
            for _ in range(20):
                graph.launch(stream)

        timed("heat", spread)
    assert abs(plate - start * (1 - 1.6 * math.sin(frequency / 2) ** 2) ** 1000).max() < 1e-4


def kmeans() -> None:
    count, clusters, rng = 1 << 22, 32, cp.random.default_rng(0)
    truth = rng.random((clusters, 16), dtype="float32") * 20 - 10
    guess = truth + 2 * rng.standard_normal(truth.shape, dtype="float32")
    points = truth[cp.arange(count) % clusters] + rng.standard_normal((count, 16), dtype="float32")
    numbers = cp.arange(clusters)[:, None]

    # Products find the distances and the sums, with no large broadcast and no contended atomics.
    def iterate() -> Any:
        centres = guess
        for _ in range(20):
            scores = (-2 * centres) @ points.T
            scores += (centres * centres).sum(1, keepdims=True)
            nearest = scores.argmin(0)
            counts = cp.bincount(nearest, minlength=clusters)[:, None]
            sums = cp.equal(numbers, nearest, out=scores, casting="unsafe") @ points
            centres = cp.where(counts == 0, centres, sums / counts.astype("float32"))
        return centres

    assert ((timed("kmeans", iterate) - truth) ** 2).mean() < 1.44 * clusters / count


def tomography() -> None:
    slices, angles, side, padded = 64, 720, 512, 1024
    folder = Path(__file__).parent
    source = next(path for path in (folder / "backproject.cu", folder / "../examples/tomography/backproject.cu") if path.exists())
    backproject = cp.RawKernel(source.read_text(), "backproject")
    # The time does not depend on the values, so this phantom is a disc of density 1.
    detector = cp.arange(side, dtype="float32") + 0.5 - side / 2
    sinogram = cp.tile(2 * cp.sqrt(cp.maximum(200**2 - detector**2, 0)), (slices, angles, 1))
    runtime, texture = cp.cuda.runtime, cp.cuda.texture

    def reconstruct() -> Any:
        distance = np.minimum(np.arange(padded), padded - np.arange(padded))
        ramp = np.where(distance == 0, 0.25, -(distance % 2) / (np.pi * np.maximum(distance, 1)) ** 2)
        gain = cp.asarray(np.fft.rfft(ramp) * np.pi / angles, "complex64")
        turns = np.arange(angles) * np.pi / angles
        directions = cp.asarray(np.stack([np.cos(turns), np.sin(turns)], 1), "float32")
        channel = texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat)
        projections = texture.CUDAarray(channel, side, angles)
        sampler = texture.TextureObject(
            texture.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=projections),
            texture.TextureDescriptor((runtime.cudaAddressModeBorder,) * 2, runtime.cudaFilterModeLinear),
        )
        volume, stream = cp.zeros((slices, side, side), "float32"), cp.cuda.get_current_stream()
        for first in range(0, slices, 8):
            spectrum = cupyx.scipy.fft.rfft(sinogram[first : first + 8], padded)
            spectrum *= gain
            filtered = cp.ascontiguousarray(cupyx.scipy.fft.irfft(spectrum, padded, overwrite_x=True)[..., :side])
            for rows, image in zip(filtered, volume[first:], strict=False):
                projections.copy_from(rows, stream)
                backproject((side // 16,) * 2, (16, 16), (sampler, directions, np.int32(angles), image, np.int32(side)))
            stream.synchronize()
            print(f"\r{first + 8} of {slices} slices", end="", file=sys.stderr)
        print(file=sys.stderr)
        return volume

    assert abs(timed("tomography", reconstruct)[:, 200:300, 200:300] - 1).max() < 0.02


if __name__ == "__main__":
    for program in tomography, kmeans, monte_carlo, heat:
        if program.__name__ in (sys.argv[1:] or [program.__name__]):
            program()
