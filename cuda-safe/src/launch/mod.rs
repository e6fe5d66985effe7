//! Launching kernels.

mod args;
mod attributes;
mod list;
mod shape;
mod types;

use std::ffi::c_void;

pub use args::{Address, Args, KernelArg, KernelArgs, Reaches};
pub use attributes::ClusterScheduling;
pub use shape::{Dims, Launch};
pub(crate) use types::{Parameter, Pointer};

use self::shape::Resolved;
use crate::driver::cu;
use crate::driver::sys::{CUfunction, CUlaunchAttribute, CUlaunchConfig, CUstream};
use crate::order::submit;
use crate::{Kernel, Result, Stream};

impl Stream {
    /// Runs `kernel` without waiting for it. `args` is a tuple of up to 16 [`KernelArg`]s, or an
    /// [`Args`] list built at run time. A launch with no threads or no blocks is checked and then
    /// skipped.
    ///
    /// ```
    /// use cuda_safe::{Launch, Module, Stream};
    ///
    /// let gpu = Stream::on_device(0)?;
    /// let module = Module::compile(gpu.context(), "
    ///     __global__ void square(const int* x, int* y, size_t n) {
    ///         size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    ///         if (i < n) y[i] = x[i] * x[i];
    ///     }")?;
    /// let x = gpu.upload(&[1, 2, 3])?;
    /// let mut y = gpu.zeros::<i32>(3)?;
    /// // SAFETY: the kernel reads x[..n] and writes y[..n].
    /// unsafe { gpu.launch(&module.kernel("square")?, Launch::over(3), (&x, &mut y, x.len()))? };
    /// assert_eq!(y.to_vec()?, [1, 4, 9]);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// Running a kernel is never safe, since nothing checks its code:
    ///
    /// ```compile_fail,E0133
    /// fn run(gpu: &cuda_safe::Stream, kernel: &cuda_safe::Kernel) -> cuda_safe::Result<()> {
    ///     gpu.launch(kernel, cuda_safe::Launch::over(1), ())
    /// }
    /// ```
    ///
    /// # Safety
    /// - The kernel reads only the memory that the arguments name, writes only the memory that they
    ///   name as written, and has no data race of its own. Memory that it reaches through stored
    ///   pointers must be named with [`Reaches`].
    /// - The kernel may also use its module's variables. Launches that write a variable are ordered
    ///   against each other once [`Module::global`](crate::Module::global) has been called. The
    ///   kernel must not write a variable that was obtained with
    ///   [`Module::constant`](crate::Module::constant).
    /// - With [`Launch::programmatic`], the kernel waits for the previous kernel, as described
    ///   there.
    /// - Each argument has the type of its parameter. The launch checks the number and the sizes of
    ///   the arguments, the types of numbers and of pointers to numbers, and that each integer's
    ///   value fits. It checks only the size of a struct, and of any argument of an `extern "C"`
    ///   kernel that was compiled elsewhere. If such a kernel is in a cubin or fatbin and the
    ///   driver is older than 12.4, nothing can be checked.
    ///
    /// # Errors
    /// If an argument or the shape does not fit the kernel, or as for [`submit`](Self::submit). The
    /// stream stays usable. A fault inside the kernel is reported by a later call.
    #[inline]
    #[doc(alias = "cuLaunchKernel", alias = "cuLaunchKernelEx", alias = "prepared_async_call")]
    pub unsafe fn launch<'a>(
        &self,
        kernel: &'a Kernel,
        launch: Launch,
        args: impl KernelArgs<'a>,
    ) -> Result<()> {
        // SAFETY: by this function's contract.
        unsafe { self.launch_with(kernel, launch, &[], args) }
    }

    /// Like [`launch`](Self::launch), with raw driver attributes that [`Launch`] has no method for:
    /// events that a launch triggers, preferred clusters, or whatever a later driver adds.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch), and the attributes are valid for `cuLaunchKernelEx`.
    ///
    /// # Errors
    /// As for [`launch`](Self::launch), or if the driver refuses an attribute.
    #[inline(always)]
    #[doc(alias = "CUlaunchAttribute")]
    pub unsafe fn launch_with<'a>(
        &self,
        kernel: &'a Kernel,
        launch: Launch,
        attributes: &[CUlaunchAttribute],
        args: impl KernelArgs<'a>,
    ) -> Result<()> {
        let mut list = Args::new();
        // SAFETY: by this function's contract.
        args.add_to(&mut list)
            .and_then(|()| unsafe { self.launch_list(kernel, &launch, attributes, &mut list) })
            .map_err(|error| error.during(format_args!("launch of `{}`", kernel.name())))
    }

    /// # Safety
    /// As for [`launch_with`](Self::launch_with).
    unsafe fn launch_list<'a>(
        &self,
        kernel: &'a Kernel,
        launch: &Launch,
        raw_attributes: &[CUlaunchAttribute],
        args: &mut Args<'a>,
    ) -> Result<()> {
        if let Some(parameters) = kernel.parameters() {
            types::check(&args.arguments, parameters)?;
        }
        let Some(mut shape) = launch.resolve(kernel)? else { return Ok(()) };
        if !raw_attributes.is_empty() {
            shape.attributes.extend_from_slice(raw_attributes);
        }
        args.accesses.push(kernel.module().access());
        let (mut few, mut many) =
            ([std::mem::MaybeUninit::<*mut c_void>::uninit(); 16], Vec::new());
        let pointers = if args.arguments.len() <= few.len() {
            args.pointers().enumerate().for_each(|(index, pointer)| _ = few[index].write(pointer));
            few.as_mut_ptr().cast()
        } else {
            many.extend(args.pointers());
            many.as_mut_ptr()
        };
        // SAFETY: the accesses name the module, and all memory that the caller says the kernel
        // uses.
        submit(self.timeline(), &args.accesses, |stream| unsafe {
            enqueue(kernel.as_raw(), &shape, stream, pointers)
        })
    }
}

/// # Safety
/// As for `cuLaunchKernel`.
#[inline]
unsafe fn enqueue(
    function: CUfunction,
    shape: &Resolved,
    stream: CUstream,
    parameters: *mut *mut c_void,
) -> Result<()> {
    let &Resolved { grid: [gx, gy, gz], block: [bx, by, bz], shared_memory, .. } = shape;
    let no_extra = std::ptr::null_mut();
    if shape.attributes.is_empty() {
        // SAFETY: by this function's contract.
        return unsafe {
            cu!(cuLaunchKernel(
                function,
                gx,
                gy,
                gz,
                bx,
                by,
                bz,
                shared_memory,
                stream,
                parameters,
                no_extra
            ))
        };
    }
    let config = CUlaunchConfig {
        gridDimX: gx,
        gridDimY: gy,
        gridDimZ: gz,
        blockDimX: bx,
        blockDimY: by,
        blockDimZ: bz,
        sharedMemBytes: shared_memory,
        hStream: stream,
        attrs: shape.attributes.as_ptr().cast_mut(),
        numAttrs: shape.attributes.len() as u32,
    };
    // SAFETY: by this function's contract, and the attributes outlive the call.
    unsafe { cu!(cuLaunchKernelEx(&config, function, parameters, no_extra)) }
}
