//! Sharing memory and events between processes, inspecting pointers, and controlling a profiler.

mod ipc;
mod pointer;
mod profiler;

pub use ipc::{IpcEvent, IpcMemory};
pub use pointer::{MemoryKind, PointerInfo};
