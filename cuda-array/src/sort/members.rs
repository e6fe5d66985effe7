//! Testing membership, through the hash set of `members.cu`.

#![allow(unsafe_code)]

use cuda_safe::Launch;

use crate::expr::{materialize, methods};
use crate::graph::Term;
use crate::kernel::{Header, compile_ahead, header};
use crate::{DType, Expr, Operand, Ordered};

static MEMBERS: Header = header!("members.cu");

methods! {
    /// Whether each element is among `others`. This makes a hash set of `others` at once, not
    /// lazily, in 16 to 32 bytes for each of them.
    #[doc(alias = "in1d")]
    pub fn isin(self, others: impl Operand<T>) -> Expr<bool> where T: Ordered {
        Expr::attempt("isin", || {
            let others = materialize(self.beside(others))?.ravel()?;
            let (stream, count) = (others.stream(), others.len());
            if count == 0 {
                return Ok(self.clone().less(self) & Expr::on(stream, false));
            }
            let insert = MEMBERS.instance("members::insert", &[&T::DTYPE.cpp()]);
            let first = Expr::of(others.slice_axis(0, 0)?).term;
            let empty = Expr::<u64>::new(Term::call(MEMBERS.callee("members::key_of"), DType::U64, [first]));
            let length = 2 * count.min(usize::MAX >> 3).next_power_of_two();
            let table = compile_ahead(stream, [&insert], || empty.broadcast_to([length + 1]).eval())?;
            let arguments = (others.pointer(), others.strides()[0], count, table.pointer_mut()?, length);
            // SAFETY: a thread reads its own member, and reaches only the table's
            // slots. At most half of those get filled, so each search ends.
            unsafe { stream.launch(&*insert.load(stream)?, Launch::over(count), arguments) }?;
            let found = Term::call(MEMBERS.callee("members::contains"), DType::Bool, [self.term, table.table()]);
            Ok(Expr::new(Term { stream: Some(stream.clone()), ..found }))
        })
    }
}
