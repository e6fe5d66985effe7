//! The cosine and sine transforms, each by one Fourier transform along each axis.
//!
//! Types II to IV take the even samples and then the odd ones backwards, which makes them Fourier
//! transforms of the same length (Makhoul, 1980). Type I extends the signal to a whole period. A
//! sine transform is the cosine one with the odd samples negated and the bins in reverse order.

#![allow(unsafe_code)]

use std::f64::consts::{PI, SQRT_2};

use cuda_safe::Result;

use super::fourier::{check_target, from_real, target_or_new, to_real};
use super::over::staged;
use super::{Norm, Over, Signal, fftn};
use crate::error::{ensure, named};
use crate::expr::materialize;
use crate::{
    Array, Complex, Element, Expr, Index, Operand, Precision, assign_all, cis, complex, where_,
};

/// The type of a cosine or sine transform, as SciPy numbers them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// Symmetric about whole samples. The cosine transform needs two points.
    One,
    /// The usual type.
    #[default]
    Two,
    /// The inverse of type II, up to its scale.
    Three,
    /// Symmetric about half samples: even at one end, and odd at the other.
    Four,
}

macro_rules! transforms {
    ($($doc:literal $one:ident $any:ident $into:ident: $is_sine:literal, $is_inverse:literal;)+) => {$(
        #[doc = $doc]
        ///
        /// # Errors
        /// As [the module](super) says.
        pub fn $any<T: Signal>(x: impl Operand<T>, kind: Type, over: impl Into<Over>) -> Result<Array<T>> {
            named(stringify!($one), || transform(Expr::of(x), kind, &over.into(), [$is_sine, $is_inverse], None))
        }

        #[doc = concat!("[`", stringify!($any), "`] into `target`.")]
        ///
        /// # Errors
        /// As [the module](super) says.
        pub fn $into<T: Signal>(x: impl Operand<T>, kind: Type, over: impl Into<Over>, target: &Array<T>) -> Result<()> {
            let flags = [$is_sine, $is_inverse];
            named(stringify!($one), || transform(Expr::of(x), kind, &over.into(), flags, Some(target))).map(drop)
        }

        #[doc = concat!("[`", stringify!($any), "`] over the last axis.")]
        pub fn $one<T: Signal>(x: impl Operand<T>, kind: Type) -> Result<Array<T>> {
            $any(x, kind, -1)
        }
    )+};
}

transforms! {
    "The discrete cosine transform. With [`Norm::Ortho`] its matrix is orthogonal." dct dctn dctn_into: false, false;
    "The inverse of [`dctn`] of this type." idct idctn idctn_into: false, true;
    "The discrete sine transform. With [`Norm::Ortho`] its matrix is orthogonal." dst dstn dstn_into: true, false;
    "The inverse of [`dstn`] of this type." idst idstn idstn_into: true, true;
}

fn transform<T: Signal>(
    x: Expr<T>,
    kind: Type,
    over: &Over,
    [is_sine, is_inverse]: [bool; 2],
    target: Option<&Array<T>>,
) -> Result<Array<T>> {
    let (axes, shape) = over.resolve(x.shape()?, false)?;
    check_target(target, x.stream()?, &shape)?;
    let is_as_given = shape[..] == *x.shape()? && !axes.is_empty();
    let mut x = if is_as_given { materialize(x)? } else { staged(&{ x }, &shape, 1.0)? };
    if let Some(target) = target.filter(|_| axes.is_empty()) {
        return target.assign(x).map(|()| target.view());
    }
    let kind = match kind {
        Type::Two if is_inverse => Type::Three,
        Type::Three if is_inverse => Type::Two,
        _ => kind,
    };
    for &axis in &axes {
        let n = shape[axis];
        let half_period = match kind {
            Type::One if is_sine => n + 1,
            Type::One => n - 1,
            _ => n,
        };
        ensure!(half_period > 0, "the first type needs 2 points along axis {axis}, not 1");
        let scale = over.norm.scale(2.0 * half_period as f64, is_inverse);
        let edge = if over.norm == Norm::Ortho { SQRT_2 } else { 1.0 };
        let line = Line { axis, n, kind, is_sine, scale, edge };
        let target = target.filter(|_| axes.last() == Some(&axis));
        x = match size_of::<T::Real>() {
            4 => line.of_parts::<T, f32>(&x, target),
            _ => line.of_parts::<T, f64>(&x, target),
        }?;
    }
    Ok(x)
}

/// A transform along one axis.
struct Line {
    axis: usize,
    n: usize,
    kind: Type,
    is_sine: bool,
    scale: f64,
    /// The weight of a sample that lies on an axis of symmetry. A bin on such an axis is divided by
    /// it.
    edge: f64,
}

impl Line {
    /// Transforms the real and imaginary parts of `T` separately, as type `R`. Each type of
    /// transform reads all of `x` first, and then stores the result in one assignment, so the
    /// target may overlap `x`.
    fn of_parts<T: Signal, R: Precision>(
        &self,
        x: &Array<T>,
        target: Option<&Array<T>>,
    ) -> Result<Array<T>> {
        // SAFETY: each type of transform assigns every element.
        let y = unsafe { target_or_new(target, x.stream(), x.shape()) }?;
        if y.is_empty() {
            return Ok(y);
        }
        let parts = |x: &Array<T>| x.expand_dims(-1)?.view_as::<R>();
        let (from, to) = (parts(x)?, parts(&y)?);
        let bins = |x: Array<R>| if self.is_sine { x.flip(self.axis) } else { Ok(x) };
        match self.kind {
            Type::One if self.is_sine => self.first_sine(&from, &to),
            Type::One => self.first_cosine(&from, &to),
            Type::Two => self.second(&from, &bins(to)?),
            Type::Three => self.third(&bins(from)?, &to),
            Type::Four => self.fourth(&from, &bins(to)?),
        }?;
        Ok(y)
    }

    fn part<T: Element>(&self, x: &Array<T>, index: impl Into<Index>) -> Result<Array<T>> {
        x.slice_axis(self.axis, index)
    }

    /// `0..len` along the axis, for broadcasting with `x`.
    fn index<T: Element>(&self, x: &Array<T>, len: usize) -> Expr<i64> {
        let mut shape = vec![1; x.ndim()];
        shape[self.axis] = len;
        Expr::index(x.stream(), shape, self.axis)
    }

    /// `size exp(iπ (step k + start) / n)` for `k` in `0..len`, computed in double precision.
    fn turns<T: Signal>(
        &self,
        x: &Array<T>,
        len: usize,
        size: impl Operand<f64>,
        [step, start]: [f64; 2],
    ) -> Result<Array<T::Spectrum>> {
        let angles = (self.index(x, len).cast::<f64>() * step + start) * (PI / self.n as f64);
        (cis(angles) * Expr::<f64>::of(size)).cast().eval()
    }

    /// A new array like `x`, but of `len` along the axis.
    ///
    /// # Safety
    /// Each element must be written before it is read.
    unsafe fn resized<T: Element, U: Element>(&self, x: &Array<T>, len: usize) -> Result<Array<U>> {
        let mut shape = x.shape().to_vec();
        shape[self.axis] = len;
        // SAFETY: the caller writes each element before reading it.
        unsafe { Array::uninit(x.stream(), shape) }
    }

    /// The even and the odd samples of `x`, each with its place in the reordered `v`.
    fn halves<R: Precision>(&self, x: &Array<R>, v: &Array<R>) -> Result<[[Array<R>; 2]; 2]> {
        let middle = self.n.div_ceil(2);
        Ok([
            [self.part(x, Index::from(..).step(2))?, self.part(v, ..middle)?],
            [self.part(x, Index::from(1..).step(2))?, self.part(v, middle..)?.flip(self.axis)?],
        ])
    }

    fn odd_sign(&self) -> f64 {
        if self.is_sine != (self.kind == Type::Four) { -1.0 } else { 1.0 }
    }

    fn reordered<R: Precision>(&self, x: &Array<R>) -> Result<Array<R>> {
        // SAFETY: the two assignments below fill `v`.
        let v = unsafe { self.resized(x, self.n) }?;
        let [[even, front], [odd, back]] = self.halves(x, &v)?;
        front.assign(even)?;
        back.assign(odd * self.odd_sign())?;
        Ok(v)
    }

    fn first_cosine<R: Precision>(&self, x: &Array<R>, y: &Array<R>) -> Result<()> {
        let (n, index) = (self.n, self.index(x, self.n));
        let is_edge = index.clone().equal(0) | index.equal(n as i64 - 1);
        let weights = where_(is_edge, R::nearest(self.edge), 1.0);
        // SAFETY: the signal and its mirror image, assigned below, fill `period`.
        let period = unsafe { self.resized::<R, R>(x, 2 * n - 2) }?;
        self.part(&period, ..n)?.assign(x * &weights)?;
        self.part(&period, n..)?.assign(self.part(x, 1..n - 1)?.flip(self.axis)?)?;
        let spectrum = from_real(period.expr(), &self.axis.into(), false, None)?;
        y.assign(spectrum.real() * self.scale / weights)
    }

    fn first_sine<R: Precision>(&self, x: &Array<R>, y: &Array<R>) -> Result<()> {
        let n = self.n;
        // SAFETY: the next line assigns all of `period`.
        let period = unsafe { self.resized::<R, R>(x, 2 * n + 2) }?;
        period.assign(0.0)?;
        self.part(&period, 1..n + 1)?.assign(x)?;
        let spectrum = from_real(period.expr(), &self.axis.into(), false, None)?;
        y.assign(self.part(&spectrum, 1..n + 1)?.imag() * (-2.0 * self.scale))
    }

    fn second<R: Precision>(&self, x: &Array<R>, y: &Array<R>) -> Result<()> {
        let (bins, mirrored) = (self.n / 2 + 1, 1..self.n.div_ceil(2));
        let spectrum = from_real(self.reordered(x)?.expr(), &self.axis.into(), false, None)?;
        let size = where_(self.index(x, bins).equal(0), 2.0 / self.edge, 2.0) * self.scale;
        let turns = self.turns(x, bins, size, [-0.5, 0.0])?;
        let upper = self.part(&spectrum, mirrored.clone())? * self.part(&turns, mirrored)?;
        let (front, back) = (self.part(y, ..bins)?, self.part(y, bins..)?.flip(self.axis)?);
        assign_all(((&front, (&spectrum * &turns).real()), (&back, -upper.imag())))
    }

    fn third<R: Precision>(&self, x: &Array<R>, y: &Array<R>) -> Result<()> {
        let bins = self.n / 2 + 1;
        let size = where_(self.index(x, bins).equal(0), self.edge, 1.0) * self.scale;
        let turns = self.turns(x, bins, size, [0.5, 0.0])?;
        // SAFETY: the assignments below, to bin 0 and to the other bins, fill `spectrum`.
        let spectrum = unsafe { self.resized::<R, Complex<R>>(x, bins) }?;
        let (lower, upper) = (self.part(x, 1..bins)?, self.part(&x.flip(self.axis)?, ..bins - 1)?);
        self.part(&spectrum, ..1)?.assign(self.part(x, ..1)?.cast())?;
        self.part(&spectrum, 1..)?.assign(complex(lower, -upper))?;
        let v = to_real(spectrum * turns, &Over::axes(self.axis).lens([self.n]), false, None)?;
        let [[even, front], [odd, back]] = self.halves(y, &v)?;
        assign_all(((&even, front), (&odd, back * self.odd_sign())))
    }

    fn fourth<R: Precision>(&self, x: &Array<R>, y: &Array<R>) -> Result<()> {
        let before = self.turns(x, self.n, 1.0, [-1.0, 0.0])?;
        let after = self.turns(x, self.n, 2.0 * self.scale, [-0.5, -0.25])?;
        y.assign((fftn(self.reordered(x)? * before, self.axis)? * after).real())
    }
}
