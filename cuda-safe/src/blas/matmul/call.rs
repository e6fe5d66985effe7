//! Describing a checked product to cuBLASLt, and running it.

use std::ffi::c_void;
use std::ptr::{from_ref, null_mut};

use cuda_sys::MissingSymbol;
use cuda_sys::v12_9::cublas::{
    cublasComputeType_t as Compute, cublasOperation_t as Op, cublasStatus_t, cudaDataType as Data,
};
use cuda_sys::v12_9::cublaslt::{
    Api, cublasLtEpilogue_t as Epilogue, cublasLtMatmulDesc_t,
    cublasLtMatmulDescAttributes_t as Setting, cublasLtMatmulHeuristicResult_t,
    cublasLtMatmulMatrixScale_t, cublasLtMatmulPreference_t,
    cublasLtMatmulPreferenceAttributes_t as Wish, cublasLtMatrixLayout_t,
    cublasLtMatrixLayoutAttribute_t, cublasLtReductionScheme_t,
};

use super::operand::{AnyMatrix, Type};
use super::rules::{ALIGNMENT, BF16, F32, F64, I8, is_fp8};
use super::{Activation, Matmul};
use crate::blas::element::Aligned;
use crate::blas::handle::check;
use crate::blas::layout::Layout;
use crate::blas::with_lt_handle;
use crate::error::error;
use crate::{ErrorKind, Result, Span, Stream};

/// Calls a cuBLASLt function, inside the caller's `unsafe` block, and checks its status.
macro_rules! lt {
    ($function:ident $arguments:tt) => {
        check(stringify!($function), Api::get()?.$function $arguments)
    };
}

/// Runs a product that has passed [`rules::check`](super::rules::check), and whose `d` has elements.
pub(super) fn run(gpu: &Stream, product: Matmul<'_>, d: AnyMatrix<'_>) -> Result<()> {
    let zeros;
    let mut copies = [const { None }; 4];
    let mut product = product;
    if product.a.layout.columns == 0 {
        // cuBLASLt refuses `k = 0`, but `C` and the epilogue must still be applied. Multiplying
        // zeros gives the same result.
        let [rows, columns] = d.shape();
        zeros = gpu.zeros::<f64>(rows.max(columns) * ALIGNMENT)?.into_span();
        let lines = |count| Layout::packed(count, ALIGNMENT, true);
        product.a = AnyMatrix { span: &zeros, layout: lines(rows), ..product.a };
        product.b = AnyMatrix { span: &zeros, layout: lines(columns).transposed(), ..product.b };
    }
    let scales = product.scales.iter_mut().flatten();
    let vectors = product.bias.iter_mut().chain(scales).chain(&mut product.output_scale);
    for (vector, copy) in vectors.zip(&mut copies) {
        align(gpu, vector, copy)?;
    }
    // cuBLASLt writes column-major order, so a row-major output is computed as its transpose.
    let (product, d) = if d.layout.row_major { (transposed(product), d.t()) } else { (product, d) };
    enqueue(gpu, &product, d)
}

/// Replaces a bias or a scale with an aligned copy if it is misaligned, as a slice of a larger
/// buffer can be.
fn align<'a>(
    gpu: &Stream,
    vector: &mut AnyMatrix<'a>,
    copy: &'a mut Option<Span<i8>>,
) -> Result<()> {
    if !vector.address().is_multiple_of(ALIGNMENT as u64) {
        let original = vector.span.bytes().cast()?;
        // SAFETY: the copy is filled before anything reads it.
        let copy = copy.insert(unsafe { gpu.uninit(original.len()) }?.into_span());
        gpu.copy(&original, copy)?;
        vector.span = copy;
    }
    Ok(())
}

fn transposed(product: Matmul<'_>) -> Matmul<'_> {
    let (c, scales) = (product.c.map(AnyMatrix::t), product.scales.map(|[a, b]| [b, a]));
    Matmul { a: product.b.t(), b: product.a.t(), c, scales, ..product }
}

fn enqueue(gpu: &Stream, product: &Matmul<'_>, d: AnyMatrix<'_>) -> Result<()> {
    let &Matmul { a, b, .. } = product;
    let (operation, count) = (describe(product)?, d.layout.count);
    // Even without a `C`, cuBLASLt needs a layout for it, with a suitable type.
    let unread = match is_fp8(d.element) {
        true => AnyMatrix { element: product.bias.map_or(BF16, |bias| bias.element), ..d },
        false => d,
    };
    let c = product.c.unwrap_or(unread);
    let c_address = if product.c.is_none() && is_fp8(d.element) { 0 } else { c.address() };
    let layouts = [layout(a, count)?, layout(b, count)?, layout(c, count)?, layout(d, count)?];
    let [a_layout, b_layout, c_layout, d_layout] = layouts.each_ref().map(|layout| layout.raw);
    let [alpha, beta] = [product.alpha, product.beta].map(|value| factor(value, a.element));

    let inputs = [a, b].into_iter().chain(product.c).chain(product.vectors());
    let outputs = [d].into_iter().chain(product.amax).map(|output| output.span.access(true));
    let accesses: Vec<_> = inputs.map(|input| input.span.access(false)).chain(outputs).collect();
    let pointer = |address: u64| address as *mut c_void;
    // SAFETY: the descriptors are alive, and describe checked views that are all named. The factors
    // have the scale type, and the algorithm is the one that cuBLASLt chose for this workspace.
    let result = with_lt_handle(gpu, &accesses, |lt| unsafe {
        let preference = preference([a, b, c, d], lt.workspace_bytes)?;
        let (mut best, mut found) = (cublasLtMatmulHeuristicResult_t::default(), 0);
        lt!(cublasLtMatmulAlgoGetHeuristic(
            lt.handle,
            operation.raw,
            a_layout,
            b_layout,
            c_layout,
            d_layout,
            preference.raw,
            1,
            &mut best,
            &mut found
        ))?;
        if found == 0 {
            return Err(error!(Unsupported, "its heuristic found no algorithm"));
        }
        lt!(cublasLtMatmul(
            lt.handle,
            operation.raw,
            alpha.pointer(),
            pointer(a.address()),
            a_layout,
            pointer(b.address()),
            b_layout,
            beta.pointer(),
            pointer(c_address),
            c_layout,
            pointer(d.address()),
            d_layout,
            &best.algo,
            lt.workspace,
            lt.workspace_bytes,
            lt.stream
        ))
    });
    result.map_err(|error| match error.kind() {
        ErrorKind::Unsupported => error.during(format_args!(
            "cuBLASLt has no kernel on {} for these sizes, alignments and options, with {} and {} \
             into {}",
            gpu.device(),
            a.element,
            b.element,
            d.element
        )),
        _ => error,
    })
}

/// A factor converted to cuBLASLt's scale type for inputs of the type `input`, in the low bytes of
/// a word.
fn factor(value: f64, input: Type) -> Aligned<u64> {
    Aligned(match input {
        F64 => value.to_bits(),
        I8 => (value as i32 as u32).into(),
        _ => (value as f32).to_bits().into(),
    })
}

type Status = Result<cublasStatus_t, MissingSymbol>;

/// One of cuBLASLt's descriptors on the host. cuBLASLt has finished with it when a call returns.
struct Descriptor<H: Copy> {
    raw: H,
    destroy: unsafe fn(&Api, H) -> Status,
}

impl<H: Copy> Drop for Descriptor<H> {
    fn drop(&mut self) {
        // SAFETY: the descriptor is destroyed once, by the function for its type.
        let _ = Api::get().map(|api| unsafe { (self.destroy)(api, self.raw) });
    }
}

/// Sets an attribute of a descriptor. cuBLASLt checks the value's size, and copies it.
macro_rules! set {
    ($function:ident, $descriptor:ident, $attribute:expr, $value:expr) => {{
        let (attribute, value) = ($attribute, $value);
        // SAFETY: the descriptor is alive, and the value has the size that is given.
        unsafe {
            lt!($function($descriptor.raw, attribute, from_ref(&value).cast(), size_of_val(&value)))
        }
    }};
}

fn describe(product: &Matmul<'_>) -> Result<Descriptor<cublasLtMatmulDesc_t>> {
    let input = product.a.element;
    let (compute, scale) = match input {
        F64 => (Compute::CUBLAS_COMPUTE_64F, Data::CUDA_R_64F),
        I8 => (Compute::CUBLAS_COMPUTE_32I, Data::CUDA_R_32I),
        F32 if product.is_fast => (Compute::CUBLAS_COMPUTE_32F_FAST_TF32, Data::CUDA_R_32F),
        _ => (Compute::CUBLAS_COMPUTE_32F, Data::CUDA_R_32F),
    };
    let mut raw = null_mut();
    // SAFETY: only a local is written.
    unsafe { lt!(cublasLtMatmulDescCreate(&mut raw, compute, scale)) }?;
    let operation = Descriptor { raw, destroy: Api::cublasLtMatmulDescDestroy };
    let word =
        |setting, value: u32| set!(cublasLtMatmulDescSetAttribute, operation, setting, value);
    let point = |setting, vector: Option<AnyMatrix<'_>>| match vector {
        Some(vector) => set!(cublasLtMatmulDescSetAttribute, operation, setting, vector.address()),
        None => Ok(()),
    };
    let op =
        |it: AnyMatrix<'_>| if it.layout.row_major { Op::CUBLAS_OP_T } else { Op::CUBLAS_OP_N };
    word(Setting::CUBLASLT_MATMUL_DESC_TRANSA, op(product.a).0)?;
    word(Setting::CUBLASLT_MATMUL_DESC_TRANSB, op(product.b).0)?;
    word(Setting::CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue(product).0)?;
    point(Setting::CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias)?;
    point(Setting::CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, product.scales.map(|[a, _]| a))?;
    point(Setting::CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, product.scales.map(|[_, b]| b))?;
    point(Setting::CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, product.output_scale)?;
    point(Setting::CUBLASLT_MATMUL_DESC_AMAX_D_POINTER, product.amax)?;
    if let Some(bias) = product.bias.filter(|_| is_fp8(input)) {
        word(Setting::CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, bias.element.data.0)?;
    }
    if product.has_scales_by_line() {
        let by_line = cublasLtMatmulMatrixScale_t::CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F;
        word(Setting::CUBLASLT_MATMUL_DESC_A_SCALE_MODE, by_line.0)?;
        word(Setting::CUBLASLT_MATMUL_DESC_B_SCALE_MODE, by_line.0)?;
    }
    if product.is_fast && is_fp8(input) {
        set!(
            cublasLtMatmulDescSetAttribute,
            operation,
            Setting::CUBLASLT_MATMUL_DESC_FAST_ACCUM,
            1i8
        )?;
    }
    Ok(operation)
}

fn epilogue(product: &Matmul<'_>) -> Epilogue {
    match (product.activation, product.bias.is_some()) {
        (None, false) => Epilogue::CUBLASLT_EPILOGUE_DEFAULT,
        (None, true) => Epilogue::CUBLASLT_EPILOGUE_BIAS,
        (Some(Activation::Relu), false) => Epilogue::CUBLASLT_EPILOGUE_RELU,
        (Some(Activation::Relu), true) => Epilogue::CUBLASLT_EPILOGUE_RELU_BIAS,
        (Some(Activation::Gelu), false) => Epilogue::CUBLASLT_EPILOGUE_GELU,
        (Some(Activation::Gelu), true) => Epilogue::CUBLASLT_EPILOGUE_GELU_BIAS,
    }
}

/// The descriptor of `matrix` as the column-major matrix that is in memory, in a batch of `count`.
fn layout(matrix: AnyMatrix<'_>, count: usize) -> Result<Descriptor<cublasLtMatrixLayout_t>> {
    use cublasLtMatrixLayoutAttribute_t as Attribute;
    let ((columns, rows), Layout { lead, stride, .. }) = (matrix.layout.lines(), matrix.layout);
    let (mut raw, data) = (null_mut(), matrix.element.data);
    // SAFETY: only a local is written.
    unsafe {
        lt!(cublasLtMatrixLayoutCreate(&mut raw, data, rows as u64, columns as u64, lead as i64))
    }?;
    let layout = Descriptor { raw, destroy: Api::cublasLtMatrixLayoutDestroy };
    if count > 1 {
        let (batch, step) = (
            Attribute::CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
            Attribute::CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
        );
        set!(cublasLtMatrixLayoutSetAttribute, layout, batch, count as i32)?;
        set!(cublasLtMatrixLayoutSetAttribute, layout, step, stride as i64)?;
    }
    Ok(layout)
}

/// The preferences for the heuristic. It does not see the operands' addresses, so it must be told
/// their alignment.
fn preference(
    operands: [AnyMatrix<'_>; 4],
    workspace_bytes: usize,
) -> Result<Descriptor<cublasLtMatmulPreference_t>> {
    let mut raw = null_mut();
    // SAFETY: only a local is written.
    unsafe { lt!(cublasLtMatmulPreferenceCreate(&mut raw)) }?;
    let preference = Descriptor { raw, destroy: Api::cublasLtMatmulPreferenceDestroy };
    let word =
        |wish, value: u32| set!(cublasLtMatmulPreferenceSetAttribute, preference, wish, value);
    let room = Wish::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
    set!(cublasLtMatmulPreferenceSetAttribute, preference, room, workspace_bytes as u64)?;
    // The other split-K reduction schemes round their partial sums to the output's type.
    let full_sums = cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    word(Wish::CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, full_sums.0)?;
    let alignments = [
        Wish::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
        Wish::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        Wish::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
        Wish::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
    ];
    for (wish, operand) in alignments.into_iter().zip(operands) {
        word(wish, operand.alignment(ALIGNMENT) as u32)?;
    }
    Ok(preference)
}
