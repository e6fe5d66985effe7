//! Each size of team that works on a matrix of a stack, tall matrices, and matrices with structure.

use cuda_array::linalg::{self, Factors, Scalar};
use cuda_array::{Array, Compilations, Expr, Result, idx, where_};

use crate::checks::*;
use crate::decompositions::{
    check_eig, check_eigh, check_eigh_with, check_orthonormal, check_qr, check_qr_with, check_svd,
    check_svd_with,
};
use support::{gpu, private_gpu};

/// More than get a block each, and not a whole number of warps.
const MANY: usize = 4101;

/// Random matrices, of which some are badly conditioned, and every hundredth is graded.
fn mixed<T: Scalar>(shape: &[usize]) -> Result<Array<T>> {
    let (gpu, last) = (gpu(), shape.len() - 1);
    let is_light =
        (Expr::index(&gpu, shape, 0) % 100).equal(7) & Expr::index(&gpu, shape, last).equal(1);
    (sample::<T>(&gpu, 1, shape) * where_(is_light, 1e-5f64, 1.0).cast()).eval()
}

/// The residual of each system is small beside the products that it is the sum of.
fn check_solution<T: Scalar>(a: &Array<T>, x: &Array<T>, b: &Array<T>) -> Result<()> {
    let (count, n) = (a.shape()[0], a.shape()[1] as f64);
    let [got, wanted, x] = [product(a, x)?, host(b)?, host(x)?];
    let each = got.len() / count;
    let largest =
        Vec::from_iter(x.chunks(each).map(|x| x.iter().fold(1.0, |most, x| x.norm().max(most))));
    (0..got.len()).try_for_each(|at| {
        let is_near = (got[at] - wanted[at]).norm() <= n * largest[at / each] * tolerance::<T>();
        require(is_near, format_args!("element {at} of a x is {}, not {}", got[at], wanted[at]))
    })
}

fn check_systems<T: Scalar>(a: &Array<T>) -> Result<()> {
    let (gpu, &[count, n, _]) = (a.stream(), a.shape()) else { unreachable!() };
    // No multiple of 1/64 cancels this, so no matrix is singular.
    let identity = Array::<T>::eye(gpu, [n, n], 0)?.broadcast_to([count, n, n])?;
    let a = (a + &identity * T::nearest(1e-3)).eval()?;
    let b = sample::<T>(gpu, 2, &[count, n, 2]);
    check_solution(&a, &linalg::solve(&a, &b)?, &b)?;
    check_solution(&a, &linalg::inv(&a)?, &identity)?;
    let few = linalg::slogdet(a.slice_axis(0, -2..)?)?;
    let all = linalg::slogdet(&a)?;
    near(
        "the sign",
        &host(&all.0.slice_axis(0, -2..)?)?,
        &host(&few.0)?,
        100.0 * tolerance::<T>(),
    )?;
    near("slogdet", &host(&all.1.slice_axis(0, -2..)?)?, &host(&few.1)?, 100.0 * tolerance::<T>())
}

fn check_cholesky<T: Scalar>(a: &Array<T>) -> Result<()> {
    let a = positive_definite(a)?;
    let lower = linalg::cholesky(&a)?;
    near("L Lᴴ", &product(&lower, &adjoint(&lower)?)?, &host(&a)?, tolerance::<T>())
}

type Check<T> = fn(&Array<T>) -> Result<()>;

fn every_team_gives_right_results<T: Scalar>() {
    let mut wrong = Mismatches::default();
    // Each has the shapes that the emulator has time for.
    let checks: [(_, Check<T>, &[_]); 6] = [
        ("solve", check_systems, &[[MANY, 3, 3], [MANY, 5, 5]]),
        ("cholesky", check_cholesky, &[[MANY, 2, 2]]),
        ("qr", check_qr, &[[MANY, 3, 2]]),
        ("eigh", check_eigh, &[[MANY, 2, 2]]),
        ("svd", check_svd, &[]),
        ("eig", check_eig, &[]),
    ];
    let square = [1, 2, 3, 4, 7, 12, 17].map(|n| [MANY, n, n]);
    let more = [[16_401, 5, 5], [300, 40, 40], [14, 260, 260]];
    for (name, check, emulated) in checks {
        let oblong: &[_] =
            if ["qr", "svd"].contains(&name) { &[[MANY, 4, 2], [MANY, 5, 9]] } else { &[] };
        for shape in cases(emulated, &[&square[..], &more, oblong].concat()) {
            wrong.note(format_args!("{name} of {shape:?}"), || check(&mixed(&shape)?));
        }
    }
    wrong.finish();
}

for_each_type!(every_team_gives_right_results, f32);

#[support::test_with_nvrtc]
fn a_long_stack_names_its_first_singular_matrix() -> Result<()> {
    let a =
        (sample::<f32>(&gpu(), 1, &[MANY, 3, 3]) + Array::eye(&gpu(), [3, 3], 0)? * 9.0).eval()?;
    let singular =
        Array::from_slice(&gpu(), [3, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0])?;
    a.slice(idx![4000..;100])?.assign(singular)?;
    let message = linalg::inv(&a).unwrap_err().to_string();
    assert!(message.contains("matrix 4000 of 4101 is singular"), "{message}");
    let zeros = linalg::det(&a)?.to_vec()?.into_iter().enumerate().filter(|both| both.1 == 0.0);
    assert_eq!(Vec::from_iter(zeros.map(|both| both.0)), [4000, 4100]);
    Ok(())
}

fn a_matrix_is_solved_for_any_number_of_columns<T: Scalar>() {
    let (gpu, mut wrong) = (gpu(), Mismatches::default());
    for [count, n, k] in
        cases(&[[1, 3, 101], [2, 9, 10]], &[[1, 3, 300_001], [3, 70, 333], [1, 300, 77]])
    {
        wrong.note(format_args!("{count} of side {n} for {k}"), || {
            let (a, b) = (sample::<T>(&gpu, 1, &[count, n, n]), sample(&gpu, 2, &[count, n, k]));
            check_solution(&a, &linalg::solve(&a, &b)?, &b)
        });
    }
    wrong.finish();
}

for_each_type!(a_matrix_is_solved_for_any_number_of_columns, f32);

fn tall_matrices_are_reduced_first<T: Scalar>() {
    let (gpu, mut wrong) = (gpu(), Mismatches::default());
    let large: &[&[usize]] = &[&[300_001, 3], &[3, 5000, 20], &[20_000, 60], &[3000, 130]];
    for shape in cases(&[&[2, 1100, 3][..]], large) {
        wrong.note(format_args!("{shape:?}"), || {
            let (a, fraction) = (sample::<T>(&gpu, 1, shape), 10.0 * tolerance::<T>());
            let (q, r) = linalg::qr(&a, Factors::Reduced)?;
            check_orthonormal("Qᴴ Q", &q)?;
            near("Q R", &product(&q, &r)?, &host(&a)?, fraction)?;
            let linalg::Svd { u, s, vh, .. } = linalg::svd(&a, Factors::Reduced)?;
            check_orthonormal("Uᴴ U", &u)?;
            near("s", &host(&linalg::svdvals(&a)?)?, &host(&s)?, fraction)?;
            let scaled = (u * s.expand_dims(-2)?.cast()).eval()?;
            near("U S Vᴴ", &product(&scaled, &vh)?, &host(&a)?, fraction)
        });
    }
    wrong.finish();
}

for_each_type!(tall_matrices_are_reduced_first, c128);

/// Ordinary matrices go by the polar decomposition, and those of lower rank must not.
fn large_matrices_of_any_rank_have_an_svd<T: Scalar>() {
    let (gpu, mut wrong) = (gpu(), Mismatches::default());
    for [count, m, n] in cases(&[[1, 4, 3]], &[[1, 301, 301], [2, 400, 250], [1, 250, 601]]) {
        let a = sample::<T>(&gpu, 1, &[count, m, n]);
        wrong.note(format_args!("{m} by {n}"), || check_svd(&a));
        wrong.note(format_args!("{m} by {n}, with a line twice"), || {
            a.slice(idx![-1, 0])?.assign(a.slice(idx![-1, 1])?)?;
            a.slice(idx![-1, .., 0])?.assign(a.slice(idx![-1, .., 1])?)?;
            check_svd(&a)
        });
        wrong.note(format_args!("{m} by {n} zeros"), || {
            check_svd(&Array::<T>::zeros(&gpu, a.shape())?)
        });
    }
    wrong.finish();
}

for_each_type!(large_matrices_of_any_rank_have_an_svd, c128);

/// Repeated values, zeros on the diagonal and cycles, at which iterations can stall.
fn matrices_with_structure_are_decomposed<T: Scalar>() {
    type Formula = fn(usize, usize, usize) -> f64;
    let elements: [(&str, Formula); 7] = [
        ("ones", |_, _, _| 1.0),
        ("a cycle", |i, j, n| f64::from(j == (i + 1) % n)),
        ("a Jordan block", |i, j, _| f64::from(i == j || i == j + 1)),
        ("skew", |i, j, _| f64::from(j == i + 1) - f64::from(i == j + 1)),
        ("Hilbert's", |i, j, _| 1.0 / (i + j + 1) as f64),
        ("a chequerboard", |i, j, _| ((i + j) % 2) as f64),
        ("one row", |i, j, _| f64::from(i == 1) * (j + 1) as f64),
    ];
    let (gpu, mut wrong) = (gpu(), Mismatches::default());
    for n in cases(&[3, 8], &[2, 4, 31, 64, 200]) {
        for (name, element) in elements {
            let host = Vec::from_iter((0..n * n).map(|at| T::nearest(element(at / n, at % n, n))));
            let a = Array::from_slice(&gpu, [n, n], &host).unwrap();
            // These two have a norm of about their side. At 200, LAPACK restores them only to 9e-13.
            let slack =
                if n == 200 && ["ones", "a chequerboard"].contains(&name) { 20.0 } else { 1.0 };
            wrong.note(format_args!("qr of {name} of side {n}"), || check_qr_with(&a, slack));
            wrong.note(format_args!("svd of {name} of side {n}"), || check_svd_with(&a, slack));
            wrong.note(format_args!("eigh of {name} of side {n}"), || check_eigh_with(&a, slack));
            // cuSOLVER's own `eig` is not what is tested here.
            if n <= 32 {
                wrong.note(format_args!("eig of {name} of side {n}"), || check_eig(&a));
            }
        }
    }
    wrong.finish();
}

for_each_type!(matrices_with_structure_are_decomposed, f32);

#[support::test_with_nvrtc]
fn eigenvalues_of_a_real_matrix_are_real_or_exact_conjugates() -> Result<()> {
    let (values, vectors) = linalg::eig(sample::<f32>(&gpu(), 1, &[20, 5, 5]))?;
    let (values, columns) = (values.to_vec()?, vectors.swapaxes(1, 2)?.to_vec()?);
    let column = |k: usize| columns[5 * k..][..5].iter();
    for (k, value) in values.iter().enumerate() {
        let partner = if value.im == 0.0 {
            k
        } else if value.im > 0.0 {
            k + 1
        } else {
            k - 1
        };
        assert_eq!(value.conj(), values[partner]);
        assert!(column(k).zip(column(partner)).all(|(x, y)| x.conj() == *y));
    }
    assert!(values.iter().any(|value| value.im != 0.0));
    // A repeated real eigenvalue, on both sides of a conjugate pair.
    let elements = [0, -1, 0, 0, 0, 0, 1, 1, 0, -1, 0, 0, 0, 0, 0, 0];
    check_eig(&Array::from_slice(&gpu(), [4, 4], &elements)?.cast::<f32>().eval()?)?;
    // A triangle shows its eigenvalues, however often they are repeated.
    let lower = Array::<f32>::ones(&gpu(), [6, 6])?.tril(0);
    assert_eq!(linalg::eigvals(lower)?.to_vec()?, [C::ONE; 6]);
    Ok(())
}

/// Undoing the balancing of such matrices leaves LAPACK's eigenvectors with no correct digit.
#[support::test_with_nvrtc]
fn eigenvectors_survive_scales_that_are_far_apart() {
    let (gpu, mut wrong) = (gpu(), Mismatches::default());
    let mut rng = fastrand::Rng::with_seed(1);
    for shape in cases(&[[24usize, 3, 3], [12, 6, 6]], &[[5000, 3, 3], [1, 40, 40]]) {
        for (name, scaled) in [("elements", [1, 1]), ("rows", [1, 0]), ("columns", [0, 1])] {
            let of_scales = [shape[0], shape[1].pow(scaled[0]), shape[2].pow(scaled[1])];
            let scales = std::iter::repeat_with(|| 2f64.powi(rng.i32(-200..200)));
            let scales = Vec::from_iter(scales.take(of_scales.iter().product()));
            wrong.note(format_args!("{name} of {shape:?}"), || {
                let a =
                    sample::<f64>(&gpu, 1, &shape) * Array::from_slice(&gpu, of_scales, &scales)?;
                check_eig(&(&a / a.clone().abs().max(cuda_array::Keep([1, 2]))).eval()?)
            });
        }
    }
    wrong.finish();
}

#[support::test_with_nvrtc]
fn a_repeated_eigenvalue_keeps_its_vectors_apart_when_they_are_mended() -> Result<()> {
    let block = [
        0.4,
        -4.9999999999999996e-6,
        -0.004,
        0.1,
        -3.0000000000000004e-8,
        0.08,
        -0.0004,
        -4.9999999999999996e-6,
        -0.8,
    ];
    let a =
        Array::<f64>::eye(&gpu(), [2, 2], 0)?.kron(Array::from_slice(&gpu(), [3, 3], &block)?)?;
    check_eig(&a)?;
    // NumPy's vectors have a condition number of 1.3.
    assert!(linalg::cond(linalg::eig(&a)?.1, linalg::MatrixNorm::MaxRow)?.item()? < 10.0);
    Ok(())
}

#[support::test_with_nvrtc]
fn one_kernel_serves_a_function_at_every_small_size() -> Result<()> {
    let gpu = private_gpu();
    for n in 1..12 {
        let host = Vec::from_iter((0..n * n).map(|at| if at % (n + 1) == 0 { 9f32 } else { 0.5 }));
        let a = Array::from_slice(&gpu, [n, n], &host)?;
        drop((linalg::solve(&a, &a)?, linalg::inv(&a)?, linalg::det(&a)?, linalg::eigh(&a)?));
        drop((linalg::svd(&a, Factors::Full)?, linalg::qr(&a, Factors::Full)?));
    }
    // `solve` and `inv` share theirs.
    assert_eq!(Compilations::of(gpu.context())?.kernels, 5);
    Ok(())
}

fn narrow_products_are_right<T: Scalar>() {
    let (gpu, mut wrong) = (gpu(), Mismatches::default());
    let small = [[300, 3, 3, 3], [70, 16, 8, 16], [2000, 1, 2, 2], [1, 3, 8200, 5]];
    for [count, m, k, n] in
        cases(&small, &[[1, 32, 100_003, 32], [1, 33, 9000, 50], [4, 7, 20_000, 9]])
    {
        wrong.note(format_args!("{count} of {m} by {k} by {n}"), || {
            let (a, b) =
                (sample::<T>(&gpu, 1, &[count, m, k]), sample::<T>(&gpu, 2, &[count, k, n]));
            near("a b", &host(&a.matmul(&b)?)?, &product(&a, &b)?, tolerance::<T>())?;
            let (a, b) = (b.swapaxes(1, 2)?, a.swapaxes(1, 2)?.flip(1)?);
            near("views", &host(&a.matmul(&b)?)?, &product(&a, &b)?, tolerance::<T>())
        });
    }
    wrong.finish();
}

for_each_type!(narrow_products_are_right, f32);
