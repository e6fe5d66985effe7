//! Einstein summation, as a series of matrix products.

use cuda_safe::Result;

use super::matmul::matmul;
use super::products::grouped;
use super::subscripts::{Label, Labels, Subscripts, set};
use crate::expr::materialize;
use crate::layout::Shape;
use crate::{Array, Element, Operand};

/// Multiplies the operands, and sums over each subscript that the output lacks.
///
/// The subscripts are NumPy's: a letter for each axis, `...` for axes that are broadcast, and the
/// output after `->`. Without `->`, the output has the letters that occur once, in ASCII order. A
/// letter that occurs twice in an operand takes its diagonal. The result is always a new array.
///
/// Up to 64 operands are multiplied in pairs, in an order that keeps the intermediate results
/// small.
///
/// ```
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = cuda_array::Array::from_slice(&gpu, [2, 2], &[1, 2, 3, 4])?;
/// assert_eq!(cuda_array::einsum("ij,jk,ki", [&x, &x, &x])?.item()?, 155);
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// # Errors
/// If the subscripts are malformed or do not fit the shapes, or as for
/// [`matmul`](crate::Expr::matmul).
pub fn einsum<T: Element>(
    subscripts: &str,
    operands: impl IntoIterator<Item = impl Operand<T>>,
) -> Result<Array<T>> {
    let arrays = operands.into_iter().map(materialize).collect::<Result<Vec<_>>>()?;
    let shapes: Vec<_> = arrays.iter().map(Array::shape).collect();
    Subscripts::parse(subscripts, &shapes)
        .and_then(|subscripts| evaluate(&subscripts, &arrays))
        .map_err(|error| error.during("einsum"))
}

fn evaluate<T: Element>(subscripts: &Subscripts, arrays: &[Array<T>]) -> Result<Array<T>> {
    let labelled = arrays.iter().zip(&subscripts.inputs);
    let mut factors: Vec<_> = labelled.map(|(array, labels)| Factor::new(array, labels)).collect();
    let sets = |factors: &[Factor<T>]| Vec::from_iter(factors.iter().map(|f| set(&f.labels)));
    let all = sets(&factors);
    for (index, factor) in factors.iter_mut().enumerate() {
        factor.sum_all_but(subscripts.needed_without(&all, [index; 2]))?;
    }
    while factors.len() > 1 {
        let all = sets(&factors);
        let (i, j) = subscripts.next_pair(&all);
        let second = factors.remove(j);
        factors[i] = factors[i].times(&second, subscripts.needed_without(&all, [i, j]))?;
    }
    let shape: Shape =
        subscripts.output.iter().map(|&label| subscripts.sizes[label as usize]).collect();
    let result = factors[0].array.transpose(factors[0].axes(&subscripts.output))?;
    let is_new =
        result.is_contiguous() && !result.is_empty() && !result.may_share_memory(&arrays[0]);
    if is_new { result } else { result.copy()? }.reshape(shape)?.on(arrays[0].stream())
}

/// An array with a different label for each axis. No axis has size 1.
struct Factor<T> {
    array: Array<T>,
    labels: Vec<Label>,
}

impl<T: Element> Factor<T> {
    /// Takes the diagonal of axes with the same label, which must have the same size.
    fn new(array: &Array<T>, all: &[Label]) -> Self {
        let (stream, view) = array.parts();
        let (mut labels, mut axes) = (Vec::new(), Vec::<(usize, isize)>::new());
        for (&label, (size, stride)) in all.iter().zip(view.layout.axes()) {
            match labels.iter().position(|&earlier| earlier == label) {
                _ if size == 1 => {}
                Some(axis) => axes[axis].1 = axes[axis].1.wrapping_add(stride),
                None => {
                    labels.push(label);
                    axes.push((size, stride));
                }
            }
        }
        Self { array: Array::new(stream, view.with(view.layout.with_axes(axes))), labels }
    }

    /// This factor's labels that are in `wanted`, in the order of its axes.
    fn among(&self, wanted: Labels) -> Vec<Label> {
        self.labels.iter().copied().filter(|label| wanted >> label & 1 == 1).collect()
    }

    /// The axes of those `labels` that this factor has.
    fn axes(&self, labels: &[Label]) -> Shape {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect()
    }

    fn sum_all_but(&mut self, needed: Labels) -> Result<()> {
        let summed = self.axes(&self.among(!needed));
        if !summed.is_empty() {
            *self = Self {
                array: self.array.sum(&summed[..]).cast().eval()?,
                labels: self.among(needed),
            };
        }
        Ok(())
    }

    /// Multiplies two factors, and sums over the labels that are not `needed`. Both factors must
    /// have each of those.
    fn times(&self, other: &Self, needed: Labels) -> Result<Self> {
        let shared = set(&self.labels) & set(&other.labels);
        let (batch, summed) = (self.among(shared & needed), self.among(shared & !needed));
        let (rows, columns) = (self.among(!shared), other.among(!shared));
        let matrices = |factor: &Self, groups: [&[Label]; 3]| {
            let [batch, rows, columns] = groups.map(|labels| factor.axes(labels));
            grouped(&factor.array, [&batch, &rows, &columns])
        };
        let (a, b) = (
            matrices(self, [&batch, &rows, &summed])?,
            matrices(other, [&batch, &summed, &columns])?,
        );
        let sizes = |factor: &Self, labels: &[Label]| -> Shape {
            factor.axes(labels).iter().map(|&axis| factor.array.shape()[axis]).collect()
        };
        let shape = [sizes(self, &batch), sizes(self, &rows), sizes(other, &columns)].concat();
        Ok(Self { array: matmul(&a, &b)?.reshape(shape)?, labels: [batch, rows, columns].concat() })
    }
}
