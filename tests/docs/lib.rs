//! Makes doctests of the programs in the README and the guides.

#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/guide.md")]
#[doc = include_str!("../../docs/extending.md")]
#[cfg(doctest)]
struct Pages;
