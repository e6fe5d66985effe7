"""Writes sparse_values.tsv: inputs for tests/sparse, and SciPy's results.

A sparse result is its CSR parts, so that stored zeros count too.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as spl
from fixtures import Rows, write
from scipy.sparse.csgraph import connected_components

PICKS = np.array([4, -1, 0, 4, 2])
OTHER_PICKS = np.array([1, 5, 1])


def whole(seed: int, shape: tuple[int, ...], density: float) -> Any:
    rng = np.random.default_rng(seed)
    return (rng.integers(-4, 5, shape) * (rng.random(shape) < density)).astype(float)


def parts(name: str, matrix: Any) -> Rows:
    matrix = sp.csr_array(matrix)
    matrix.sum_duplicates()
    yield f"{name} shape", np.array(matrix.shape)
    yield f"{name} data", matrix.data
    yield f"{name} indices", matrix.indices.astype(np.int64)
    yield f"{name} indptr", matrix.indptr.astype(np.int64)


def pair() -> tuple[Any, Any]:
    a, b = whole(1, (7, 6), 0.5), whole(2, (7, 6), 0.5)
    a[3], a[:, 2], a[5] = 0, 0, [-1, -2, 0, -1, -3, -3]
    b[0] = -a[0]
    b[1] = [-2, -1, -3, -1, -4, -2]
    return a, b


def arithmetic() -> Rows:
    dense = pair()
    yield from zip("ab", dense)
    a, b = map(sp.csr_array, dense)
    results = {
        "add": a + b,
        "subtract": a - b,
        "multiply": a.multiply(b),
        "multiply dense": a.multiply(dense[1]),
        "multiply row": a.multiply(dense[1][1]),
        "multiply sparse row": a.multiply(b[[2]]),
        "scale": a * 2.5,
        "product": a @ b.T,
        "kron": sp.kron(a, b[:2], format="csr"),
        "vstack": sp.vstack([a, b, a]),
        "hstack": sp.hstack([a, b]),
        "eye": sp.eye_array(3, 5, k=-1),
        "diags": sp.diags_array([[1.0, 0.0, 3.0], [7.0], [4.0, 5.0]], offsets=[0, 2, -1], shape=(3, 5)),
    }
    for name, matrix in results.items():
        yield from parts(name, matrix)
    yield "dot vector", a @ dense[1][1]
    yield "dot narrow", a @ dense[1].T
    yield "dot wide", a @ np.tile(dense[1].T, 3)


def reductions() -> Rows:
    dense = pair()[1]
    yield "a", dense
    a = sp.csr_array(dense)
    for name in ("sum", "mean", "max", "min", "argmax", "argmin"):
        for axis in (0, 1, None):
            result = getattr(a, name)(axis=axis)
            result = result.toarray() if sp.issparse(result) else np.asarray(result)
            yield f"{name} {axis}", result.astype(np.int64 if name.startswith("arg") else float)
    for k in (0, 2, -3, 9):
        yield f"diagonal {k}", a.diagonal(k)


def indexing() -> Rows:
    dense, other = pair()
    yield from zip("ab", (dense, other))
    a = sp.csr_array(dense)
    blocks = {
        "ranges": a[1:-1, 1:],
        "steps": a[::-2, 1::3],
        "row": a[[-2]],
        "rows": a[PICKS],
        "lists": a[np.ix_(PICKS, OTHER_PICKS)],
        "mask": a[2:, dense[0] < 1],
        "nothing": a[4:2],
    }
    for name, matrix in blocks.items():
        yield from parts(name, matrix)
    yield "get", a[PICKS[:, None], OTHER_PICKS].toarray()
    a = a.tolil()
    a[1:6:2, 3:] = other[1, :3]
    yield "assign row", a.toarray()
    a[np.ix_(PICKS, OTHER_PICKS)] = other[:5, :3]
    yield "assign lists", a.toarray()
    a[5] = 0
    yield "clear", a.toarray()
    a[:2, ::-1] = sp.csr_array(other[2:4])
    yield "assign sparse", a.toarray()
    a[PICKS, 2] = other[1, :5]
    yield from parts("set", a)


def graphs() -> Rows:
    for seed, density in enumerate([0.02, 0.04, 0.06]):
        graph = whole(seed, (40, 40), density).astype(np.int8)
        yield f"graph {seed}", graph
        for connection in ("weak", "strong"):
            labels = connected_components(sp.csr_array(graph), connection=connection)[1]
            if connection == "strong":
                firsts = np.unique(labels, return_index=True)[1]
                labels = np.argsort(np.argsort(firsts))[labels].astype(np.int32)
            yield f"{connection} {seed}", labels


def solvers(kind: type) -> Rows:
    def sample(seed: int, *shape: int) -> Any:
        real = whole(seed, shape, 0.2 if shape[1:] else 1)
        return real + 1j * whole(seed + 50, shape, 0.1) if kind is complex else real

    side = 24
    square, tall, b, x0 = sample(1, side, side), sample(2, side, 15), sample(3, side), sample(4, side)
    yield from {"square": square, "tall": tall, "b": b, "x0": x0}.items()
    shift = np.diag(np.arange(side) + 25.0)
    hermitian, general = sp.csr_array(square + square.conj().T + shift), sp.csr_array(square + shift)
    jacobi = sp.diags_array(1 / hermitian.diagonal())
    steps: list[Any] = []
    yield "cg", spl.cg(hermitian, b, callback=steps.append)[0]
    yield "cg iterations", len(steps)
    yield "cg limited", spl.cg(hermitian, b, x0=x0, M=jacobi, maxiter=3)[0]
    yield "gmres", spl.gmres(general, b)[0]
    yield "gmres limited", spl.gmres(general, b, x0=x0, restart=3, maxiter=2)[0]
    yield "gmres preconditioned", spl.spsolve(general, b)
    for name, options in {"lsmr": {"maxiter": 99}, "lsmr limited": {"damp": 0.5, "x0": x0[:15], "maxiter": 4}}.items():
        x, _, _, residual, *_ = spl.lsmr(sp.csr_array(tall), b, **options)
        yield name, x
        yield f"{name} residual", residual
    values = np.linalg.eigvalsh(square + square.conj().T)
    by_size = values[np.argsort(abs(values))]
    yield from {"LM": np.sort(by_size[-3:]), "SM": np.sort(by_size[:3]), "LA": values[-3:], "SA": values[:3]}.items()
    yield "svds", np.sort(spl.svds(sp.csr_array(tall), 3, rng=1)[1])
    if kind is float:
        yield "rank 1", np.array([0, 0, np.linalg.norm(b) ** 2])


def direct() -> Rows:
    a = whole(1, (12, 12), 0.3) + 1j * whole(2, (12, 12), 0.2) + 9 * np.eye(12)
    b = whole(3, (12, 3), 1) + 0j
    yield from {"a": a, "b": b}.items()
    for kind, matrix, sides in (("complex", a, b), ("real", a.real, b.real)):
        yield f"spsolve {kind}", spl.spsolve(sp.csr_array(matrix[::-1]), sides)
        for name, half in (("Lower", sp.tril), ("Upper", sp.triu)):
            for unit in ("", "Unit"):
                triangle = half(sp.csr_array(matrix), format="csr")
                x = spl.spsolve_triangular(triangle, sides, lower=name == "Lower", unit_diagonal=bool(unit))
                yield f"{unit}{name} {kind}", x


def main() -> None:
    groups = [(area.__name__, area()) for area in (arithmetic, reductions, indexing, graphs, direct)]
    write(__file__, [*groups, ("solvers real", solvers(float)), ("solvers complex", solvers(complex))])


if __name__ == "__main__":
    main()
