//! The offsets of a scatter's picks, as its kernels read them.

use std::sync::Arc;

use cuda_safe::{Args, KernelArg, Reaches, Result};

use crate::graph::{Input, Node, View};
use crate::{Array, Bounds, DType, Expr, Integer};

/// `Offsets` in `scatter.cu`, which explains the fields.
#[derive(Clone)]
pub(super) struct Offsets {
    /// Row-major integers of 32 or 64 bits.
    indices: View,
    /// The user's expression, if the indices are its input. A launch fails once they are written.
    given: Option<Arc<Node>>,
    wrap: i64,
    last: i64,
    first: i64,
    stride: i64,
}

impl Offsets {
    /// Computes the offsets into a target of `len` elements, and checks any indices in them.
    pub(super) fn computed(offsets: &Expr<i64>, len: usize) -> Result<Self> {
        fn stored<O: Integer>(offsets: Array<O>) -> Offsets {
            let indices = offsets.parts().1.clone();
            Offsets { indices, given: None, wrap: 1 << 32, last: i64::MAX, first: 0, stride: 1 }
        }
        match u32::try_from(len) {
            Ok(_) => offsets.clone().cast::<u32>().eval().map(stored),
            Err(_) => offsets.clone().cast::<u64>().eval().map(stored),
        }
    }

    /// The offsets that `indices` give along an axis, from `first` on, with no pass to compute them.
    /// `None` unless the indices are in memory, and need no check. `bounds` is `None` for indices
    /// that are in range by construction.
    pub(super) fn in_place(
        indices: &Expr<i64>,
        bounds: Option<Bounds>,
        (size, stride): (usize, isize),
        first: usize,
    ) -> Option<Self> {
        let node = indices.term.node.as_ref().ok()?;
        let input = node.as_integers()?;
        let (view, last) = (&input.view, size.checked_sub(1)? as i64);
        let wrap = match view.dtype {
            DType::U32 => 1 << 32,
            DType::I32 | DType::I64 if bounds == Some(Bounds::Clip) => 0,
            DType::I32 | DType::I64 => last + 1,
            _ => return None,
        };
        let needs_no_check =
            matches!(bounds, None | Some(Bounds::Clip)) || input.is_within(&(-last - 1..=last));
        (needs_no_check && view.layout.is_contiguous() && input.is_current()).then(|| Self {
            indices: view.clone(),
            given: Some(Arc::clone(node)),
            wrap,
            last,
            first: first as i64,
            stride: stride as i64,
        })
    }

    pub(super) fn indices(&self) -> &View {
        &self.indices
    }

    fn input(&self) -> Option<&Input> {
        self.given.as_ref()?.as_integers()
    }

    /// Whether the indices have been written since they were found to need no check.
    pub(super) fn are_stale(&self) -> bool {
        self.input().is_some_and(Input::is_stale)
    }
}

impl<'a> KernelArg<'a> for &'a Offsets {
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        let Offsets { indices, wrap, last, first, stride, .. } = self;
        let is_wide = i64::from(indices.dtype.size() == 8);
        let words = [indices.address().cast_signed(), is_wide, *wrap, *last, *first, *stride];
        args.push_bytes(bytemuck::cast_slice(&words));
        args.push(Reaches(self.input().map_or_else(|| indices.read(), Input::read)))
    }
}
