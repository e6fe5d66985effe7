//! Lanczos's method with thick restarts, and its form for singular values (Golub and Kahan).
//!
//! One start vector finds only one copy of a repeated value. So once the wanted values have
//! converged, their vectors are locked. A new search then starts from a random vector orthogonal to
//! them, and looks for better values. Searches go on until one finds none.

use cuda_safe::Result;

use super::basis::{Basis, drawn};
use super::iteration::{check_not_negative, interrupts, norm, normalized};
use super::jacobi::{Triplet, diagonalized};
use super::scale::Moderate;
use super::{EigenOptions, EigenProgress, LinearOperator, Stop, Which};
use crate::extend::{ensure, host};
use crate::random::Generator;
use crate::sparse::dense;
use crate::{Array, Bounds, Inexact};

/// The chance that a search gives up although there is a better value to find.
const MISS: f64 = 1e-7;
/// Values within this many rounding errors of each other count as equal.
const TIE: f64 = 8.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Problem {
    /// The eigenvalues of a Hermitian matrix.
    Eigen,
    /// The singular values of a matrix with at least as many rows as columns.
    Singular,
}

/// The result of the method, whether or not it has converged.
pub(super) struct Found<'a, T> {
    /// The matrix divided by `2^shift`. `values` belong to this scaled operator.
    pub(super) a: LinearOperator<'a, T>,
    pub(super) shift: i32,
    /// The values, in ascending order.
    pub(super) values: Vec<f64>,
    /// The eigenvectors, or the right singular vectors, as rows.
    pub(super) vectors: Array<T>,
    pub(super) stop: Stop,
    pub(super) iterations: usize,
}

/// The Krylov bases, and the matrix's projection onto them.
struct Krylov<'a, T> {
    a: LinearOperator<'a, T>,
    /// The locked vectors, then those of the search, and then the next one.
    right: Basis<T>,
    /// For singular values, a basis of the images of the search's vectors.
    left: Option<Basis<T>>,
    random: Generator,
    /// The values of the locked vectors, the most wanted first.
    locked: Vec<f64>,
    /// For each vector that a restart has kept: its value, and its coupling to the next vector.
    kept: Vec<[f64; 2]>,
}

impl<T: Inexact> Krylov<'_, T> {
    /// Extends the search to `size` vectors. Returns the projected matrix, with an extra column
    /// that holds the couplings to the next vector.
    fn fill(&self, size: usize) -> Result<Vec<Vec<f64>>> {
        let (first, random) = (self.locked.len(), Some(&self.random));
        // Each step's elements on and beside the diagonal.
        let bands = Array::<f64>::zeros(self.a.stream(), [size, 2])?;
        for step in self.kept.len()..size {
            let (band, own) = (bands.slice_axis(0, step)?, first + step);
            let (diagonal, mut image) =
                (band.slice_axis(0, 0)?, self.a.matvec(self.right.vector(own)?)?);
            if let Some(left) = &self.left {
                diagonal.assign(left.extend(step, &image, random)?.1)?;
                image = self.a.rmatvec(left.vector(step)?)?;
            }
            let (parts, length) = self.right.extend(own + 1, &image, random)?;
            if self.left.is_none() {
                diagonal.assign(parts.slice_axis(0, own)?.cast::<f64>())?;
            }
            band.slice_axis(0, 1)?.assign(length)?;
        }
        let bands = bands.to_vec()?;
        ensure!(bands.iter().all(|x| x.is_finite()), "the matrix gives NaN or an infinity");
        host::check_room::<[f64; 4]>(size.saturating_mul(size))?;
        let mut projected = vec![vec![0.0; size + 1]; size];
        for (row, band) in bands.chunks(2).enumerate() {
            let [value, coupling] = self.kept.get(row).copied().unwrap_or([band[0], band[1]]);
            let next = self.kept.len().max(row + 1);
            (projected[row][row], projected[row][next]) = (value, coupling);
            if self.left.is_none() && next < size {
                projected[next][row] = coupling;
            }
        }
        Ok(projected)
    }

    /// Restarts the search from the vectors of `kept` alone. `last` is the last coupling.
    fn restart(&mut self, kept: &[Triplet], last: f64) -> Result<()> {
        let (size, search) =
            (kept[0].right.len(), Basis(self.right.0.slice_axis(0, self.locked.len()..)?));
        search.recombine(kept.iter().map(|each| &each.right[..]))?;
        search.vector(kept.len())?.assign(search.vector(size)?)?;
        if let Some(left) = &self.left {
            left.recombine(kept.iter().map(|each| &each.left[..]))?;
        }
        self.kept = kept.iter().map(|each| [each.value, last * each.left[size - 1]]).collect();
        Ok(())
    }

    /// Locks the vectors of `better`, in place of the least wanted ones beyond `k`.
    fn lock(&mut self, better: &[Triplet], k: usize, which: Which) -> Result<()> {
        let first = self.locked.len();
        let staying = self.locked[..k - better.len()].iter().enumerate();
        let staying = staying.map(|(own, &value)| (value, [vec![0.0; own], vec![1.0]].concat()));
        let coming =
            better.iter().map(|new| (new.value, [&vec![0.0; first][..], &new.right].concat()));
        let mut all: Vec<_> = staying.chain(coming).collect();
        all.sort_by(|a, b| which.rank(a.0).total_cmp(&which.rank(b.0)));
        self.right.recombine(all.iter().map(|each| &each.1[..]))?;
        (self.locked, self.kept) = (all.iter().map(|each| each.0).collect(), Vec::new());
        Ok(())
    }
}

/// A hypothetical eigenvector or singular vector that the search has missed, whose value is on the
/// border of being wanted.
///
/// Its components along the search's vectors follow from the first component by the search's own
/// recurrence, and they would grow faster still for a more wanted value. No component can exceed 1.
/// So once they have grown far enough, the random start vector would have had to be almost
/// orthogonal to any such vector. The search can then end before a value has converged.
struct Suspect {
    value: f64,
    /// The components along the right and the left basis, relative to the one along the start
    /// vector.
    right: Vec<f64>,
    left: Vec<f64>,
}

impl Suspect {
    /// Follows the new steps of a cycle, and returns whether every component is still below
    /// `limit`.
    fn survives(&mut self, projected: &[Vec<f64>], problem: Problem, limit: f64) -> bool {
        let Self { value, right, left } = self;
        for (step, row) in projected.iter().enumerate().skip(left.len()) {
            let earlier: f64 = projected.iter().zip(&*left).map(|(row, x)| row[step] * x).sum();
            let rest = *value * right[step] - earlier;
            let (own, image) = match problem {
                Problem::Eigen => (right[step], rest),
                Problem::Singular => (rest / row[step], *value * rest / row[step]),
            };
            left.push(own);
            right.push((image - row[step] * right[step]) / row[step + 1]);
        }
        right.iter().all(|part| part.abs() < limit)
    }

    fn restart(&mut self, kept: &[Triplet]) {
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let next = self.right[self.left.len()];
        self.right = kept.iter().map(|each| dot(&each.right, &self.right)).chain([next]).collect();
        self.left = kept.iter().map(|each| dot(&each.left, &self.left)).collect();
    }
}

pub(super) fn lanczos<'a, T: Inexact>(
    a: LinearOperator<'a, T>,
    problem: Problem,
    k: usize,
    options: EigenOptions<'_, T>,
) -> Result<Found<'a, T>> {
    let EigenOptions { which, v0, ncv, maxiter, tol, mut callback } = options;
    let (stream, [rows, side]) = (a.stream().clone(), a.shape());
    ensure!(0 < k && k < side, "k must be above 0 and below {side}, not {k}");
    let ncv = ncv.unwrap_or(k.saturating_mul(2).max(19).saturating_add(1)).min(side);
    ensure!(k < ncv, "ncv must be above k, which is {k}, not {ncv}");
    ensure!(maxiter != Some(0), "maxiter must be at least 1");
    check_not_negative(&[("tol", tol)])?;

    let right = Basis::new(&stream, ncv.saturating_add(k).min(side).saturating_add(1), side)?;
    let left =
        (problem == Problem::Singular).then(|| Basis::new(&stream, ncv, rows)).transpose()?;
    let (random, is_start_random) = (Generator::new(&stream, 0), v0.is_none());
    let probe = drawn(&random, side)?;
    let first = v0.map_or_else(|| Ok(probe.view()), |v0| dense(&stream, v0))?;
    ensure!(first.shape() == [side], "v0 has shape {:?}, not [{side}]", first.shape());
    let first = Moderate::new(&first)?.vector;
    let length = norm(&first)?;
    ensure!(length.item()?.is_normal(), "the norm of v0 is {}", length.item()?);
    right.vector(0)?.assign(normalized(&first, &length))?;
    let (a, shift) = Moderate::new(&probe)?.moderated(a)?;

    let mut krylov = Krylov { a, right, left, random, locked: Vec::new(), kept: Vec::new() };
    let (mut suspects, mut iterations, mut noise) = (Vec::<Suspect>::new(), 0, 0f64);
    let stop = loop {
        let is_first_search = krylov.locked.is_empty();
        let room = side - krylov.locked.len();
        let size = ncv.min(room);
        let projected = krylov.fill(size)?;
        suspects.retain_mut(|each| each.survives(&projected, problem, (side as f64).sqrt() / MISS));
        // A basis of the whole space leaves no residual, and hides no value.
        let last = if size == room { 0.0 } else { projected[size - 1][size] };
        let mut ritz = diagonalized(projected, problem == Problem::Singular);
        ritz.sort_by(|a, b| which.rank(a.value).total_cmp(&which.rank(b.value)));
        noise =
            ritz.iter().fold(noise, |noise, each| noise.max(T::DTYPE.epsilon() * each.value.abs()));

        let has_converged = |each: &Triplet| {
            // A singular value of 0 has no left vector among the images of the basis, so accept it
            // as it is.
            let is_null = problem == Problem::Singular && each.value <= TIE * noise;
            is_null || (last * each.left[size - 1]).abs() <= noise.max(tol * each.value.abs())
        };
        let beats = |value: f64, other: f64| {
            which.rank(value) < which.rank(other) - (TIE * noise).max(tol * other.abs())
        };
        // The search's best value challenges the worst locked one, its second the next, and so on.
        let challenges = ritz.iter().zip(krylov.locked.iter().rev());
        let winners = challenges.take_while(|(each, locked)| beats(each.value, **locked)).count();
        let better = &ritz[..if is_first_search { k } else { winners }];
        let open = better.iter().filter(|each| !has_converged(each)).count();
        iterations += 1;
        let is_interrupted =
            interrupts(&mut callback, EigenProgress { iterations, found: k - open })?;
        let is_over = is_interrupted || iterations == maxiter.unwrap_or(side.saturating_mul(10));

        let mut is_complete = better.is_empty() && (suspects.is_empty() || has_converged(&ritz[0]));
        let starts_anew = !better.is_empty() && open == 0;
        if starts_anew || (is_over && !better.is_empty()) {
            krylov.lock(better, k, which)?;
            // A random start misses only further copies of the values found. Those cannot displace
            // a locked value that is equal to them.
            let is_random = is_start_random || !is_first_search;
            let are_copies_useless = is_random && !beats(better[0].value, krylov.locked[k - 1]);
            is_complete = starts_anew && (size == room || are_copies_useless);
        }
        if is_complete {
            break Stop::Converged;
        } else if is_over {
            break if is_interrupted { Stop::Interrupted } else { Stop::Limit };
        } else if starts_anew {
            let random = &krylov.random;
            krylov.right.extend(k, &drawn(random, side)?, Some(random))?;
            let worst = krylov.locked[k - 1];
            let is_two_sided = matches!(which, Which::LargestMagnitude | Which::SmallestMagnitude);
            let values = [worst, if is_two_sided { -worst } else { worst }];
            suspects = values.map(|value| Suspect { value, right: vec![1.0], left: vec![] }).into();
        } else {
            let wanted = better.len().max(1);
            let kept = &ritz[..wanted + (size - wanted) / 2];
            suspects.iter_mut().for_each(|each| each.restart(kept));
            krylov.restart(kept, last)?;
        }
    };
    let Krylov { a, right, locked, .. } = krylov;
    let mut order = Vec::from_iter(0..k as i64);
    order.sort_by(|&a, &b| locked[a as usize].total_cmp(&locked[b as usize]));
    let values = order.iter().map(|&index| locked[index as usize]).collect();
    let vectors =
        right.0.at(&Array::from_slice(&stream, [k], &order)?).bounds(Bounds::Clip).get().eval()?;
    Ok(Found { a, shift, values, vectors, stop, iterations })
}
