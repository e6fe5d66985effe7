//! Parsing an einsum string, and choosing the order of the products. Nothing here needs a GPU.

use cuda_safe::Result;

use crate::MAX_RANK;
use crate::error::{ensure, invalid};

/// A letter's ASCII code or, below [`MAX_RANK`], an axis of `...` counted from its end.
pub(super) type Label = u8;
/// A bit for each label.
pub(super) type Labels = u128;

const MAX_OPERANDS: usize = 64;
const MAX_BYTES: usize = 1 << 14;

pub(super) fn set(labels: &[Label]) -> Labels {
    labels.iter().fold(0, |set, label| set | 1 << label)
}

/// A label for each axis.
#[derive(Debug)]
pub(super) struct Subscripts {
    pub(super) inputs: Vec<Vec<Label>>,
    pub(super) output: Vec<Label>,
    /// The size of each label's axes, after broadcasting.
    pub(super) sizes: [usize; 128],
}

impl Subscripts {
    pub(super) fn parse(text: &str, shapes: &[&[usize]]) -> Result<Self> {
        ensure!(text.len() <= MAX_BYTES, "the subscripts are longer than {MAX_BYTES} bytes");
        ensure!(shapes.len() <= MAX_OPERANDS, "there are more than {MAX_OPERANDS} operands");
        let (inputs, output) = text.split_once("->").map_or((text, None), |(a, b)| (a, Some(b)));
        let terms: Vec<_> = inputs.split(',').collect();
        let (named, given) = (terms.len(), shapes.len());
        ensure!(named == given, "the subscripts are for {named} operand(s), but there are {given}");

        let (mut inputs, mut sizes) = (Vec::new(), [1; 128]);
        for (term, shape) in terms.iter().zip(shapes) {
            let labels = labels(term, |letters| shape.len().saturating_sub(letters))?;
            ensure!(labels.len() == shape.len(), "{:?} does not fit shape {shape:?}", term.trim());
            let mut own = [None; 128];
            for (&label, &size) in labels.iter().zip(*shape) {
                let (at, name) = (usize::from(label), name(label));
                let first = *own[at].get_or_insert(size);
                ensure!(
                    first == size,
                    "{name} has the sizes {first} and {size} in shape {shape:?}"
                );
                let known = sizes[at];
                ensure!(
                    known == size || known == 1 || size == 1,
                    "{name} has the sizes {known} and {size}"
                );
                sizes[at] = if size == 1 { known } else { size };
            }
            inputs.push(labels);
        }
        let output = output_labels(output, &inputs.concat())?;
        Ok(Self { inputs, output, sizes })
    }

    /// The two operands to multiply next. Pairs that share a label come first. Among them it picks
    /// the pair that leaves the fewest elements in all, and then the one that takes the least work.
    pub(super) fn next_pair(&self, operands: &[Labels]) -> (usize, usize) {
        let size = |labels: Labels| -> f64 {
            (0..128)
                .filter(|label| labels >> label & 1 == 1)
                .map(|at| self.sizes[at] as f64)
                .product()
        };
        let cost = |&(i, j): &(usize, usize)| {
            let (a, b) = (operands[i], operands[j]);
            let result = (a | b) & self.needed_without(operands, [i, j]);
            (a & b == 0, size(result) - size(a) - size(b), size(a | b))
        };
        let pairs = (1..operands.len()).flat_map(|j| (0..j).map(move |i| (i, j)));
        let best =
            pairs.map(|pair| (cost(&pair), pair)).reduce(|a, b| if b.0 < a.0 { b } else { a });
        best.map_or((0, 1), |(_, pair)| pair)
    }

    /// The labels of the output, and of all operands except `those`.
    pub(super) fn needed_without(&self, operands: &[Labels], those: [usize; 2]) -> Labels {
        let others = operands.iter().enumerate().filter(|(index, _)| !those.contains(index));
        others.fold(set(&self.output), |all, (_, labels)| all | labels)
    }
}

fn name(label: Label) -> String {
    if label.is_ascii_alphabetic() { format!("`{}`", label as char) } else { "`...`".into() }
}

/// `unnamed` gives the number of axes that `...` stands for, from the number of letters.
fn labels(term: &str, unnamed: impl FnOnce(usize) -> usize) -> Result<Vec<Label>> {
    let letters = |part: &str| {
        let label = |c: char| match c {
            'a'..='z' | 'A'..='Z' => Ok(c as Label),
            '.' => Err(invalid!("{:?} has a `.` that is not part of a single `...`", term.trim())),
            _ => Err(invalid!("{c:?} is no subscript: those are the letters a to z and A to Z")),
        };
        part.chars().filter(|c| !c.is_whitespace()).map(label).collect::<Result<Vec<_>>>()
    };
    let Some((before, after)) = term.split_once("...") else { return letters(term) };
    let (before, after) = (letters(before)?, letters(after)?);
    let unnamed = (0..unnamed(before.len() + after.len()) as Label).rev();
    Ok(before.into_iter().chain(unnamed).chain(after).collect())
}

/// `used` has the labels of all the inputs.
fn output_labels(term: Option<&str>, used: &[Label]) -> Result<Vec<Label>> {
    let unnamed = (0..MAX_RANK as Label).filter(|label| used.contains(label)).count();
    let Some(term) = term else {
        let is_single = |label: &Label| used.iter().filter(|other| *other == label).count() == 1;
        return Ok((0..unnamed as Label).rev().chain((b'A'..=b'z').filter(is_single)).collect());
    };
    ensure!(
        unnamed == 0 || term.contains("..."),
        "the output needs a `...`, as the inputs have one"
    );
    let output = labels(term, |_| unnamed)?;
    for (index, label) in output.iter().enumerate() {
        ensure!(used.contains(label), "{} is in the output, but in no input", name(*label));
        ensure!(!output[..index].contains(label), "{} is in the output twice", name(*label));
    }
    Ok(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_pair(text: &str, shapes: &[&[usize]]) -> (usize, usize) {
        let subscripts = Subscripts::parse(text, shapes).unwrap();
        subscripts.next_pair(&Vec::from_iter(subscripts.inputs.iter().map(|labels| set(labels))))
    }

    #[test]
    fn a_chain_starts_where_it_shrinks_most() {
        assert_eq!(first_pair("ij,jk,k", &[&[900, 900], &[900, 900], &[900]]), (1, 2));
        assert_eq!(first_pair("i,ij,jk", &[&[900], &[900, 900], &[900, 900]]), (0, 1));
        assert_eq!(first_pair("ij,kl,jk", &[&[2, 3], &[3, 900], &[3, 3]]), (0, 2));
    }
}
