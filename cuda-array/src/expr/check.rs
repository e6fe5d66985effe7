//! Checks on values that are known only on the GPU.

use crate::element::Scalar;
use crate::error::invalid;
use crate::graph::{Op, Requirement, Term};
use crate::{DType, Element, Expr, Real};

impl<T: Element> Expr<T> {
    /// The expression's value, if the expression is just a scalar.
    pub(crate) fn as_scalar(&self) -> Option<T> {
        match &self.term.node.as_ref().ok()?.op {
            Op::Scalar(scalar) => scalar.get(),
            _ => None,
        }
    }

    /// The same values, but an error with `message` wherever `is_valid` is false.
    pub(crate) fn only_if(self, is_valid: Expr<bool>, message: impl Into<String>) -> Self {
        let (nobody, message) = (Term::scalar(Scalar::of(0u64)), message.into());
        Self::new(self.term.check(
            is_valid.term,
            nobody,
            Requirement::new(move |_| message.clone()),
        ))
    }
}

impl<T: Real> Expr<T> {
    /// The same values, but an error if any is NaN or outside `low..=high`. A scalar is checked
    /// now. An array is checked by the kernel that uses it, and evaluation then waits for that
    /// kernel, unless the array is known to pass.
    pub(crate) fn within(
        self,
        low: T,
        high: T,
        describe: impl Fn(&str) -> String + Send + Sync + 'static,
    ) -> Self {
        match self.as_scalar() {
            Some(value) if low <= value && value <= high => self,
            Some(value) => Self::new(Term::failed(invalid!("{}", describe(&format!("{value:?}"))))),
            None => {
                let is_valid = self.clone().greater_equal(low) & self.clone().less_equal(high);
                let wide = if T::DTYPE.is_float() { DType::F64 } else { T::Sum::DTYPE };
                let print = move |bits: u64| match T::DTYPE {
                    DType::F64 => format!("{:?}", f64::from_bits(bits)),
                    _ if wide == DType::F64 => format!("{:?}", f64::from_bits(bits) as f32),
                    _ if wide == DType::I64 => bits.cast_signed().to_string(),
                    _ => bits.to_string(),
                };
                let (reported, describe) =
                    (self.term.clone().cast(wide), move |bits| describe(&print(bits)));
                let ends = Scalar::of(low).get().zip(Scalar::of(high).get());
                let requirement =
                    Requirement::new(describe).met_by(ends.map(|ends| ends.0..=ends.1));
                Self::new(self.term.check(is_valid.term, reported, requirement))
            }
        }
    }
}
