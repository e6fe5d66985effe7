//! cuBLAS and cuSOLVER with operands that are aligned to no more than an element. The sizes are
//! round, so the address alone is what rules out a library's wide loads.

use cuda_safe::blas::{self, Matrix};
use cuda_safe::solver::{self, Eigen};
use cuda_safe::{Result, Span, Stream};

use support::gpu;

/// Three batches of square matrices, each symmetric and positive definite, and a vector for each.
struct Operands<'a> {
    gpu: &'a Stream,
    matrices: [Matrix<'a, f32>; 3],
    vector: &'a Span<f32>,
    /// The number of elements before each operand in its buffer.
    skip: usize,
}

impl Operands<'_> {
    fn zeros<T: bytemuck::Pod>(&self, len: usize) -> Result<Span<T>> {
        self.gpu.zeros(self.skip + len)?.slice(self.skip..)
    }
}

/// Checks that `call` writes the same wherever the operands start, for each size and batch count.
fn same_at_any_address(sizes: &[(usize, usize)], call: fn(&Operands) -> Result<()>) -> Result<()> {
    let gpu = &gpu();
    for &(n, count) in sizes {
        let element = |at: usize| match (at % n, at / n % n) {
            (i, j) if i == j => 2.0 + i as f32,
            (i, j) => 0.5 / (1 + i.abs_diff(j).pow(2)) as f32,
        };
        let run = |skip: usize| -> Result<Vec<f32>> {
            let upload = |len: usize| {
                let values: Vec<_> =
                    vec![0.0; skip].into_iter().chain((0..len).map(element)).collect();
                gpu.upload(&values).unwrap().slice(skip..).unwrap()
            };
            let (spans, vector) = ([n * n * count; 3].map(upload), &upload(n * count));
            let view = |span| Matrix::column_major(span, n, n)?.batch(count, n * n);
            let matrices = [view(&spans[0])?, view(&spans[1])?, view(&spans[2])?];
            call(&Operands { gpu, matrices, vector, skip })?;
            let outputs = spans.iter().chain([vector]).map(|span| gpu.download(span));
            Ok(outputs.collect::<Result<Vec<_>>>()?.concat())
        };
        for (at, (wanted, got)) in run(0)?.into_iter().zip(run(1)?).enumerate() {
            // The sign of an eigenvector or a singular vector is arbitrary.
            let is_near = (got.abs() - wanted.abs()).abs() <= 2e-3 * (1.0 + wanted.abs());
            assert!(is_near, "{count} of {n}x{n}: element {at} is {got}, not {wanted}");
        }
    }
    Ok(())
}

const SINGLE: &[(usize, usize)] = &[(32, 1), (128, 1), (1024, 1)];
const SMALL_BATCHES: &[(usize, usize)] = &[(8, 16), (32, 16)];
const ALL: &[(usize, usize)] = &[(8, 16), (32, 16), (128, 16), (256, 16), (512, 2), (1024, 1)];

macro_rules! routines {
    ($($name:ident, $sizes:expr, |$it:ident, $gpu:ident, $matrices:pat_param| $call:expr;)*) => {$(
        #[test]
        #[cfg_attr(not(feature = "gpu"), ignore = "cuBLAS and cuSOLVER need a GPU")]
        fn $name() -> Result<()> {
            same_at_any_address($sizes, |$it| {
                let ($gpu, $matrices) = ($it.gpu, $it.matrices);
                $call
            })
        }
    )*};
}

routines! {
    gemm, ALL, |it, gpu, [a, b, c]| blas::gemm(gpu, 1.0, a, b.t(), 1.0, c);
    gemm_tf32, ALL, |it, gpu, [a, b, c]| blas::gemm_tf32(gpu, 1.0, a.t(), b, 1.0, c);
    gemv, SINGLE, |it, gpu, [a, b, _]| blas::gemv(gpu, 1.0, a, b.column(0)?, 1.0, it.vector);
    symm, SINGLE, |it, gpu, [a, b, c]| blas::symm(gpu, 1.0, a.lower()?, b, 1.0, c);
    trmm, SINGLE, |it, gpu, [a, b, _]| blas::trmm(gpu, 1.0, a.lower()?, b);
    trsm, SINGLE, |it, gpu, [a, b, _]| blas::trsm(gpu, 1.0, a.lower()?, b);
    geam, SINGLE, |it, gpu, [a, b, c]| blas::geam(gpu, 1.0, a, 2.0, b.t(), c);
    batched_lu, ALL, |it, gpu, [a, b, c]| {
        let pivots = it.zeros(it.vector.len())?;
        let singular = it.zeros(it.vector.len() / a.shape()[0])?;
        blas::getrf(gpu, a, &pivots, &singular)?;
        blas::getrs(gpu, a, &pivots, b)?;
        blas::getri(gpu, a, &pivots, c, &singular)
    };
    cholesky, ALL, |it, gpu, [a, ..]| solver::potrf(gpu, a);
    lu, SINGLE, |it, gpu, [a, b, _]| {
        let pivots = it.zeros(it.vector.len())?;
        solver::getrf(gpu, a, &pivots)?;
        solver::getrs(gpu, a, &pivots, b)
    };
    qr, SINGLE, |it, gpu, [a, ..]| {
        solver::geqrf(gpu, a, it.vector)?;
        solver::orgqr(gpu, a, it.vector)
    };
    syevd, SINGLE, |it, gpu, [a, ..]| solver::syevd(gpu, a, it.vector, Eigen::ValuesAndVectors);
    syevj, SMALL_BATCHES, |it, gpu, [a, ..]| {
        solver::syevj(gpu, a, it.vector, Eigen::ValuesAndVectors)
    };
    geev, &SINGLE[..2], |it, gpu, [a, b, _]| {
        solver::geev(gpu, a, &it.zeros(it.vector.len())?, Some(b))
    };
    gesvd, SINGLE, |it, gpu, [a, u, v]| solver::gesvd(gpu, a, it.vector, Some([u, v]));
    gesvdp, SINGLE, |it, gpu, [a, u, v]| solver::gesvdp(gpu, a, it.vector, u, v).map(drop);
    gesvdj, SMALL_BATCHES, |it, gpu, [a, u, v]| solver::gesvdj(gpu, a, it.vector, u, v);
}
