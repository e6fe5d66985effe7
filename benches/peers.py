"""Times the reference workloads on one peer library: `peers.py cupy|torch|inductor|jax|pycuda [ID...]`.

Prints `id<TAB>microseconds` a line. A figure is the median wall-clock time of one call,
result allocation and a device synchronisation included, after warm-up, on random data.
`tiny.*` rows time 2,000 calls and one synchronisation, and divide.
"""

import functools
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

N = 1 << 28
SIDE = 1 << 14
TINY_CALLS = 2000

Function = Callable[..., Any]


class Cupy:
    allocate: Any

    def __init__(self) -> None:
        import cupy as cp
        import cupyx.scipy.ndimage
        import cupyx.scipy.special

        self.xp, self.ndimage, self.erf = cp, cupyx.scipy.ndimage, cupyx.scipy.special.erf
        self.rng = cp.random.default_rng(1)

    def put(self, host: Any) -> Any:
        return self.xp.asarray(host)

    def rand(self, *shape: int, dtype: str = "float32") -> Any:
        x = self.rng.random(shape, dtype="float32")
        return (x * 100 if np.dtype(dtype).kind != "f" else x).astype(dtype, copy=False)

    def wait(self, result: Any) -> None:
        self.xp.cuda.runtime.deviceSynchronize()

    def prepare(self, f: Function) -> Function:
        return f


class Torch(Cupy):
    def __init__(self) -> None:
        import torch

        self.xp, self.erf = torch, torch.erf

    def put(self, host: Any) -> Any:
        return self.xp.from_numpy(host).cuda()

    def rand(self, *shape: int, dtype: str = "float32") -> Any:
        x = self.xp.rand(shape, device="cuda")
        return (x * 100 if np.dtype(dtype).kind != "f" else x).to(getattr(self.xp, dtype))

    def wait(self, result: Any) -> None:
        self.xp.cuda.synchronize()


class Inductor(Torch):
    """PyTorch under `torch.compile`."""

    def prepare(self, f: Function) -> Function:
        self.xp.compiler.reset()
        return self.xp.compile(f, dynamic=False)


class Jax(Cupy):
    def __init__(self) -> None:
        import jax

        jax.config.update("jax_default_matmul_precision", "highest")
        self.jax, self.xp, self.erf = jax, jax.numpy, jax.scipy.special.erf
        self.key = jax.random.key(1)

    def put(self, host: Any) -> Any:
        return self.jax.device_put(host)

    def rand(self, *shape: int, dtype: str = "float32") -> Any:
        self.key, key = self.jax.random.split(self.key)
        x = self.jax.random.uniform(key, shape)
        return (x * 100 if np.dtype(dtype).kind != "f" else x).astype(dtype)

    def wait(self, result: Any) -> None:
        self.jax.block_until_ready(result)

    def prepare(self, f: Function) -> Function:
        return self.jax.jit(f)


class Pycuda(Cupy):
    def __init__(self) -> None:
        import pycuda.autoprimaryctx
        from pycuda import curandom, gpuarray, tools

        self.xp, self.context = gpuarray, pycuda.autoprimaryctx.context
        self.allocate, self.random = tools.DeviceMemoryPool().allocate, curandom.rand

    def put(self, host: Any) -> Any:
        return self.xp.to_gpu(host, allocator=self.allocate)

    def rand(self, *shape: int, dtype: str = "float32") -> Any:
        x = self.random(shape)
        x.allocator = self.allocate
        return x

    def wait(self, result: Any) -> None:
        self.context.synchronize()


@functools.cache
def cupy_cdist() -> Function:
    """CuPy's own, which needs cuVS or pylibraft, or else the matrix product that its users write. Says which."""
    import cupy as cp

    def by_product(a: Any, b: Any) -> Any:
        return cp.sqrt(cp.maximum((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * (a @ b.T), 0))

    try:
        from cupyx.scipy.spatial.distance import cdist

        cdist(cp.ones((2, 2)), cp.ones((2, 2)))
    except (ImportError, RuntimeError) as error:
        print(f"cdist: by a matrix product, since {error!r:.200}", file=sys.stderr)
        return by_product
    print("cdist: CuPy's own", file=sys.stderr)
    return cdist


def workloads(p: Cupy) -> Iterator[tuple[str, Function, dict[str, Function]]]:
    """Yields (id, make_inputs, {peer: function}); "*" serves all but pycuda, and "torch" serves inductor too."""
    xp, r = p.xp, p.rand

    def black_scholes(s: Any, k: Any, t: Any) -> Any:
        s, k, t = s * 25 + 5, k * 99 + 1, t * 9.75 + 0.25
        vol = 0.3 * xp.sqrt(t)
        d1 = (xp.log(s / k) + 0.065 * t) / vol

        def cdf(d: Any) -> Any:
            return 0.5 + 0.5 * p.erf(d * 0.70710678)

        return s * cdf(d1) - k * xp.exp(-0.02 * t) * cdf(d1 - vol)

    def softmax(x: Any) -> Any:
        e = xp.exp(x - x.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    def laplace(u: Any) -> Any:
        return (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) * 0.25

    def indices(n: int) -> Any:
        return p.put(np.random.default_rng(1).integers(0, n, n))

    def add(a: Any, b: Any) -> Any:
        return a + b

    yield "tiny.add", lambda: (r(1024), r(1024)), {"*": add, "pycuda": add}
    yield "tiny.sum", lambda: (r(1024),), {"*": lambda a: a.sum(), "pycuda": lambda a: xp.sum(a, allocator=p.allocate)}
    yield "tiny.matmul", lambda: (r(32, 32), r(32, 32)), {"*": lambda a, b: a @ b}
    yield "map.add_f32", lambda: (r(N), r(N)), {"*": add, "pycuda": add}
    yield "map.add_f16", lambda: (r(N, dtype="float16"), r(N, dtype="float16")), {"*": add}
    yield "map.add_u8", lambda: (r(N, dtype="uint8"), r(N, dtype="uint8")), {"*": add}
    yield "map.add_row", lambda: (r(SIDE, SIDE), r(SIDE)), {"*": add}
    yield "map.add_transposed", lambda: (r(SIDE, SIDE), r(SIDE, SIDE)), {"*": lambda a, b: a + b.T}
    yield (
        "copy.transpose",
        lambda: (r(SIDE, SIDE),),
        {"cupy": lambda a: xp.ascontiguousarray(a.T), "torch": lambda a: a.T.contiguous(), "jax": lambda a: a.T},
    )
    yield (
        "copy.hwc_to_chw_u8",
        lambda: (r(64, 1080, 1920, 3, dtype="uint8"),),
        {
            "cupy": lambda a: xp.ascontiguousarray(a.transpose(0, 3, 1, 2)),
            "torch": lambda a: a.permute(0, 3, 1, 2).contiguous(),
            "jax": lambda a: a.transpose(0, 3, 1, 2),
        },
    )

    def axpby(a: Any, b: Any) -> Any:
        return a * 2.0 + b * 3.0 + 1.0

    yield "expr.axpby", lambda: (r(N), r(N)), {"*": axpby, "pycuda": axpby}
    yield "expr.black_scholes", lambda: (r(N // 4), r(N // 4), r(N // 4)), {"*": black_scholes}
    yield "expr.laplace", lambda: (r(SIDE, SIDE),), {"*": laplace}
    yield "expr.mse", lambda: (r(N), r(N)), {"*": lambda a, b: ((a - b) * (a - b)).mean()}
    yield (
        "expr.softmax_rows",
        lambda: (r(1 << 16, 4096),),
        {"cupy": softmax, "jax": softmax, "torch": lambda a: xp.softmax(a, 1)},
    )
    yield "reduce.sum", lambda: (r(N),), {"*": lambda a: a.sum(), "pycuda": lambda a: xp.sum(a, allocator=p.allocate)}
    yield "reduce.sum_axis0", lambda: (r(SIDE, SIDE),), {"*": lambda a: a.sum(0)}
    yield "reduce.sum_axis1", lambda: (r(SIDE, SIDE),), {"*": lambda a: a.sum(1)}
    yield "reduce.sum_tall_axis0", lambda: (r(N // 16, 16),), {"*": lambda a: a.sum(0)}
    yield "reduce.sum_tall_axis1", lambda: (r(N // 16, 16),), {"*": lambda a: a.sum(1)}
    yield "reduce.argmax", lambda: (r(N),), {"*": lambda a: a.argmax()}
    yield "reduce.var", lambda: (r(N),), {"*": lambda a: a.var()}
    yield "scan.cumsum", lambda: (r(N),), {"*": lambda a: a.cumsum(0)}
    yield "scan.cumsum_axis0", lambda: (r(SIDE, SIDE),), {"*": lambda a: a.cumsum(0)}
    yield "sort.f32", lambda: (r(N // 4),), {"*": lambda a: xp.sort(a)}
    yield "sort.argsort", lambda: (r(N // 4),), {"*": lambda a: xp.argsort(a)}
    yield "sort.rows", lambda: (r(1 << 16, 1024),), {"*": lambda a: xp.sort(a)}
    yield "sort.median", lambda: (r(N // 4),), {"*": lambda a: xp.median(a)}

    def mask(a: Any) -> Any:
        return a[a > 0.5]

    yield "index.mask", lambda: (r(N),), {"cupy": mask, "torch": mask}
    yield "index.take", lambda: (r(N // 4), indices(N // 4)), {"*": lambda a, i: a[i]}
    yield (
        "stats.histogram256",
        lambda: (r(N),),
        {"cupy": lambda a: xp.histogram(a, 256, (0, 1)), "torch": lambda a: xp.histc(a, 256, 0, 1)},
    )
    yield "blas.matmul_f32", lambda: (r(8192, 8192), r(8192, 8192)), {"*": lambda a, b: a @ b}
    yield (
        "blas.matmul_f16",
        lambda: (r(8192, 8192, dtype="float16"), r(8192, 8192, dtype="float16")),
        {"*": lambda a, b: a @ b},
    )
    yield "blas.batched_64", lambda: (r(16384, 64, 64), r(16384, 64, 64)), {"*": lambda a, b: a @ b}
    yield "fft.rfft_rows", lambda: (r(1 << 15, 4096),), {"*": lambda a: xp.fft.rfft(a)}
    yield (
        "fft.filter_2d",
        lambda: (r(8192, 8192), r(8192, 4097)),
        {"*": lambda a, h: xp.fft.irfft2(xp.fft.rfft2(a) * h)},
    )
    yield (
        "random.uniform",
        tuple,
        {"cupy": lambda: p.rng.random(N, dtype="float32"), "torch": lambda: xp.rand(N, device="cuda")},
    )
    yield (
        "random.normal",
        tuple,
        {"cupy": lambda: p.rng.standard_normal(N, dtype="float32"), "torch": lambda: xp.randn(N, device="cuda")},
    )

    def image() -> Any:
        return (r(8192, 8192),)

    yield "image.gaussian_s3", image, {"cupy": lambda a: p.ndimage.gaussian_filter(a, 3.0)}
    yield "image.median_3x3", image, {"cupy": lambda a: p.ndimage.median_filter(a, 3)}
    yield "image.convolve_7x7", lambda: (r(8192, 8192), r(7, 7)), {"cupy": lambda a, w: p.ndimage.convolve(a, w)}
    yield "image.gaussian_3d", lambda: (r(256, 512, 512),), {"cupy": lambda a: p.ndimage.gaussian_filter(a, 2.0)}
    yield "image.label", lambda: (r(8192, 8192) > 0.5,), {"cupy": lambda a: p.ndimage.label(a)}

    def points(rows: int, others: int, columns: int, dtype: str = "float32") -> Function:
        return lambda: (r(rows, columns, dtype=dtype), r(others, columns, dtype=dtype))

    cdist = {"cupy": lambda a, b: cupy_cdist()(a, b), "torch": lambda a, b: xp.cdist(a, b)}
    yield "spatial.cdist", points(SIDE, SIDE, 64), cdist
    yield "near.cdist_3", points(SIDE, SIDE, 3), cdist
    yield "near.cdist_3_odd", points(SIDE + 1, SIDE - 1, 3), cdist
    yield "near.cdist_odd", points(SIDE + 1, SIDE - 1, 63), cdist
    yield "near.cdist_256", points(SIDE // 2, SIDE // 2, 256), cdist
    yield "near.cdist_1000", points(SIDE // 2, SIDE // 2, 1000), cdist
    yield "near.cdist_f64", points(SIDE // 2, SIDE // 2, 64, "float64"), cdist

    def sparse() -> Any:
        import cupyx.scipy.sparse.linalg

        return cupyx.scipy.sparse

    def poisson(dtype: str, grid: int = 200) -> Any:
        """The 7-point Laplacian of a cube, and a vector."""
        sp = sparse()
        line = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (grid, grid), format="csr")
        x, y, z = (sp.kron(sp.kron(sp.eye(grid**i), line), sp.eye(grid ** (2 - i)), format="csr") for i in range(3))
        return (x + y + z).astype(dtype), r(grid**3, dtype=dtype)

    def scattered(length: Function, side: int = 1 << 21) -> Any:
        """Rows of ones of these lengths, in columns that are spread over the whole width, and a vector."""
        indptr = xp.pad(xp.minimum(length(xp.arange(side), side), side).cumsum(), (1, 0))
        places = xp.arange(int(indptr[-1]))
        columns = (places * 1_000_003 + xp.searchsorted(indptr, places, "right")) % side
        a = sparse().csr_matrix((xp.ones(len(places)), columns.astype("int32"), indptr.astype("int32")), (side, side))
        a.sum_duplicates()
        return a, r(side, dtype="float64")

    spmv = {"cupy": lambda a, x: a @ x}
    yield "sparse.spmv", lambda: poisson("float64"), spmv
    yield "sparse.cg", lambda: poisson("float64"), {"cupy": lambda a, b: sparse().linalg.cg(a, b, rtol=0, maxiter=100)}
    yield "near.spmv_f32", lambda: poisson("float32"), spmv
    yield "near.spmv_skewed", lambda: scattered(lambda row, side: side // (row * 7919 % side + 1) + 1), spmv
    yield "near.spmv_rows_of_100", lambda: scattered(lambda row, side: (row % 8 == 0) * 100), spmv

    def host() -> Any:
        return np.random.default_rng(1).random(N, dtype="float32")

    yield "host.upload_1gib", lambda: (host(),), {"cupy": p.put, "torch": p.put, "pycuda": p.put}
    yield (
        "host.download_1gib",
        lambda: (r(N),),
        {"cupy": lambda a: a.get(), "torch": lambda a: a.cpu(), "pycuda": lambda a: a.get()},
    )


def median_seconds(p: Cupy, f: Function, inputs: tuple[Any, ...], calls: int) -> float:
    samples: list[float] = []
    started = 0.0
    while len(samples) < 5 or (len(samples) < 32 and time.perf_counter() - started < 0.4):
        t = time.perf_counter()
        for _ in range(calls):
            result = f(*inputs)
        p.wait(result)
        samples.append((time.perf_counter() - t) / calls)
        del result
        if len(samples) <= 2:
            started = time.perf_counter()
    return statistics.median(samples[2:])


def main() -> None:
    peer, wanted = sys.argv[1], sys.argv[2:]
    p = {"cupy": Cupy, "torch": Torch, "inductor": Inductor, "jax": Jax, "pycuda": Pycuda}[peer]()
    for name, make, functions in workloads(p):
        f = functions.get("torch" if peer == "inductor" else peer) or (None if peer == "pycuda" else functions.get("*"))
        if not f or (wanted and not name.startswith(tuple(wanted))):
            continue
        try:
            seconds = median_seconds(p, p.prepare(f), make(), TINY_CALLS if name.startswith("tiny.") else 1)
            print(f"{name}\t{seconds * 1e6:.2f}", flush=True)
        except Exception as error:  # noqa: BLE001 - a peer that fails one row is still timed on the rest
            print(f"{name}: {error!r:.200}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
