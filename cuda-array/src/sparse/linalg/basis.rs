//! Orthonormal vectors, as the rows of a matrix.

use cuda_safe::{Result, Stream};

use super::iteration::{norm, normalized};
use crate::random::Generator;
use crate::{Array, Inexact, where_};

/// If a projection leaves less than this many epsilons of a vector's norm, the remainder is only
/// rounding error.
pub(super) const NOISE: f64 = 16.0;

pub(super) struct Basis<T>(pub(super) Array<T>);

impl<T: Inexact> Basis<T> {
    pub(super) fn new(stream: &Stream, count: usize, len: usize) -> Result<Self> {
        Array::zeros(stream, [count, len]).map(Self)
    }

    pub(super) fn vector(&self, index: usize) -> Result<Array<T>> {
        self.0.slice_axis(0, index)
    }

    /// The sum of the first vectors, each times its weight.
    pub(super) fn combined(&self, weights: &Array<T>) -> Result<Array<T>> {
        let vectors = self.0.slice_axis(0, ..weights.len())?;
        (vectors * weights.expand_dims(1)?).sum(0).cast().eval()
    }

    /// Replaces the first vectors, each by the combination that one list of `weights` gives.
    pub(super) fn recombine<'a>(&self, weights: impl Iterator<Item = &'a [f64]>) -> Result<()> {
        let combined = |weights: &[f64]| {
            let weights: Vec<_> = weights.iter().map(|&weight| T::nearest(weight)).collect();
            self.combined(&Array::from_slice(self.0.stream(), [weights.len()], &weights)?)
        };
        let vectors = weights.map(combined).collect::<Result<Vec<_>>>()?;
        vectors.iter().enumerate().try_for_each(|(index, new)| self.vector(index)?.assign(new))
    }

    /// The coefficients of `w` along the first `count` vectors, and the remainder of `w`.
    fn project(&self, count: usize, w: &Array<T>) -> Result<(Array<T>, Array<T>)> {
        let parts = (self.0.slice_axis(0, ..count)?.conj() * w).sum(1).cast::<T>().eval()?;
        let rest = (w - self.combined(&parts)?).eval()?;
        Ok((parts, rest))
    }

    /// Makes vector `index` by orthogonalising `w` against the earlier vectors, with Gram-Schmidt
    /// done twice. Returns the coefficients of `w` along the earlier vectors, and along the new
    /// one. If `w` lies in their span, the latter is 0, and the new vector is drawn from `random`
    /// if that is given.
    pub(super) fn extend(
        &self,
        index: usize,
        w: &Array<T>,
        random: Option<&Generator>,
    ) -> Result<(Array<T>, Array<f64>)> {
        let (parts, rest) = self.project(index, w)?;
        let is_spent = norm(&rest)?.less_equal(norm(w)? * (NOISE * T::DTYPE.epsilon())).eval()?;
        let rest = match random {
            Some(random) => where_(&is_spent, drawn::<T>(random, w.len())?, rest).eval()?,
            None => rest,
        };
        let (corrections, rest) = self.project(index, &rest)?;
        let length = norm(&rest)?;
        self.vector(index)?.assign(normalized(&rest, &length))?;
        let parts = where_(&is_spent, &parts, &parts + corrections).eval()?;
        Ok((parts, where_(is_spent, 0.0, length).eval()?))
    }
}

pub(super) fn drawn<T: Inexact>(random: &Generator, len: usize) -> Result<Array<T>> {
    (random.random::<f64>([len]) - 0.5).cast().eval()
}
