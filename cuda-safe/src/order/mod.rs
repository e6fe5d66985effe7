//! Dependency tracking: which work last used which bytes, which streams must wait for it, and when
//! things can be freed.
//!
//! The terms of this module are:
//!
//! - A *resource* ([`Tracked`]) is an allocation or any other object that work depends on.
//! - A resource's [*record*](record) lists its *uses*: which stream read or wrote which bytes.
//! - A [*timeline*](timeline) divides a stream's work into numbered *epochs*. A *mark* is an event
//!   recorded at the end of an epoch, and a [`Fence`] names a timeline and an epoch. One timeline
//!   *follows* another's epoch if its later work is ordered after that epoch.
//! - A resource is [*settled*](settled) on a stream while further uses there need no tracking.
//! - A [`Routine`] is a submission that is repeated, such as a graph's replay. Its
//!   [*standing*](standing) uses cover all its runs.
//!
//! [`locks`] has the order in which locks are taken.

mod locked;
pub(crate) mod locks;
mod record;
pub(crate) mod release;
mod resource;
mod routine;
pub(crate) mod scope;
mod settled;
mod standing;
mod submit;
mod timeline;
mod watch;
mod zones;

pub(crate) use locked::INLINE_ACCESSES;
pub use locks::{Lock, LockGuard};
pub(crate) use locks::{Rank, holds_from, lock, lock_as};
pub(crate) use record::Use;
pub use resource::{Access, Resource};
pub(crate) use resource::{HostClaim, Owner, Reach, Touch, Tracked};
pub(crate) use routine::Routine;
pub(crate) use submit::submit;
pub(crate) use timeline::{Fence, Timeline};
pub use watch::Watch;
pub use zones::Lending;
