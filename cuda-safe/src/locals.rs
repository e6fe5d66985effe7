//! One value of each type, kept by a stream or a context.

use std::any::Any;
use std::sync::OnceLock;

use crate::Result;

/// An append-only list, so that reading takes no lock and references to its values stay valid.
#[derive(Default)]
pub(crate) struct Locals(OnceLock<Box<(Box<dyn Any + Send + Sync>, Locals)>>);

impl Locals {
    pub(crate) fn get<T: Any>(&self) -> Option<&T> {
        let mut rest = self;
        while let Some((value, next)) = rest.0.get().map(|node| &**node) {
            if let Some(value) = value.downcast_ref() {
                return Some(value);
            }
            rest = next;
        }
        None
    }

    /// No lock is held while `make` runs, so `make` may ask for other values. If two threads race,
    /// the loser's value is dropped.
    pub(crate) fn get_or_make<T: Any + Send + Sync>(
        &self,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<&T> {
        if let Some(value) = self.get() {
            return Ok(value);
        }
        let mut made: Option<Box<dyn Any + Send + Sync>> = Some(Box::new(make()?));
        let mut rest = self;
        loop {
            let (value, next) = &**rest.0.get_or_init(|| {
                Box::new((made.take().expect("a stored value ends the loop"), Self::default()))
            });
            if let Some(value) = value.downcast_ref() {
                return Ok(value);
            }
            rest = next;
        }
    }
}
