//! A module's kernels, and what the driver knows of each.

use std::collections::HashMap;
use std::ffi::CStr;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use super::{Entry, names, symbol_text};
use crate::driver::sys::{CUfunction, CUfunction_attribute, CUresult};
use crate::driver::{self, cu, cu_get};
use crate::error::{Bytes, ensure};
use crate::handle::Raw;
use crate::launch::Parameter;
use crate::order::lock;
use crate::{CacheConfig, DeviceAttribute, Module, Result};

/// A `__global__` function, for [`Stream::launch`](crate::Stream::launch). A kernel keeps its
/// module loaded. Clones refer to the same kernel.
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// # let ptx = ".version 7.0\n.target sm_60\n.address_size 64\n.visible .entry idle() { ret; }";
/// # let module = unsafe { cuda_safe::Module::load(gpu.context(), ptx)? };
/// let idle = module.kernel("idle")?;
/// let best = idle.best_occupancy(0)?;
/// assert!(best.threads_per_block <= idle.max_threads_per_block());
/// // SAFETY: the kernel touches no memory.
/// unsafe { gpu.launch(&idle, cuda_safe::Launch::new(1, best.threads_per_block), ())? };
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "CUfunction", alias = "Function")]
pub struct Kernel {
    function: Arc<Function>,
    module: Module,
}

/// The state of one kernel. All its handles share this, since the driver's settings are per kernel.
struct Function {
    raw: Raw<CUfunction>,
    symbol: String,
    name: String,
    parameters: Option<Vec<Parameter>>,
    max_threads: usize,
    /// The bytes of dynamic shared memory that the driver now allows. The value only grows, and
    /// only while `raising` is locked.
    shared_memory: AtomicUsize,
    raising: Mutex<()>,
}

/// The kernels of a module that have been asked for.
#[derive(Default)]
pub(super) struct Functions {
    by_symbol: HashMap<String, Arc<Function>>,
    by_name: HashMap<String, Arc<Function>>,
}

/// A number that [`Kernel::attribute`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "CUfunction_attribute", alias = "function_attribute")]
pub enum KernelAttribute {
    /// The most threads that a block of the kernel can have.
    MaxThreadsPerBlock,
    /// Bytes of `__shared__` memory that the kernel declares.
    StaticSharedMemory,
    /// The most bytes of dynamic shared memory that a launch has needed, and at least the default.
    MaxDynamicSharedMemory,
    /// Bytes of constant memory.
    ConstantMemory,
    /// Bytes of local memory for each thread.
    LocalMemory,
    /// Registers for each thread.
    Registers,
    /// The architecture of the kernel's PTX: 90 for 9.0.
    PtxVersion,
    /// The architecture of the kernel's machine code.
    BinaryVersion,
    /// The preferred share of on-chip memory for shared memory in percent, or -1 for none.
    SharedMemoryCarveout,
}

impl KernelAttribute {
    fn raw(self) -> CUfunction_attribute {
        use CUfunction_attribute as A;
        match self {
            Self::MaxThreadsPerBlock => A::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
            Self::StaticSharedMemory => A::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
            Self::MaxDynamicSharedMemory => A::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            Self::ConstantMemory => A::CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES,
            Self::LocalMemory => A::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
            Self::Registers => A::CU_FUNC_ATTRIBUTE_NUM_REGS,
            Self::PtxVersion => A::CU_FUNC_ATTRIBUTE_PTX_VERSION,
            Self::BinaryVersion => A::CU_FUNC_ATTRIBUTE_BINARY_VERSION,
            Self::SharedMemoryCarveout => A::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
        }
    }
}

impl Module {
    /// The kernel called `name`, which need not be `extern "C"`. The forms `scale`, `ns::scale`,
    /// `scale<float>` and `scale(float*, int)` all work, if they match only one kernel. The module
    /// caches each name, so looking a kernel up before every launch costs little.
    ///
    /// In a cubin or fatbin that was compiled elsewhere, a driver before 12.4 finds a kernel only
    /// by its exact symbol, which for C++ is the mangled name.
    ///
    /// # Errors
    /// If no kernel or several have that name. The message lists them.
    #[doc(alias = "cuModuleGetFunction", alias = "get_function")]
    #[doc(alias = "cuModuleEnumerateFunctions")]
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        driver::api()?;
        let known = lock(&self.0.functions).by_name.get(name).cloned();
        let function = known.map_or_else(|| self.find(name), Ok)?;
        Ok(Kernel { function, module: self.clone() })
    }

    #[cold]
    fn find(&self, name: &str) -> Result<Arc<Function>> {
        let _bound = self.core().bind()?;
        let lowered = self.0.symbols.lowered(name);
        let entry = match self.entries()? {
            Some(entries) => {
                let all: Vec<_> = entries.iter().map(|entry| &*entry.symbol).collect();
                let symbol = names::find(lowered, &all)?;
                entries.iter().find(|entry| entry.symbol == symbol).cloned()
            }
            None => None,
        };
        let entry = entry.unwrap_or_else(|| Entry { symbol: lowered.into(), sizes: None });
        let Functions { by_symbol, by_name } = &mut *lock(&self.0.functions);
        let function = match by_symbol.get(&entry.symbol) {
            Some(function) => Arc::clone(function),
            None => self.function(entry).map_err(|e| e.during(format_args!("kernel `{name}`")))?,
        };
        by_symbol.insert(function.symbol.clone(), Arc::clone(&function));
        by_name.insert(name.into(), Arc::clone(&function));
        Ok(function)
    }

    /// All the module's kernels, if the compiler or the driver can list them.
    fn entries(&self) -> Result<Option<&[Entry]>> {
        if let Some(compiled) = &self.0.symbols.entries {
            return Ok(Some(compiled));
        }
        if let Some(listed) = self.0.listed.get() {
            return Ok(listed.as_deref());
        }
        let listed = self.listed_by_driver()?;
        Ok(self.0.listed.get_or_init(|| listed).as_deref())
    }

    fn listed_by_driver(&self) -> Result<Option<Vec<Entry>>> {
        if !driver::api()?.has(c"cuModuleEnumerateFunctions") {
            return Ok(None);
        }
        // SAFETY: the module is alive, the list has the length given, and names are C strings that
        // live as long as the module.
        unsafe {
            let count: u32 = cu_get!(cuModuleGetFunctionCount(_, self.as_raw()))?;
            let mut functions = vec![std::ptr::null_mut(); count as usize];
            if count > 0 {
                cu!(cuModuleEnumerateFunctions(functions.as_mut_ptr(), count, self.as_raw()))?;
            }
            let entries = functions.into_iter().map(|function| {
                let symbol = CStr::from_ptr(cu_get!(cuFuncGetName(_, function))?);
                Ok(Entry { symbol: symbol.to_string_lossy().into(), sizes: None })
            });
            entries.collect::<Result<_>>().map(Some)
        }
    }

    fn function(&self, Entry { symbol, sizes }: Entry) -> Result<Arc<Function>> {
        let text = symbol_text(&symbol)?;
        // SAFETY: the module is alive and keeps its function alive, and the name is a C string.
        let (raw, sizes, max_threads, shared_memory) = unsafe {
            let raw = cu_get!(cuModuleGetFunction(_, self.as_raw(), text.as_ptr()))?;
            let sizes = if sizes.is_some() { sizes } else { parameter_sizes(raw)? };
            let max_threads = attribute(raw, KernelAttribute::MaxThreadsPerBlock)?;
            (raw, sizes, max_threads, attribute(raw, KernelAttribute::MaxDynamicSharedMemory)?)
        };
        let signature = self.0.symbols.signature(&symbol);
        let (name, types) = signature.as_deref().and_then(names::split).unzip();
        // A parameter pack is demangled as one type, so the two lists may not line up.
        let types =
            types.filter(|types| sizes.as_ref().is_none_or(|sizes| sizes.len() == types.len()));
        let count = sizes.as_ref().map(Vec::len).or(types.as_ref().map(Vec::len));
        let parameter = |i: usize| {
            Parameter::new(
                sizes.as_ref().map(|sizes| sizes[i]),
                types.as_ref().map(|types| types[i]),
            )
        };
        Ok(Arc::new(Function {
            raw: Raw::new(raw),
            name: name.unwrap_or(&symbol).into(),
            parameters: count.map(|count| (0..count).map(parameter).collect()),
            symbol,
            max_threads: max_threads.max(1) as usize,
            shared_memory: AtomicUsize::new(shared_memory as usize),
            raising: Mutex::default(),
        }))
    }
}

/// # Safety
/// `function` is alive.
unsafe fn attribute(function: CUfunction, attribute: KernelAttribute) -> Result<i32> {
    // SAFETY: by this function's contract, and only a local is written.
    unsafe { cu_get!(cuFuncGetAttribute(_, attribute.raw(), function)) }
}

/// # Safety
/// `function` is alive.
unsafe fn parameter_sizes(function: CUfunction) -> Result<Option<Vec<usize>>> {
    if !driver::api()?.has(c"cuFuncGetParamInfo") {
        return Ok(None);
    }
    let mut sizes = Vec::new();
    loop {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: by this function's contract, and only locals are written.
        match unsafe { cu!(cuFuncGetParamInfo(function, sizes.len(), &mut offset, &mut size)) } {
            Ok(()) => sizes.push(size),
            Err(error) if error.is(CUresult::CUDA_ERROR_INVALID_VALUE) => return Ok(Some(sizes)),
            Err(error) => return Err(error),
        }
    }
}

impl Kernel {
    /// The driver's handle, which is valid while `self` lives.
    #[inline]
    pub fn as_raw(&self) -> CUfunction {
        self.function.raw.get()
    }

    /// The kernel's name in C++, without the parameters.
    #[doc(alias = "cuFuncGetName")]
    pub fn name(&self) -> &str {
        &self.function.name
    }

    /// The module that the kernel is in.
    #[inline]
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The most threads that a block can have, given the kernel's registers and launch bounds.
    #[inline]
    pub fn max_threads_per_block(&self) -> usize {
        self.function.max_threads
    }

    #[inline]
    pub(crate) fn parameters(&self) -> Option<&[Parameter]> {
        self.function.parameters.as_deref()
    }

    /// One of the kernel's properties, such as the number of registers that it uses.
    ///
    /// # Errors
    /// If the context is lost.
    #[doc(alias = "cuFuncGetAttribute", alias = "get_attribute")]
    pub fn attribute(&self, which: KernelAttribute) -> Result<i32> {
        let _bound = self.module.core().bind()?;
        // SAFETY: `self` keeps the function alive.
        unsafe { attribute(self.as_raw(), which) }
    }

    fn set_attribute(&self, which: KernelAttribute, value: i32) -> Result<()> {
        let _bound = self.module.core().bind()?;
        // SAFETY: `self` keeps the function alive.
        unsafe { cu!(cuFuncSetAttribute(self.as_raw(), which.raw(), value)) }
    }

    /// Asks for `percent` of the on-chip memory as shared memory. `None` leaves the choice to the
    /// driver.
    ///
    /// # Errors
    /// If `percent` is over 100.
    #[doc(alias = "cuFuncSetAttribute", alias = "set_attribute")]
    pub fn set_shared_memory_carveout(&self, percent: Option<u8>) -> Result<()> {
        let percent = percent.map_or(-1, i32::from);
        ensure!(percent <= 100, InvalidArgument, "a carve-out of {percent}% is over 100%");
        self.set_attribute(KernelAttribute::SharedMemoryCarveout, percent)
    }

    /// Sets the kernel's preference between L1 cache and shared memory.
    ///
    /// # Errors
    /// If the context is lost.
    #[doc(alias = "cuFuncSetCacheConfig")]
    pub fn set_cache_config(&self, config: CacheConfig) -> Result<()> {
        let _bound = self.module.core().bind()?;
        // SAFETY: `self` keeps the function alive.
        unsafe { cu!(cuFuncSetCacheConfig(self.as_raw(), config.raw())) }
    }

    /// Makes sure that launches may ask for `bytes` of dynamic shared memory.
    #[inline]
    pub(crate) fn allow_shared_memory(&self, bytes: usize) -> Result<()> {
        if bytes <= self.function.shared_memory.load(Ordering::Acquire) {
            return Ok(());
        }
        self.raise_shared_memory(bytes)
    }

    #[cold]
    fn raise_shared_memory(&self, bytes: usize) -> Result<()> {
        let device = self.module.core().device;
        let limit = device.attribute(DeviceAttribute::MaxSharedMemoryPerBlockOptin)? as usize;
        let declared = self.attribute(KernelAttribute::StaticSharedMemory)? as usize;
        ensure!(
            bytes <= limit.saturating_sub(declared),
            InvalidArgument,
            "{bytes} bytes of shared memory, and {declared} that the kernel declares, are more than \
             the {limit} ({}) that a block can have on {device}",
            Bytes(limit)
        );
        let _raising = lock(&self.function.raising);
        let bytes = bytes.max(self.function.shared_memory.load(Ordering::Acquire));
        self.set_attribute(KernelAttribute::MaxDynamicSharedMemory, bytes as i32)?;
        self.function.shared_memory.store(bytes, Ordering::Release);
        Ok(())
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel(`{}` on {})", self.name(), self.module.core().device)
    }
}
