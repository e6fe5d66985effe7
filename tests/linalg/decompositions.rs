//! Factors that are unique only up to signs, checked by multiplying them out on the host.

use cuda_array::linalg::{self, Factors, Scalar, Svd};
use cuda_array::{Array, DType, Element, Result, idx};

use crate::checks::*;
use support::gpu;

/// On both sides of each change of algorithm.
fn square() -> Vec<&'static [usize]> {
    cases::<&[usize]>(
        &[&[1, 1], &[2, 1, 1], &[2, 2, 5, 5], &[12, 12]],
        &[&[70, 70], &[2, 32, 32], &[2, 33, 33], &[2, 81, 81], &[3, 170, 170], &[250, 250]],
    )
}

fn oblong() -> Vec<&'static [usize]> {
    cases::<&[usize]>(
        &[&[7, 3], &[3, 7], &[4, 1], &[1, 4], &[2, 33, 3], &[2, 3, 1]],
        &[&[2, 32, 3], &[2, 3, 32], &[300, 40], &[400, 190], &[190, 400], &[2, 260, 250]],
    )
}

/// Enough for a thread to take each.
fn many() -> Vec<&'static [usize]> {
    cases::<&[usize]>(&[], &[&[16_400, 3, 3]])
}

/// Runs `check` on plain, rank-deficient, zero, huge and tiny matrices of each shape.
fn for_each_input<T: Scalar>(shapes: &[&[usize]], check: impl Fn(&Array<T>) -> Result<()>) {
    let (gpu, mut wrong) = (gpu(), Mismatches::default());
    let huge = if T::Real::DTYPE == DType::F32 { 1e30 } else { 1e250 };
    for shape in shapes {
        let a = sample::<T>(&gpu, 1, shape);
        let times = |scale: f64| (&a * Array::full(&gpu, [], scale)?.cast()).eval();
        let rank_one = || a.slice_axis(-1, ..1)?.matmul(a.slice_axis(-2, ..1)?);
        let inputs = [
            ("plain", times(1.0)),
            ("rank 1", rank_one()),
            ("zero", times(0.0)),
            ("huge", times(huge)),
            ("tiny", times(1.0 / huge)),
        ];
        for (name, input) in inputs {
            wrong.note(format_args!("{name} {shape:?}"), || check(&input?));
        }
    }
    wrong.finish();
}

fn close<T: Element>(what: &str, got: Vec<Z>, wanted: &Array<T>) -> Result<()> {
    restores(what, got, wanted, 1.0)
}

/// The `slack` is for a matrix whose norm, which bounds the errors, is far above its largest element.
fn restores<T: Element>(what: &str, got: Vec<Z>, a: &Array<T>, slack: f64) -> Result<()> {
    near(what, &got, &host(a)?, 10.0 * slack * tolerance::<T>())
}

pub(crate) fn check_orthonormal<T: Scalar>(what: &str, columns: &Array<T>) -> Result<()> {
    let (batch, &[_, n]) = columns.shape().split_last_chunk().unwrap();
    let identity =
        Array::<T>::eye(columns.stream(), [n, n], 0)?.broadcast_to([batch, &[n, n]].concat())?;
    close(what, product(&adjoint(columns)?, columns)?, &identity)
}

fn check_sorted<T: Element>(values: &Array<T>) -> Result<()> {
    let (all, n) = (host(values)?, values.shape()[values.ndim() - 1]);
    require(
        all.chunks(n).all(|row| row.is_sorted_by(|a, b| a.re <= b.re)),
        "the values are out of order",
    )
}

fn check_columns<T: Element>(q: &Array<T>, a: &Array<T>, factors: Factors) -> Result<usize> {
    let (batch, &[m, n]) = a.shape().split_last_chunk().unwrap();
    let columns = if factors == Factors::Full { m } else { m.min(n) };
    let fits = q.shape() == [batch, &[m, columns]].concat() && q.is_contiguous();
    require(fits, format_args!("a factor is {q:?}")).map(|()| m.min(n))
}

pub(crate) fn check_qr<T: Scalar>(a: &Array<T>) -> Result<()> {
    check_qr_with(a, 1.0)
}

pub(crate) fn check_qr_with<T: Scalar>(a: &Array<T>, slack: f64) -> Result<()> {
    [Factors::Reduced, Factors::Full].into_iter().try_for_each(|factors| {
        let (q, r) = linalg::qr(a, factors)?;
        check_columns(&q, a, factors)?;
        check_orthonormal("Qᴴ Q", &q)?;
        require(r.array_equal(r.triu(0))?, "R is not triangular")?;
        restores("Q R", product(&q, &r)?, a, slack)
    })
}

fn qr<T: Scalar>() {
    for_each_input::<T>(&[square(), oblong(), many()].concat(), check_qr);
}

pub(crate) fn check_svd<T: Scalar>(a: &Array<T>) -> Result<()> {
    check_svd_with(a, 1.0)
}

pub(crate) fn check_svd_with<T: Scalar>(a: &Array<T>, slack: f64) -> Result<()> {
    [Factors::Reduced, Factors::Full].into_iter().try_for_each(|factors| {
        let Svd { u, s, vh, .. } = linalg::svd(a, factors)?;
        let (k, v) = (check_columns(&u, a, factors)?, adjoint(&vh)?);
        check_columns(&v, &a.swapaxes(-1, -2)?, factors)?;
        check_orthonormal("Uᴴ U", &u)?;
        check_orthonormal("Vᴴ V", &v)?;
        check_sorted(&s.flip(-1)?)?;
        close("svdvals", host(&linalg::svdvals(a)?)?, &s)?;
        let scaled = (u.slice_axis(-1, ..k)? * s.expand_dims(-2)?.cast()).eval()?;
        restores("U S Vᴴ", product(&scaled, &vh.slice_axis(-2, ..k)?)?, a, slack)
    })
}

fn svd<T: Scalar>() {
    for_each_input::<T>(&[square(), oblong(), many()].concat(), check_svd);
}

pub(crate) fn check_eigh<T: Scalar>(a: &Array<T>) -> Result<()> {
    check_eigh_with(a, 1.0)
}

pub(crate) fn check_eigh_with<T: Scalar>(a: &Array<T>, slack: f64) -> Result<()> {
    let hermitian = (a + adjoint(a)?).eval()?;
    let nan = Array::full(a.stream(), a.shape(), f64::NAN)?.cast::<T>();
    let (values, vectors) = linalg::eigh(hermitian.tril(0) + nan.triu(1))?;
    check_orthonormal("Vᴴ V", &vectors)?;
    check_sorted(&values)?;
    close("eigvalsh", host(&linalg::eigvalsh(&hermitian)?)?, &values)?;
    let scaled = (&vectors * values.expand_dims(-2)?.cast()).eval()?;
    restores("V W Vᴴ", product(&scaled, &adjoint(&vectors)?)?, &hermitian, slack)
}

fn eigh<T: Scalar>() {
    // cuSOLVER takes a few large matrices one by one.
    let few_large = cases::<&[usize]>(&[], &[&[2, 260, 260]]);
    for_each_input::<T>(&[square(), many(), few_large].concat(), check_eigh);
}

pub(crate) fn check_eig<T: Scalar>(a: &Array<T>) -> Result<()> {
    let (values, vectors) = linalg::eig(a)?;
    let lengths = linalg::norm(&vectors, -2).eval()?;
    close("the norms", host(&lengths)?, &lengths.ones_like()?)?;
    close("A V", product(a, &vectors)?, &(&vectors * values.expand_dims(-2)?).eval()?)?;
    // Their order is not set, but these sums do not depend on it.
    let sizes = |values: Array<T::Complex>| values.abs().sum(-1).eval();
    close("eigvals", host(&sizes(linalg::eigvals(a)?)?)?, &sizes(values)?)
}

fn eig<T: Scalar>() {
    for_each_input::<T>(&[square(), many()].concat(), check_eig);
}

fn cholesky<T: Scalar>() {
    let (gpu, mut wrong) = (gpu(), Mismatches::default());
    for shape in [square(), many(), cases(&[], &[&[2, 256, 256], &[2, 257, 257]])].concat() {
        wrong.note(format_args!("{shape:?}"), || {
            let a = positive_definite(&sample::<T>(&gpu, 1, shape))?;
            let lower = linalg::cholesky(a.tril(0))?;
            require(lower.array_equal(lower.tril(0))?, "L is not triangular")?;
            close("L Lᴴ", product(&lower, &adjoint(&lower)?)?, &a)
        });
    }
    wrong.finish();
}

fn lu<T: Scalar>() {
    let (gpu, mut wrong) = (gpu(), Mismatches::default());
    for shape in [square(), many()].concat() {
        wrong.note(format_args!("{shape:?}"), || {
            let (a, n) = (sample::<T>(&gpu, 1, shape), shape[shape.len() - 1]);
            let (both, pivots) = linalg::lu_factor(&a)?;
            let mut swapped = host(&a)?;
            for (row, pivot) in pivots.to_vec()?.into_iter().enumerate() {
                let other = row / n * n + pivot as usize;
                (0..n).for_each(|column| swapped.swap(row * n + column, other * n + column));
            }
            let lower = (both.tril(-1) + Array::eye(&gpu, [n, n], 0)?).eval()?;
            near("L U", &product(&lower, &both.triu(0).eval()?)?, &swapped, 10.0 * tolerance::<T>())
        });
    }
    wrong.finish();
}

for_each_type!(lu, c128);
for_each_type!(qr, c128);
for_each_type!(svd, f32);
for_each_type!(eigh, f32);
for_each_type!(eig, f32);
for_each_type!(cholesky, c128);

#[support::test_with_nvrtc]
fn a_quarter_turn_has_imaginary_eigenvalues() -> Result<()> {
    let wider = Array::from_slice(&gpu(), [2, 3], &[9.0, 0.0, -1.0, 9.0, 1.0, 0.0])?;
    near("eigvals", &linalg::eigvals(wider.slice(idx![.., 1..])?)?.to_vec()?, &[Z::I, -Z::I], 1e-15)
}
