"""Looks for cliffs: `hunt.py EVERYDAY [--seed N] [--draws N] [--layout L] [CALL...]`.

Draws random calls, shapes, axes, layouts and types, and times each with the program EVERYDAY, which is
benches/everyday, and with CuPy and PyTorch. It lists them by our time over the faster peer's, the worst
first, and marks a result that is not CuPy's.
"""

import argparse
import importlib
import math
import os
import random
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cupy as cp
import cupyx.scipy.ndimage as nd
import cupyx.scipy.special
from everyday_support import (
    TOLERANCE,
    Function,
    below,
    definite,
    f64,
    fingerprint,
    floats,
    inputs_of,
    later_calls,
    sample,
    sparse,
    whole,
)

DTYPES = {"f16": "f2", "f32": "f4", "f64": "f8", "i32": "i4", "i64": "i8", "u8": "u1"}
PRECISE = ["f32", "f32", "f64"]
FLOATS = [*PRECISE, "f16"]
REALS = [*FLOATS, "i32", "i64", "u8"]
LAYOUTS = ["plain", "plain", "plain", "transposed", "offset", "strided"]
MOST_ELEMENTS = 1 << 25
t: Any = None


@dataclass
class Case:
    """As `Case` in everyday/families.rs."""

    name: str
    dtype: str
    layout: str
    shape: list[int]
    axis: int
    k: int

    def __str__(self) -> str:
        return f"{self.name} {self.dtype} {self.layout} {'x'.join(map(str, self.shape))} {self.axis} {self.k}"

    def operand(self) -> Any:
        *outer, last = self.shape
        stored = {"transposed": self.shape[::-1], "offset": [*outer, last + 1], "strided": [*outer, 2 * last]}
        x = (floats if self.dtype in FLOATS else whole)(DTYPES[self.dtype], *stored.get(self.layout, self.shape))
        return {"transposed": x.T, "offset": x[..., 1:], "strided": x[..., ::2]}.get(self.layout, x)

    def resized(self, size: int) -> list[int]:
        return [size if axis == self.axis else own for axis, own in enumerate(self.shape)]


def between(rng: random.Random, low: float, high: float) -> int:
    """Each power of two from `low` to `high` is as likely."""
    return round(math.exp(rng.uniform(math.log(low), math.log(max(low, high)))))


def shape_of(rng: random.Random, rank: int, elements: int, least: int = 2) -> list[int]:
    shape = []
    for left in range(rank - 1, 0, -1):
        shape.append(between(rng, least, elements / least**left))
        elements //= shape[-1]
    return rng.sample([*shape, max(elements, least)], rank)


def draw_array(rng: random.Random, name: str) -> tuple[list[int], int, int]:
    parts = between(rng, 2, 8 if name == "repeat" else 40) if name in ("repeat", "concatenate", "stack") else 1
    shape = shape_of(rng, rng.randint(1, 4), between(rng, 1e4, MOST_ELEMENTS) // parts)
    axis = rng.randrange(len(shape))
    length = shape[axis]
    limits = {"top_k": min(length, 200), "pad": min(length, 50), "roll": length, "searchsorted": 1e5, "histogram": 1e5}
    return shape, axis, parts if parts > 1 else between(rng, 1, limits.get(name, 2 * length))


def draw_vector(rng: random.Random, name: str) -> tuple[list[int], int, int]:
    length = between(rng, 1e4, MOST_ELEMENTS / 4)
    return [length], 0, between(rng, 2, 5000 if name == "convolve" else length)


def draw_product(rng: random.Random, _: str) -> tuple[list[int], int, int]:
    rows, inner, columns = (between(rng, 2, 3000) for _ in range(3))
    largest = max(rows * inner, inner * columns, rows * columns)
    batch = [between(rng, 2, MOST_ELEMENTS / 2 / largest)] if rng.random() < 0.6 else []
    return [*batch, rows, inner], 0, columns


def draw_matrices(rng: random.Random, name: str) -> tuple[list[int], int, int]:
    side = between(rng, 2, 400)
    rows = side * rng.choice([1, 1, 2, 10]) if name in ("qr", "svd") else side
    # The peers take some stacks one matrix at a time, which bounds how long those can be.
    most = (2000 if rows <= 32 else 20) if name in ("qr", "svd", "eigh") else MOST_ELEMENTS / 4 / side**2
    return [between(rng, 1, most), rows, side], 0, between(rng, 1, 20)


def draw_image(rng: random.Random, name: str) -> tuple[list[int], int, int]:
    rank = rng.choice([2, 2, 3])
    widest = {"median_filter": 9, "correlate": 15, "zoom": 12}.get(name, 40) // (rank - 1)
    return shape_of(rng, rank, between(rng, 1e4, MOST_ELEMENTS / 8), 16), 0, between(rng, 2, widest)


def draw_sparse(rng: random.Random, name: str) -> tuple[list[int], int, int]:
    per_row = between(rng, 2, 60)
    work = between(rng, 1e5, MOST_ELEMENTS / 2) // (per_row**2 if name == "sparse_square" else per_row)
    return [max(work, 100), per_row], 0, between(rng, 1, 16)


# How each family's shape, axis and parameter are drawn, its types, and its calls.
FAMILIES: list[tuple[Function, list[str], str]] = [
    (draw_array, REALS, "add add_broadcast where cast copy sum max argmax sort argsort top_k unique searchsorted"),
    (draw_array, REALS, "flip roll repeat pad concatenate stack take put extract nonzero mask_set"),
    (draw_array, [*PRECISE, "i32"], "cumsum add_at"),
    (draw_array, FLOATS, "sigmoid var centre softmax"),
    (draw_array, PRECISE, "median histogram fft rfft"),
    (draw_vector, PRECISE, "bincount bincount_weighted convolve"),
    (draw_product, FLOATS, "matmul matmul matmul"),
    (draw_matrices, PRECISE, "solve inv slogdet cholesky eigh qr svd"),
    (draw_image, PRECISE, "gaussian_filter uniform_filter correlate zoom"),
    (draw_image, [*PRECISE, "u8"], "maximum_filter median_filter"),
    (draw_sparse, PRECISE, "sparse_dot sparse_add sparse_square"),
]


def draw(rng: random.Random, wanted: list[str], layouts: list[str]) -> Case:
    calls = [(name, *family[:2]) for family in FAMILIES for name in family[2].split() if name in wanted or not wanted]
    name, how, dtypes = rng.choice(calls)
    layout = rng.choice(layouts) if how in (draw_array, draw_product, draw_image) else "plain"
    return Case(name, rng.choice(dtypes), layout, *how(rng, name))


def calls_of(case: Case) -> tuple[Function, Function, Function | None]:
    """What makes the inputs, CuPy's call, and PyTorch's if it has one."""
    axis, k, shape, dtype, x = case.axis, case.k, case.shape, DTYPES[case.dtype], case.operand
    before, length, half = (slice(None),) * axis, shape[axis], 0.5 if case.dtype in FLOATS else 125
    widths = [(k, k) if each == axis else (0, 0) for each in range(len(shape))]

    def one() -> list[Any]:
        return [x()]

    def two() -> list[Any]:
        return [x(), x()]

    def picks() -> list[Any]:
        return [x(), below(length, k)]

    def square() -> list[Any]:
        return [definite(shape[0], shape[-1]).astype(dtype)]

    def matrix() -> Any:
        return sparse(shape[0], shape[-1]).astype(dtype)

    def put(a: Any, where: Any) -> Any:
        a[where] = half
        return a

    def add_at(a: Any, j: Any, v: Any) -> Any:
        cp.add.at(a, (*before, j), v)
        return a

    def zoom(a: Any) -> Any:
        size, mode = [round(side * k / 4) for side in shape], "bilinear" if a.ndim == 2 else "trilinear"
        return t.nn.functional.interpolate(a[None, None], size, mode=mode, align_corners=True)

    table: dict[str, tuple[Function, Function, Function | None]] = {
        "add": (two, lambda a, b: a + b, lambda a, b: a + b),
        "add_broadcast": (lambda: [x(), whole(dtype, *case.resized(1))], lambda a, b: a + b, lambda a, b: a + b),
        "where": (two, lambda a, b: cp.where(a > b, a, b), lambda a, b: t.where(a > b, a, b)),
        "cast": (one, lambda a: a.astype("f4"), lambda a: a.to(t.float32, copy=True)),
        "copy": (one, lambda a: a.copy(), lambda a: a.clone(memory_format=t.contiguous_format)),
        "sum": (one, lambda a: a.sum(axis), lambda a: a.sum(axis)),
        "max": (one, lambda a: a.max(axis), lambda a: a.amax(axis)),
        "argmax": (one, lambda a: a.argmax(axis), lambda a: a.argmax(axis)),
        "cumsum": (one, lambda a: a.cumsum(axis), lambda a: a.cumsum(axis)),
        "sort": (one, lambda a: cp.sort(a, axis), lambda a: a.sort(axis)),
        "argsort": (one, lambda a: cp.argsort(a, axis), lambda a: a.argsort(dim=axis, stable=True)),
        "median": (one, lambda a: cp.median(a, axis), lambda a: a.median(axis)),
        "top_k": (one, lambda a: cp.flip(cp.sort(a, axis), axis)[(*before, slice(k))], lambda a: a.topk(k, axis)),
        "unique": (one, cp.unique, lambda a: a.unique()),
        "searchsorted": (lambda: [x(), cp.sort(whole(dtype, k))], lambda a, e: cp.searchsorted(e, a), lambda a, e: t.searchsorted(e, a)),
        "flip": (one, lambda a: cp.flip(a, axis).copy(), lambda a: a.flip(axis)),
        "roll": (one, lambda a: cp.roll(a, k, axis), lambda a: a.roll(k, axis)),
        "repeat": (one, lambda a: a.repeat(k, axis), lambda a: a.repeat_interleave(k, axis)),
        "pad": (one, lambda a: cp.pad(a, widths), lambda a: t.nn.functional.pad(a, sum(widths[::-1], ()))),
        "concatenate": (one, lambda a: cp.concatenate([a] * k, axis), lambda a: t.cat([a] * k, axis)),
        "stack": (one, lambda a: cp.stack([a] * k, axis + 1), lambda a: t.stack([a] * k, axis + 1)),
        "take": (picks, lambda a, j: a.take(j, axis), lambda a, j: a.index_select(axis, j)),
        "put": (picks, lambda a, j: put(a, (*before, j)), lambda a, j: a.index_fill_(axis, j, half)),
        "add_at": (lambda: [*picks(), whole(dtype, *case.resized(k))], add_at, lambda a, j, v: a.index_add_(axis, j, v)),
        "extract": (one, lambda a: a[a > half], lambda a: a[a > half]),
        "nonzero": (one, lambda a: cp.nonzero(a > half), lambda a: (a > half).nonzero()),
        "mask_set": (lambda: [a := x(), a > half], put, put),
        "bincount": (lambda: [below(k, length)], lambda j: cp.bincount(j, minlength=k), lambda j: j.bincount(minlength=k)),
        "bincount_weighted": (lambda: [below(k, length), f64(length)], lambda j, w: cp.bincount(j, w, k), lambda j, w: j.bincount(w, k)),
        "histogram": (one, lambda a: cp.histogram(a, k, (0, 1)), lambda a: a.histc(k, 0, 1)),
        "sigmoid": (one, lambda a: 1 / (cp.exp(-a) + 1), lambda a: 1 / ((-a).exp() + 1)),
        "var": (one, lambda a: a.var(axis), lambda a: a.var(axis, correction=0)),
        "centre": (one, lambda a: a - a.mean(axis, keepdims=True), lambda a: a - a.mean(axis, keepdim=True)),
        "softmax": (one, lambda a: cupyx.scipy.special.softmax(a, axis), lambda a: a.softmax(axis)),
        "matmul": (lambda: [x(), floats(dtype, *shape[:-2], shape[-1], k)], lambda a, b: a @ b, lambda a, b: a @ b),
        "solve": (lambda: [a := square()[0], floats(dtype, *a.shape[:-1], k)], cp.linalg.solve, lambda a, b: t.linalg.solve(a, b)),
        "inv": (square, cp.linalg.inv, lambda a: t.linalg.inv(a)),
        "slogdet": (square, lambda a: cp.linalg.slogdet(a)[1], lambda a: t.linalg.slogdet(a)),
        "cholesky": (square, cp.linalg.cholesky, lambda a: t.linalg.cholesky(a)),
        "eigh": (square, cp.linalg.eigh, lambda a: t.linalg.eigh(a)),
        "qr": (one, lambda a: cp.linalg.qr(a)[1], lambda a: t.linalg.qr(a)),
        "svd": (one, lambda a: cp.linalg.svd(a, False)[1], lambda a: t.linalg.svd(a, False)),
        "fft": (lambda: [x() + 0j], lambda a: cp.fft.fft(a, axis=axis), lambda a: t.fft.fft(a, dim=axis)),
        "rfft": (one, lambda a: cp.fft.rfft(a, axis=axis), lambda a: t.fft.rfft(a, dim=axis)),
        "convolve": (lambda: [x(), floats(dtype, k)], cp.convolve, None),
        "gaussian_filter": (one, lambda a: nd.gaussian_filter(a, k / 4), None),
        "uniform_filter": (one, lambda a: nd.uniform_filter(a, k), None),
        "maximum_filter": (one, lambda a: nd.maximum_filter(a, k), None),
        "median_filter": (one, lambda a: nd.median_filter(a, k), None),
        "correlate": (lambda: [x(), floats(dtype, *[k] * len(shape))], nd.correlate, None),
        "zoom": (one, lambda a: nd.zoom(a, k / 4, order=1, mode="nearest"), zoom),
        "sparse_dot": (lambda: [matrix(), floats(dtype, shape[0], k)], lambda a, b: a @ b, lambda a, b: a @ b),
        "sparse_add": (lambda: [matrix(), matrix()], lambda a, b: a + b, lambda a, b: a + b),
        "sparse_square": (lambda: [matrix()], lambda a: a @ a, lambda a: a @ a),
    }  # fmt: skip
    return table[case.name]


def on_peer(case: Case, torch: Any, is_timed: bool = True) -> tuple[float, tuple[float, float] | None]:
    """The time, which is infinite if the peer cannot do it, and for CuPy the fingerprint."""
    make, with_cupy, with_torch = calls_of(case)
    call = with_torch if torch else with_cupy
    try:
        if call is None:
            return math.inf, None
        inputs = inputs_of(make, torch)
        found = fingerprint(call(*inputs)) if not torch else None
        first = sample(call, inputs, 1) if is_timed else math.inf
        # One that is this slow is not the faster peer, or needs no more samples.
        return (first if first > 2e5 else later_calls(call, inputs)), found
    except Exception as error:  # noqa: BLE001 - each peer has errors of its own for what it lacks
        print(f"{case}: {'PyTorch' if torch else 'CuPy'}: {str(error)[:100]}", file=sys.stderr)
        return math.inf, None


def our_figures(program: str, cases: list[Case]) -> dict[str, list[float]]:
    """The time and the fingerprint of each case. Before that, many processes fill both libraries' caches."""
    with tempfile.TemporaryDirectory() as folder:
        listing = Path(folder, "cases")
        listing.write_text("".join(f"{case}\n" for case in cases))
        ours, shards = [program, f"--cases={listing}"], max((os.cpu_count() or 2) // 2, 1)
        commands = [[*ours, "--first"], [sys.executable, *sys.argv]]
        warming = [
            subprocess.Popen([*command, f"--shard={shard}/{shards}"], stdout=subprocess.DEVNULL)
            for shard in range(shards)
            for command in commands
        ]
        for process in warming:
            process.wait()
        lines = subprocess.run(ours, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    return {case: [float(figure) for figure in figures] for case, *figures in (line.split("\t") for line in lines)}


def main() -> None:
    global t
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--draws", type=int, default=300)
    parser.add_argument("--layout", choices=sorted(set(LAYOUTS)), action="append")
    parser.add_argument("--shard", help="only compile CuPy's kernels for every Nth case from case I")
    parser.add_argument("calls", nargs="*")
    options = parser.parse_intermixed_args()
    rng = random.Random(options.seed)
    cases = [draw(rng, options.calls, options.layout or LAYOUTS) for _ in range(options.draws)]
    if options.shard:
        shard, shards = map(int, options.shard.split("/"))
        for case in cases[shard::shards]:
            on_peer(case, None, is_timed=False)
        return

    figures, rows = our_figures(options.program, cases), []
    t = importlib.import_module("torch")
    for case in cases:
        ours, *own = figures.get(str(case), [math.inf, math.nan, math.nan])
        (with_cupy, theirs), (with_torch, _) = on_peer(case, None), on_peer(case, t)
        # A sum of 16-bit floats may overflow, which leaves nothing to compare.
        theirs = theirs if theirs and 0 < theirs[1] < math.inf else None
        agrees = not theirs or all(abs(a - b) <= TOLERANCE * theirs[1] for a, b in zip(own, theirs, strict=True))
        times = f"{ours:.1f}\t{with_cupy:.1f}\t{with_torch:.1f}\t{'' if agrees else 'differs'}"
        rows.append((ours / min(with_cupy, with_torch), f"{case}\t{times}"))
        print(f"{len(rows)}/{len(cases)}\t{rows[-1][1]}", file=sys.stderr)
    print("ratio\tcase\tours\tcupy\ttorch")
    for ratio, row in sorted(rows, reverse=True):
        print(f"{ratio:.2f}\t{row}")
    ratios = [ratio for ratio, _ in rows if ratio > 0]
    print(
        f"{sum(ratio <= 1.1 for ratio in ratios)} of {len(ratios)} are within 1.1, and {sum(ratio > 2 for ratio in ratios)} "
        f"over 2. The geometric mean is {math.exp(sum(map(math.log, ratios)) / len(ratios)):.2f}."
    )


if __name__ == "__main__":
    main()
