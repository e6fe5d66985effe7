//! The objects that handles stand for, and the life of a context.

use super::capture::Frontier;
use super::{Driver, Handle, Locked, Outcome, Pool, code, thread};
use crate::machine::Program;
use crate::memory::{Allocation, Reach};
use crate::order::{Clock, Stamp};
use crate::{Report, ptx};
use cuda_sys::v12_9::driver::{CUfunc_cache, CUresult};
use std::collections::HashMap;
use std::ffi::CString;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

pub(crate) struct Device {
    /// The primary context's handle. It stays the same for the life of the process, even if the
    /// context is destroyed and made again.
    pub(crate) primary: Handle<Context>,
    pub(crate) primary_retains: usize,
    pub(crate) primary_flags: u32,
    pub(crate) default_pool: Option<Handle<Pool>>,
    /// The pool that `cuMemAllocAsync` uses in place of the default one, until that pool is
    /// destroyed.
    pub(crate) chosen_pool: Option<Handle<Pool>>,
    pub(crate) used: usize,
}

impl Default for Device {
    fn default() -> Self {
        let primary = Handle::fresh();
        Self {
            primary,
            primary_retains: 0,
            primary_flags: 0,
            default_pool: None,
            chosen_pool: None,
            used: 0,
        }
    }
}

/// By `CUlimit`, from the stack size to the persisting L2 size.
const DEFAULT_LIMITS: [usize; 7] = [1024, 8_650_752, 8 << 20, 2, 2048, 64, 0];

pub(crate) struct Context {
    pub(crate) device: usize,
    pub(crate) flags: u32,
    /// The sticky error. Once it is set, every call in the context fails with it.
    pub(crate) error: Option<CUresult>,
    pub(crate) limits: [usize; 7],
    pub(crate) cache_config: CUfunc_cache,
    /// The devices that may use the context's memory.
    pub(crate) reach: Reach,
    pub(crate) peers: Vec<Handle<Context>>,
    pub(crate) heap: Arc<AtomicUsize>,
    pub(crate) legacy: Handle<Stream>,
    pub(crate) per_thread: HashMap<usize, Handle<Stream>>,
}

pub(crate) struct Stream {
    pub(crate) context: Handle<Context>,
    /// Whether the stream synchronises with the legacy default stream.
    pub(crate) is_blocking: bool,
    pub(crate) is_default: bool,
    pub(crate) priority: i32,
    /// The work that the stream's next work must follow.
    pub(crate) clock: Clock,
    pub(crate) capture: Option<Frontier>,
}

impl Stream {
    pub(crate) fn new(context: Handle<Context>) -> Self {
        let clock = Clock::default();
        Self { context, is_blocking: true, is_default: true, priority: 0, clock, capture: None }
    }
}

pub(crate) struct Event {
    pub(crate) context: Handle<Context>,
    pub(crate) is_timed: bool,
    pub(crate) record: Record,
}

#[derive(Clone)]
pub(crate) enum Record {
    Never,
    Queued(Clock, Arc<Stamp>),
    Captured(Frontier),
}

pub(crate) struct Module {
    pub(crate) context: Handle<Context>,
    pub(crate) program: Arc<Program>,
    pub(crate) code: Arc<Allocation>,
    pub(crate) architecture: u32,
    pub(crate) functions: Vec<Handle<Function>>,
}

pub(crate) struct Function {
    pub(crate) context: Handle<Context>,
    pub(crate) module: Handle<Module>,
    pub(crate) kernel: usize,
    pub(crate) name: CString,
    /// The name that reports give to a launch of this kernel.
    pub(crate) label: Arc<str>,
    pub(crate) max_dynamic_shared: usize,
    pub(crate) carveout: i32,
}

/// Tells a caller why its PTX was refused.
pub(crate) type Log = Box<dyn Fn(&ptx::Error) + Send>;

pub(crate) struct Linker {
    pub(crate) log: Log,
    /// The inputs one after another, which is how the emulator takes a linked module.
    pub(crate) text: String,
    pub(crate) output: CString,
}

/// A cuBLAS handle.
pub(crate) struct Cublas {
    pub(crate) stream: Handle<Stream>,
    pub(crate) has_factors_on_device: bool,
    /// Stored, but has no effect.
    pub(crate) math_mode: u32,
}

impl Driver {
    pub(crate) fn device(&self, ordinal: i32) -> Outcome<usize> {
        let device = usize::try_from(ordinal).ok().filter(|&device| device < self.devices.len());
        Ok(device.ok_or(code::INVALID_DEVICE)?)
    }

    pub(crate) fn create_context(&mut self, handle: Handle<Context>, device: usize, flags: u32) {
        let context = Context {
            device,
            flags,
            error: None,
            limits: DEFAULT_LIMITS,
            cache_config: CUfunc_cache::CU_FUNC_CACHE_PREFER_NONE,
            reach: Reach::only(device),
            peers: Vec::new(),
            heap: Arc::new(DEFAULT_LIMITS[2].into()),
            legacy: self.streams.insert(Stream::new(handle)),
            per_thread: HashMap::new(),
        };
        self.contexts.insert_as(handle, context);
    }

    /// A context, whether or not it has failed.
    pub(crate) fn context(&mut self, handle: Handle<Context>) -> Outcome<&mut Context> {
        Ok(self.contexts.find(handle).ok_or(code::CONTEXT_IS_DESTROYED)?)
    }

    /// A context that has not failed.
    pub(crate) fn healthy(&mut self, handle: Handle<Context>) -> Outcome<&mut Context> {
        let context = self.context(handle)?;
        context.error.map_or(Ok(context), |error| Err(error.into()))
    }

    /// The thread's current context, which must not have failed.
    pub(crate) fn current(&mut self) -> Outcome<Handle<Context>> {
        let handle = thread::current_context().ok_or(code::INVALID_CONTEXT)?;
        self.healthy(handle).map(|_| handle)
    }

    pub(crate) fn current_context(&mut self) -> Outcome<&mut Context> {
        let handle = self.current()?;
        self.context(handle)
    }

    /// Publishes a report, and gives its context a sticky error.
    pub(crate) fn condemn(&mut self, context: Option<Handle<Context>>, report: Report) {
        if let Some(context) = context.and_then(|context| self.contexts.find(context)) {
            context.error.get_or_insert(report.code());
        }
        report.publish();
    }
}

impl Locked {
    /// Waits for a context's work, and then destroys it with all that it owns.
    pub(crate) fn destroy_context(&mut self, handle: Handle<Context>) -> Outcome {
        self.wait_for_context(handle);
        let context = self.contexts.remove(handle)?;
        for peer in context.peers {
            self.contexts
                .find(peer)
                .into_iter()
                .for_each(|peer| peer.reach.set(context.device, false));
        }
        self.streams.retain(|stream| stream.context != handle);
        self.events.retain(|event| event.context != handle);
        self.modules.retain(|module| module.context != handle);
        self.functions.retain(|function| function.context != handle);
        self.captures.retain(|capture| capture.context != handle);
        let owned = self.blocks.iter().filter(|(_, block)| block.context == Some(handle));
        let addresses: Vec<_> = owned.map(|(&address, _)| address).collect();
        self.free_all(addresses)
    }
}
