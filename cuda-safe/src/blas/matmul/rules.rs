//! cuBLASLt's requirements of a product. They are checked here because cuBLASLt reports most
//! violations with only a status code.

use cuda_sys::Library;
use half::{bf16, f16};

use super::Matmul;
use super::operand::{AnyMatrix, Type};
use crate::error::{ensure, error};
use crate::{Device, F8E4M3, F8E5M2, Installation, Result, Version};

pub(super) const F16: Type = Type::of::<f16>();
pub(super) const BF16: Type = Type::of::<bf16>();
pub(super) const F32: Type = Type::of::<f32>();
pub(super) const F64: Type = Type::of::<f64>();
pub(super) const I8: Type = Type::of::<i8>();
const I32: Type = Type::of::<i32>();
const E4M3: Type = Type::of::<F8E4M3>();
const E5M2: Type = Type::of::<F8E5M2>();

/// The alignment in bytes of every operand of an fp8 product. No kernel needs more.
pub(super) const ALIGNMENT: usize = 16;

pub(super) fn is_fp8(element: Type) -> bool {
    matches!(element, E4M3 | E5M2)
}

/// Checks all that does not depend on the machine, and gives the operands in the orders that
/// cuBLASLt takes.
pub(super) fn check<'a>(
    product: Matmul<'a>,
    d: AnyMatrix<'a>,
) -> Result<(Matmul<'a>, AnyMatrix<'a>)> {
    check_shapes(&product, d)?;
    check_types(&product, d.element)?;
    check_scales(&product, d)?;
    let (product, d) = in_usable_orders(product, d)?;
    check_alignment(&product, d)?;
    Ok((product, d))
}

fn check_shapes(product: &Matmul<'_>, d: AnyMatrix<'_>) -> Result<()> {
    let (a, b, output) = (product.a.layout, product.b.layout, d.layout);
    ensure!(a.columns == b.rows, InvalidArgument, "{a} cannot be multiplied by {b}");
    let shape @ [rows, columns] = [a.rows, b.columns];
    for (name, matrix) in [("the output", d), ("C", product.c.unwrap_or(d))] {
        ensure!(
            matrix.shape() == shape,
            InvalidArgument,
            "the result is {rows}x{columns}, but {name} is {}",
            matrix.layout
        );
    }
    ensure!(output.is_writable(), InvalidArgument, "the output {output} overlaps itself");
    for input in [a, b, product.c.unwrap_or(d).layout] {
        let fits = input.count == 1 || input.count == output.count;
        ensure!(fits, InvalidArgument, "the input {input} does not fit the output {output}");
    }
    ensure!(
        i32::try_from(output.count).is_ok(),
        InvalidArgument,
        "a batch of {} is larger than 2^31 - 1",
        output.count
    );
    let bias = product.bias.map_or(columns, AnyMatrix::len);
    ensure!(
        bias == columns,
        InvalidArgument,
        "the bias has {bias} elements, but a row has {columns}"
    );
    Ok(())
}

fn check_types(product: &Matmul<'_>, d: Type) -> Result<()> {
    let (a, b) = (product.a.element, product.b.element);
    let outputs: &[Type] = match (a, b) {
        (F32, F32) => &[F32],
        (F64, F64) => &[F64],
        (F16, F16) => &[F16, F32],
        (BF16, BF16) => &[BF16, F32],
        (I8, I8) => &[I32],
        (E4M3, E4M3) => &[BF16, F16, F32, E4M3],
        (E4M3, E5M2) | (E5M2, E4M3) => &[BF16, F16, F32, E4M3, E5M2],
        _ => return Err(error!(InvalidArgument, "there is no product of {a} and {b}")),
    };
    let one_of = |name: &str, given: Type, allowed: &[Type]| -> Result<()> {
        let list = || allowed.iter().map(Type::to_string).collect::<Vec<_>>().join(" or ");
        ensure!(
            allowed.contains(&given),
            InvalidArgument,
            "{name} is {given}, but must be {} for a product of {a} and {b}",
            list()
        );
        Ok(())
    };
    one_of("the output", d, outputs)?;
    if a == I8 {
        return check_integers(product);
    }
    let addends: &[Type] = if is_fp8(d) { &[BF16, F16] } else { &[d] };
    let c = product.c.map(|c| c.element);
    c.map_or(Ok(()), |c| one_of("C", c, addends))?;
    let biases = match &c {
        _ if is_fp8(a) && d == F32 => &[BF16],
        Some(c) => std::slice::from_ref(c),
        None => addends,
    };
    product.bias.map_or(Ok(()), |bias| one_of("the bias", bias.element, biases))
}

fn check_integers(product: &Matmul<'_>) -> Result<()> {
    ensure!(
        product.bias.is_none() && product.activation.is_none(),
        InvalidArgument,
        "a product of i8 takes no bias and no activation"
    );
    for factor in [product.alpha, product.beta] {
        let is_integer = f64::from(factor as i32) == factor;
        ensure!(is_integer, InvalidArgument, "the factor {factor} of a product of i8 is no i32");
    }
    Ok(())
}

fn check_scales(product: &Matmul<'_>, d: AnyMatrix<'_>) -> Result<()> {
    if let Some(scales) = product.scales {
        let (element, lens) = (product.a.element, scales.map(AnyMatrix::len));
        ensure!(is_fp8(element), InvalidArgument, "scales are for fp8 inputs, not for {element}");
        ensure!(
            lens == [1, 1] || lens == d.shape(),
            InvalidArgument,
            "the scales have {lens:?} elements, but must have [1, 1], or {:?} for the rows of A and \
             the columns of B",
            d.shape()
        );
        ensure!(
            lens == [1, 1] || d.layout.count <= 1,
            InvalidArgument,
            "a batch cannot have scales for its rows and columns"
        );
    }
    for (name, scalar) in [("an output scale", product.output_scale), ("amax", product.amax)] {
        let Some(scalar) = scalar else { continue };
        ensure!(
            is_fp8(d.element),
            InvalidArgument,
            "{name} is for an fp8 output, not for {}",
            d.element
        );
        ensure!(scalar.len() == 1, InvalidArgument, "{name} is one element, not {}", scalar.len());
    }
    Ok(())
}

fn in_usable_orders<'a>(
    mut product: Matmul<'a>,
    mut d: AnyMatrix<'a>,
) -> Result<(Matmul<'a>, AnyMatrix<'a>)> {
    let ordered = |name: &str, matrix: AnyMatrix<'a>, row_major, why: &str| {
        let order = if row_major { "row" } else { "column" };
        let refuse =
            || error!(InvalidArgument, "{name} ({}) must be {order}-major {why}", matrix.layout);
        matrix.in_order(row_major).ok_or_else(refuse)
    };
    if product.bias.is_some() {
        d = ordered("the output", d, true, "to have a bias added to its rows")?;
    }
    product.c =
        product.c.map(|c| ordered("C", c, d.layout.row_major, "as the output is")).transpose()?;
    if product.a.element.size == 1 {
        product.a = ordered("A", product.a, true, "in a product of 8-bit numbers")?;
        product.b = ordered("B", product.b, false, "in a product of 8-bit numbers")?;
    }
    Ok((product, d))
}

fn check_alignment(product: &Matmul<'_>, d: AnyMatrix<'_>) -> Result<()> {
    let element = product.a.element;
    let needed = match element {
        I8 => 4,
        E4M3 | E5M2 => ALIGNMENT,
        _ => return Ok(()),
    };
    let matrices =
        [("A", product.a), ("B", product.b), ("the output", d), ("C", product.c.unwrap_or(d))];
    for (name, matrix) in matrices.into_iter().filter(|(_, matrix)| !matrix.layout.is_empty()) {
        let layout = matrix.layout;
        let line = layout.lines().1 * matrix.element.size;
        ensure!(
            line.is_multiple_of(needed),
            InvalidArgument,
            "each {} of {name} ({layout}) has {line} bytes, but a product of {element} needs a \
             multiple of {needed}",
            if layout.row_major { "row" } else { "column" }
        );
        ensure!(
            matrix.alignment(needed) == needed,
            InvalidArgument,
            "the address {:#x} or a step of {name} ({layout}) is no multiple of the {needed} bytes \
             that a product of {element} needs",
            matrix.address()
        );
    }
    let amax = product.amax.map_or(0, AnyMatrix::address);
    ensure!(
        amax.is_multiple_of(ALIGNMENT as u64),
        InvalidArgument,
        "the address {amax:#x} of amax is no multiple of {ALIGNMENT}"
    );
    Ok(())
}

pub(super) fn check_machine(product: &Matmul<'_>, device: Device) -> Result<()> {
    match product.a.element {
        E4M3 | E5M2 => device.require_capability(Version::new(8, 9), "products of fp8")?,
        BF16 => device.require_capability(Version::new(8, 0), "cuBLASLt's products of bf16")?,
        I8 => device.require_capability(Version::new(6, 1), "products of i8")?,
        _ => {}
    }
    if product.has_scales_by_line() {
        device.require_capability(Version::new(9, 0), "scales for rows and columns")?;
        let needed = Version::new(12, 9);
        let found = Installation::find(Library::CublasLt)?.version().unwrap_or(needed);
        ensure!(
            found >= needed,
            Unsupported,
            "scales for rows and columns need cuBLASLt {needed}, but this is {found}"
        );
    }
    Ok(())
}
