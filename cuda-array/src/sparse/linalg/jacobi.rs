//! The small symmetric eigenproblems of Lanczos's method, on the host.

/// Convergence is quadratic, and takes about ten.
const MAX_SWEEPS: usize = 60;

/// Replaces two rows by their rotation.
fn rotate(rows: &mut [Vec<f64>], [p, q]: [usize; 2], [cos, sin]: [f64; 2]) {
    let (upper, lower) = rows.split_at_mut(q);
    for (a, b) in upper[p].iter_mut().zip(&mut lower[0]) {
        (*a, *b) = (cos * *a - sin * *b, sin * *a + cos * *b);
    }
}

/// The eigenvalues in rising order, each with its vector, by Jacobi's rotations.
pub(super) fn eigenpairs(mut matrix: Vec<Vec<f64>>) -> Vec<(f64, Vec<f64>)> {
    let side = matrix.len();
    let unit = |own| (0..side).map(|index| f64::from(index == own)).collect();
    let mut vectors: Vec<Vec<f64>> = (0..side).map(unit).collect();
    let largest = matrix.iter().flatten().fold(0.0, |largest, x| x.abs().max(largest));
    for _ in 0..MAX_SWEEPS {
        let mut is_diagonal = true;
        for (p, q) in (0..side).flat_map(|q| (0..q).map(move |p| (p, q))) {
            if matrix[p][q].abs() <= largest * f64::EPSILON / 1024.0 {
                continue;
            }
            is_diagonal = false;
            let cot = (matrix[q][q] - matrix[p][p]) / (2.0 * matrix[p][q]);
            let tan = cot.signum() / (cot.abs() + cot.hypot(1.0));
            let (cos, sin) = (1.0 / tan.hypot(1.0), tan / tan.hypot(1.0));
            rotate(&mut matrix, [p, q], [cos, sin]);
            for row in &mut matrix {
                (row[p], row[q]) = (cos * row[p] - sin * row[q], sin * row[p] + cos * row[q]);
            }
            (matrix[p][q], matrix[q][p]) = (0.0, 0.0);
            rotate(&mut vectors, [p, q], [cos, sin]);
        }
        if is_diagonal {
            break;
        }
    }
    let mut pairs: Vec<_> = (0..side).map(|index| matrix[index][index]).zip(vectors).collect();
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    pairs
}
