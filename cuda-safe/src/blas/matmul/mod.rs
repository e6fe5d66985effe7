//! Matrix products with cuBLASLt: mixed types, fp8 with scales, and a fused bias and activation.

mod call;
mod operand;
mod rules;

use self::operand::AnyMatrix;
use super::handle::{check_operands, named};
use super::{Matrix, MatrixElement};
use crate::{Result, Span, Stream};

/// A function that [`Matmul`] applies to each element of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "cublasLtEpilogue_t", alias = "epilogue")]
pub enum Activation {
    /// `max(x, 0)`.
    Relu,
    /// GELU, in its approximation by `tanh`.
    Gelu,
}

/// `D = activation(alpha A B + beta C + bias)` in one kernel, for single matrices or for batches.
///
/// ```no_run
/// use cuda_safe::blas::{Activation, Matmul, Matrix};
/// use cuda_safe::half::bf16;
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// # let [x, weights, bias, y] = [8 * 64, 32 * 64, 32, 8 * 32].map(|n| gpu.zeros::<bf16>(n).unwrap());
///
/// // A linear layer from 64 features to 32, for 8 tokens.
/// Matmul::new(Matrix::row_major(&x, 8, 64)?, Matrix::row_major(&weights, 32, 64)?.t())
///     .bias(&bias)
///     .activation(Activation::Gelu)
///     .run(&gpu, Matrix::row_major(&y, 8, 32)?)?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// | `A` and `B` | `D` | `C` | Bias |
/// |---|---|---|---|
/// | `f32` or `f64` | the same | as `D` | as `D` |
/// | `f16` or `bf16` | the same, or `f32` | as `D` | as `D` |
/// | `i8` | `i32`, with no activation | as `D` | none |
/// | fp8, not both [`F8E5M2`](crate::F8E5M2) | `f16` or `bf16` | as `D` | as `D` |
/// | | `f32` | as `D` | `bf16` |
/// | | [`F8E4M3`](crate::F8E4M3), or the type of an input | `f16` or `bf16` | as `C` |
///
/// Products are accumulated in `f32`, `f64` or `i32`. With 8-bit inputs, `A` must be row-major and
/// `B` column-major, as in the example. The address, the length of a contiguous row or column, and
/// the steps of `A`, `B`, `C` and `D` must then be multiples of 16 bytes for fp8, and of 4 bytes
/// for `i8`. fp8 needs compute capability 8.9.
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing is computed before `run`"]
#[doc(alias = "cublasLtMatmul", alias = "linear", alias = "_scaled_mm", alias = "addmm")]
pub struct Matmul<'a> {
    a: AnyMatrix<'a>,
    b: AnyMatrix<'a>,
    c: Option<AnyMatrix<'a>>,
    alpha: f64,
    beta: f64,
    /// A single row.
    bias: Option<AnyMatrix<'a>>,
    activation: Option<Activation>,
    scales: Option<[AnyMatrix<'a>; 2]>,
    output_scale: Option<AnyMatrix<'a>>,
    amax: Option<AnyMatrix<'a>>,
    is_fast: bool,
}

impl<'a> Matmul<'a> {
    /// The product `A B`. A single `A` or `B` serves every matrix of a batch.
    pub fn new<A: MatrixElement, B: MatrixElement>(a: Matrix<'a, A>, b: Matrix<'a, B>) -> Self {
        Self {
            a: a.into(),
            b: b.into(),
            c: None,
            alpha: 1.0,
            beta: 0.0,
            bias: None,
            activation: None,
            scales: None,
            output_scale: None,
            amax: None,
            is_fast: false,
        }
    }

    /// Multiplies the product by `alpha`, which is rounded to the type of the accumulator.
    pub fn alpha(self, alpha: impl Into<f64>) -> Self {
        Self { alpha: alpha.into(), ..self }
    }

    /// Adds `beta C`, such as a residual. `C` has the shape and the order of `D`, and may be `D` itself.
    #[doc(alias = "beta")]
    pub fn plus<C: MatrixElement>(self, beta: impl Into<f64>, c: Matrix<'a, C>) -> Self {
        Self { beta: beta.into(), c: Some(c.into()), ..self }
    }

    /// Adds `bias` to each row of a row-major `D`. To add a bias to each column of a column-major
    /// `D`, compute the transpose, `Bᵀ Aᵀ`, into `d.t()`.
    pub fn bias<T: MatrixElement>(self, bias: &'a Span<T>) -> Self {
        Self { bias: Some(AnyMatrix::row(bias)), ..self }
    }

    /// Applies a function to each element, after the bias.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    /// Multiplies the fp8 inputs by factors that are on the device. Give either one factor for `A`
    /// and one for `B`, or one for each row of `A` and one for each column of `B`. The second form
    /// takes no batches, and needs cuBLASLt 12.9 and compute capability 9.0.
    pub fn scales(self, a: &'a Span<f32>, b: &'a Span<f32>) -> Self {
        Self { scales: Some([a, b].map(AnyMatrix::row)), ..self }
    }

    /// Multiplies the result by this one factor before it is rounded to an fp8 `D`.
    pub fn output_scale(self, scale: &'a Span<f32>) -> Self {
        Self { output_scale: Some(AnyMatrix::row(scale)), ..self }
    }

    /// Writes the greatest magnitude in an fp8 `D`, before the output scale is applied, to
    /// `target`. The target is one element, at an address that is a multiple of 16.
    pub fn amax(self, target: &'a Span<f32>) -> Self {
        Self { amax: Some(AnyMatrix::row(target)), ..self }
    }

    /// Trades precision for speed: `f32` inputs may be rounded to TF32, and fp8 products are
    /// accumulated in the tensor cores' own precision. Other types are unaffected.
    #[doc(alias = "tf32", alias = "use_fast_accum")]
    pub fn fast(self) -> Self {
        Self { is_fast: true, ..self }
    }

    /// Computes the result into `d`, without waiting. The call can be captured in a graph.
    ///
    /// # Errors
    /// If a shape, type, order or alignment does not fit, if an output overlaps another operand, or
    /// if the device or cuBLASLt lacks what the product needs. `d` is then untouched.
    pub fn run<D: MatrixElement>(self, gpu: &Stream, d: Matrix<'_, D>) -> Result<()> {
        named("matmul", || {
            let (product, d) = rules::check(self, d.into())?;
            let inputs = [product.a, product.b].into_iter().chain(product.vectors());
            let c = product.c.filter(|c| !c.is_same_as(d));
            let outputs = [Some(d), product.amax].into_iter().flatten().map(AnyMatrix::write);
            let operands: Vec<_> = inputs.chain(c).map(AnyMatrix::read).chain(outputs).collect();
            check_operands(&operands)?;
            rules::check_machine(&product, gpu.device())?;
            match (d.layout.is_empty(), product.amax) {
                (false, _) => call::run(gpu, product, d),
                (true, Some(amax)) => gpu.fill(&amax.span.bytes(), 0),
                (true, None) => Ok(()),
            }
        })
    }

    /// The bias and the scales.
    fn vectors(&self) -> impl Iterator<Item = AnyMatrix<'a>> + use<'a> {
        self.bias.into_iter().chain(self.scales.into_iter().flatten()).chain(self.output_scale)
    }

    fn has_scales_by_line(&self) -> bool {
        self.scales.is_some_and(|scales| scales.iter().any(|scale| scale.len() != 1))
    }
}
