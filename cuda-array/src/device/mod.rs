//! Kernels in safe Rust. The attribute [`device`](macro@crate::device) lets a plain function run on
//! the GPU too, fused with the array code round it. The page `docs/kernels.md` of the manual has
//! the whole language.
//!
//! ```
//! use cuda_array::{Array, Stream, device};
//!
//! #[device]
//! fn gcd(mut a: u32, mut b: u32) -> u32 {
//!     while b != 0 {
//!         (a, b) = (b, a % b);
//!     }
//!     a
//! }
//!
//! let x = Array::from_slice(&Stream::on_device(0)?, [3], &[12u32, 18, 30])?;
//! assert_eq!(gcd::map((&x, 4)).to_vec()?, [4, 2, 2]);
//! assert_eq!(gcd::reduce(&x * 2, 0, ..).item()?, 12);
//! assert_eq!(gcd(12, 18), 6);
//! # Ok::<(), cuda_array::Error>(())
//! ```
//!
//! | A function `f` gains | Which gives |
//! |---|---|
//! | `f::map(arguments)` | Its [`Value`] at each point of a tuple of [`Argument`]s |
//! | `f::accumulate(shape, arguments)` | What it adds to its [`Accumulator`] |
//! | `f::reduce(values, identity, axes)`, `f::scan(values, identity, axis)`, `f::exclusive_scan` | Values combined by it |
//!
//! A function can read whole arrays as slices or [`Grid`]s, its own [`rows`], a [`Window`], and
//! [`Random`] numbers. The attribute also goes on structs, enums and their `impl`s. Arithmetic
//! behaves as in a release build, and anything that would panic becomes an `Err` with its file and
//! line.

#[doc(hidden)]
#[path = "twin.rs"]
pub mod __twin;
mod arguments;
mod launch;
mod random;
pub mod special;
mod standard;
mod syntax;
mod translate;
mod types;
mod value;
mod views;

use self::__twin as twin;
pub use self::arguments::{Argument, Rows, Windows, flat_index, index, rows, window};
pub use self::random::{Random, RandomExprs};
pub use self::value::Value;
pub use self::views::{Accumulator, Border, Grid, Window};
