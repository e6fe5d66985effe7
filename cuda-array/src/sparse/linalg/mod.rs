//! Linear systems and eigenproblems, as in `scipy.sparse.linalg`.
//!
//! ```
//! use cuda_array::sparse::{self, linalg::{CgOptions, cg}};
//! use cuda_array::{Array, Stream};
//!
//! let gpu = Stream::on_device(0)?;
//! let [side, middle] = [Array::full(&gpu, [], -1.0)?, Array::full(&gpu, [], 2.0)?];
//! let a = sparse::diags([50, 50], &[&side, &middle, &side], &[-1, 0, 1])?;
//! let b = Array::<f64>::ones(&gpu, [50])?;
//!
//! let solution = cg(&a, &b, CgOptions::default().rtol(1e-10))?;
//! assert!(solution.converged() && solution.iterations == 25);
//! # Ok::<(), cuda_array::Error>(())
//! ```
//!
//! An iterative solver that does not converge still returns `Ok`. Its result says why it stopped,
//! and holds the last iterate. The direct solvers need the feature `cusparse`.

/// Chained setters for an options struct.
macro_rules! setters {
    ($($(#[$attribute:meta])+ $name:ident($value:ident: $type:ty) => $($field:ident).+ = $stored:expr;)+) => {$(
        $(#[$attribute])+
        pub fn $name(mut self, $value: $type) -> Self {
            self.$($field).+ = $stored;
            self
        }
    )+};
}

mod basis;
mod cg;
#[cfg(feature = "cusparse")]
mod direct;
mod eigen;
mod gmres;
mod iteration;
mod jacobi;
mod lanczos;
mod lsmr;
mod operator;
mod scale;
mod system;

pub use cg::{CgOptions, cg};
#[cfg(feature = "cusparse")]
pub use direct::{spsolve, spsolve_triangular};
pub use eigen::{EigenOptions, EigenProgress, Eigenpairs, SingularTriplets, Which, eigsh, svds};
pub use gmres::{GmresOptions, gmres};
pub use iteration::{Progress, Solution, Stop};
pub use lsmr::{LsmrOptions, lsmr};
pub use operator::LinearOperator;

static_assertions::assert_impl_all!(LinearOperator<'static, f32>: Send, Sync);
static_assertions::assert_impl_all!(CgOptions<'static, f32>: Send);
static_assertions::assert_impl_all!(GmresOptions<'static, f32>: Send);
static_assertions::assert_impl_all!(LsmrOptions<'static, f32>: Send);
static_assertions::assert_impl_all!(EigenOptions<'static, f32>: Send);
