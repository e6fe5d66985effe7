//! The small eigenvalue and singular value problems of Lanczos's method, on the host.

/// Convergence is quadratic, and takes about ten sweeps.
const MAX_SWEEPS: usize = 60;

/// The matrix maps `right` to `value` times `left`. For a symmetric matrix, the two vectors are the
/// same.
pub(super) struct Triplet {
    pub(super) value: f64,
    pub(super) left: Vec<f64>,
    pub(super) right: Vec<f64>,
}

/// Replaces two rows by their rotation.
fn rotate(rows: &mut [Vec<f64>], [p, q]: [usize; 2], [cos, sin]: [f64; 2]) {
    let (upper, lower) = rows.split_at_mut(q);
    for (a, b) in upper[p].iter_mut().zip(&mut lower[0]) {
        (*a, *b) = (cos * *a - sin * *b, sin * *a + cos * *b);
    }
}

/// The singular triplets of the leading square of `matrix` if `is_singular`, and otherwise the
/// eigenpairs of that square, which must be symmetric. It uses Jacobi rotations, and the results
/// are in no particular order.
pub(super) fn diagonalized(mut matrix: Vec<Vec<f64>>, is_singular: bool) -> Vec<Triplet> {
    let side = matrix.len();
    let unit = |own| (0..side).map(|index| f64::from(index == own)).collect();
    let mut right: Vec<Vec<f64>> = (0..side).map(unit).collect();
    let mut left = right.clone();
    let largest = matrix.iter().flat_map(|row| &row[..side]).fold(0.0, |most, x| x.abs().max(most));
    let is_negligible = |x: f64| x.abs() <= largest * f64::EPSILON / 1024.0;
    for _ in 0..MAX_SWEEPS {
        let mut is_diagonal = true;
        for (p, q) in (0..side).flat_map(|q| (0..q).map(move |p| (p, q))) {
            if is_negligible(matrix[p][q]) && is_negligible(matrix[q][p]) {
                continue;
            }
            is_diagonal = false;
            if is_singular {
                // A rotation of the rows alone makes the four elements symmetric.
                let (sin, cos) =
                    (matrix[p][q] - matrix[q][p]).atan2(matrix[p][p] + matrix[q][q]).sin_cos();
                rotate(&mut matrix, [p, q], [cos, sin]);
                rotate(&mut left, [p, q], [cos, sin]);
            }
            if matrix[p][q] != 0.0 {
                let cot = (matrix[q][q] - matrix[p][p]) / (2.0 * matrix[p][q]);
                let tan = cot.signum() / (cot.abs() + cot.hypot(1.0));
                let (cos, sin) = (1.0 / tan.hypot(1.0), tan / tan.hypot(1.0));
                for rows in [&mut matrix, &mut left, &mut right] {
                    rotate(rows, [p, q], [cos, sin]);
                }
                for row in &mut matrix {
                    (row[p], row[q]) = (cos * row[p] - sin * row[q], sin * row[p] + cos * row[q]);
                }
            }
            (matrix[p][q], matrix[q][p]) = (0.0, 0.0);
        }
        if is_diagonal {
            break;
        }
    }
    let triplet = |(index, (left, right)): (usize, (Vec<f64>, Vec<f64>))| {
        let sign = if is_singular { matrix[index][index].signum() } else { 1.0 };
        let left = left.iter().map(|x| sign * x).collect();
        Triplet { value: sign * matrix[index][index], left, right }
    };
    left.into_iter().zip(right).enumerate().map(triplet).collect()
}
