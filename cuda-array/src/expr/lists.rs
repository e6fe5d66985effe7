//! Lists of operands, in whatever form the caller has them.

use crate::{Array, Element, Expr, Operand};

/// A list of [`Operand`]s with elements of type `T`. It can be an array, a slice, a `Vec` or an
/// iterator of one kind of operand, or a tuple of up to 8 operands of any kinds. `Form` tells these
/// cases apart, and is always inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of arrays or expressions of `{T}`",
    note = "pass `[&a, &b]`, a `Vec`, an iterator, or a tuple such as `(&a, &b * 2.0)`",
    note = "all have one element type: convert the others with `.cast()`"
)]
pub trait Operands<T, Form>: sealed::IntoMembers<T, Form> {}

pub(crate) mod sealed {
    use super::{Array, Element, Expr, Operand};

    pub trait IntoMembers<T, Form> {
        fn into_members(self) -> Vec<Member<T>>;
    }

    /// An operand whose kind is known only at run time.
    #[derive(Debug)]
    pub enum Member<T> {
        InMemory(Array<T>),
        Lazy(Expr<T>),
    }

    impl<T: Element> Member<T> {
        pub(super) fn of(operand: impl Operand<T>) -> Self {
            if let Some(array) = operand.to_array() {
                return Self::InMemory(array.view());
            }
            let expr = Expr::of(operand);
            expr.as_array().map_or(Self::Lazy(expr), Self::InMemory)
        }
    }

    /// The `Form` of anything iterable. The compiler assumes that tuples might become iterable, so
    /// their impls need another form to avoid overlap.
    #[derive(Debug)]
    pub struct Iterable;

    /// The form of `&list`, where `list` is a reference already.
    #[derive(Debug)]
    pub struct Borrowed;

    #[derive(Debug)]
    pub struct Tuple;
}

use sealed::{Borrowed, IntoMembers, Iterable, Member, Tuple};

#[diagnostic::do_not_recommend]
impl<T: Element, L: IntoIterator<Item: Operand<T>>> Operands<T, Iterable> for L {}

impl<T: Element, L: IntoIterator<Item: Operand<T>>> IntoMembers<T, Iterable> for L {
    fn into_members(self) -> Vec<Member<T>> {
        // Collect first: the iterator may write an array that an earlier expression reads, so it
        // must finish before any expression is turned into a view.
        Vec::from_iter(self).into_iter().map(Member::of).collect()
    }
}

#[diagnostic::do_not_recommend]
impl<'a, T, L: ?Sized> Operands<T, Borrowed> for &&'a L where &'a L: Operands<T, Iterable> {}

impl<'a, T, L: ?Sized> IntoMembers<T, Borrowed> for &&'a L
where
    &'a L: Operands<T, Iterable>,
{
    fn into_members(self) -> Vec<Member<T>> {
        (*self).into_members()
    }
}

/// Calls `$define!` for tuples of 1 to 8 members, each with an element type, its own type and its
/// index.
macro_rules! for_each_tuple {
    ($define:ident) => {
        $define!(A VA 0);
        $define!(A VA 0, B VB 1);
        $define!(A VA 0, B VB 1, C VC 2);
        $define!(A VA 0, B VB 1, C VC 2, D VD 3);
        $define!(A VA 0, B VB 1, C VC 2, D VD 3, E VE 4);
        $define!(A VA 0, B VB 1, C VC 2, D VD 3, E VE 4, F VF 5);
        $define!(A VA 0, B VB 1, C VC 2, D VD 3, E VE 4, F VF 5, G VG 6);
        $define!(A VA 0, B VB 1, C VC 2, D VD 3, E VE 4, F VF 5, G VG 6, H VH 7);
    };
}
pub(crate) use for_each_tuple;

macro_rules! tuple {
    ($($element:ident $member:ident $index:tt),+) => {
        #[diagnostic::do_not_recommend]
        impl<T: Element, $($member: Operand<T>),+> Operands<T, Tuple> for ($($member,)+) {}

        impl<T: Element, $($member: Operand<T>),+> IntoMembers<T, Tuple> for ($($member,)+) {
            fn into_members(self) -> Vec<Member<T>> {
                vec![$(Member::of(self.$index)),+]
            }
        }
    };
}
for_each_tuple!(tuple);
