//! The ways to extend an array past its edges.

/// What [`Array::pad`](crate::Array::pad) puts around `a b c`.
///
/// Axes are padded in turn, so a corner is made from the padding of the earlier axes. The modes
/// that compute a statistic hold NumPy's `stat_length`: `Some(n)` uses `n` elements at each end of
/// a line, and `None` uses the whole line.
///
/// ```
/// # use cuda_array::{Array, Pad};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3], &[1.0f64, 2.0, 4.0])?;
/// assert_eq!(x.pad([(1, 0)], Pad::Constant(9.0))?.to_vec()?, [9.0, 1.0, 2.0, 4.0]);
/// assert_eq!(x.pad([(0, 2)], Pad::Reflect)?.to_vec()?, [1.0, 2.0, 4.0, 2.0, 1.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Pad<T> {
    /// `k k | a b c | k k`
    Constant(T),
    /// `a a | a b c | c c`
    Edge,
    /// `c b | a b c | b a`
    Reflect,
    /// `b a | a b c | c b`
    Symmetric,
    /// `b c | a b c | a b`
    Wrap,
    /// `2a-c 2a-b | a b c | 2c-b 2c-a`
    #[doc(alias = "reflect_type")]
    ReflectOdd,
    /// `2a-b a | a b c | c 2c-b`
    SymmetricOdd,
    /// Even steps from each edge to this value, which is the outermost element. Integers are
    /// rounded down.
    LinearRamp(T),
    /// The largest element. Complex numbers have none.
    Maximum(Option<usize>),
    /// The smallest element. Complex numbers have none.
    Minimum(Option<usize>),
    /// The mean. For integers it is rounded to the nearest, with ties to even.
    Mean(Option<usize>),
    /// The median, rounded like the mean. Unlike the other modes it is computed at once, even when
    /// padding an expression. Complex numbers have no median.
    Median(Option<usize>),
}
