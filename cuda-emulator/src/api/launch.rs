//! Launching kernels.

use super::errors::not_supported;
use super::function::{occupancy, parts};
use super::pointers::In;
use crate::device::{MAX_BLOCK, MAX_GRID, MULTIPROCESSORS};
use crate::driver::{
    Context, Driver, Function, Handle, Locked, Outcome, Stream, Work, code, ensure,
};
use crate::machine::{Kernel, Launch};
use cuda_sys::v12_9::driver::{
    CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as BUFFER_POINTER,
    CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as BUFFER_SIZE, CUlaunchAttributeID, CUlaunchConfig,
};

/// The two ways to pass arguments: a pointer to each one, or a packed buffer given through `extra`.
#[derive(Clone, Copy)]
struct Arguments {
    each: In<In<u8>>,
    extra: In<In<u8>>,
}

impl Arguments {
    fn pack(self, kernel: &Kernel) -> Outcome<Vec<u8>> {
        let mut bytes = vec![0; kernel.parameter_bytes()];
        if self.extra.is_null() {
            for (index, range) in kernel.parameters.iter().enumerate() {
                bytes[range.clone()]
                    .copy_from_slice(&self.each.at(index).get()?.list(range.len())?);
            }
            return Ok(bytes);
        }
        let (mut buffer, mut size) = (In::field(std::ptr::null()), 0);
        for option in (0..).step_by(2).map(|index| self.extra.at(index)) {
            match u32::try_from(option.get()?.address()) {
                Ok(0) => break,
                Ok(BUFFER_POINTER) => buffer = option.at(1).get()?,
                Ok(BUFFER_SIZE) => size = option.at(1).get()?.cast::<usize>().get()?,
                _ => return Err(code::INVALID_VALUE.into()),
            }
        }
        ensure(self.each.is_null() && size >= bytes.len(), code::INVALID_VALUE)?;
        buffer.list(bytes.len())
    }
}

struct Shape {
    grid: [u32; 3],
    block: [u32; 3],
    dynamic_shared: u32,
    is_cooperative: bool,
}

fn launch(
    driver: &mut Driver,
    handle: Handle<Function>,
    shape: Shape,
    stream: Handle<Stream>,
    arguments: Arguments,
) -> Outcome {
    let Shape { grid, block, dynamic_shared, is_cooperative } = shape;
    let (context, (_, stream_context)) = (driver.current()?, driver.stream(stream)?);
    let Context { device, heap, .. } = driver.context(context)?;
    let (device, heap, dynamic_shared) = (*device, heap.clone(), dynamic_shared as usize);
    let (function, module, kernel) = parts(driver, handle)?;
    ensure(function.context == context && stream_context == context, code::INVALID_HANDLE)?;
    if let Some(lacking) = &kernel.lacking {
        return Err(not_supported(format!("{} cannot run: {lacking}", function.label)));
    }
    let fits =
        |sizes: [u32; 3], limits: [u32; 3]| (0..3).all(|i| (1..=limits[i]).contains(&sizes[i]));
    ensure(fits(grid, MAX_GRID) && fits(block, MAX_BLOCK), code::INVALID_VALUE)?;
    let resident = occupancy(function, kernel, block.iter().product(), dynamic_shared);
    ensure(
        resident != 0 && kernel.required_block.is_none_or(|it| it == block),
        code::INVALID_VALUE,
    )?;
    let capacity = (resident * MULTIPROCESSORS) as usize;
    let blocks: u64 = grid.map(u64::from).iter().product();
    ensure(!is_cooperative || blocks <= capacity as u64, code::COOPERATIVE_LAUNCH_TOO_LARGE)?;
    let launch = Launch {
        program: module.program.clone(),
        kernel: function.kernel,
        device,
        grid,
        block,
        dynamic_shared,
        parameters: arguments.pack(kernel)?,
        capacity,
        is_cooperative,
        heap,
    };
    let (label, code) = (function.label.clone(), module.code.clone());
    driver.submit(stream, label, Work::Kernel { launch: launch.into(), code })
}

calls!(
    fn cuLaunchKernel(
        driver: &mut Locked,
        function: Handle<Function>,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        dynamic_shared: u32,
        stream: Handle<Stream>,
        each: In<In<u8>>,
        extra: In<In<u8>>,
    ) -> Outcome {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let shape = Shape { grid, block, dynamic_shared, is_cooperative: false };
        launch(driver, function, shape, stream, Arguments { each, extra })
    }

    fn cuLaunchCooperativeKernel(
        driver: &mut Locked,
        function: Handle<Function>,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        dynamic_shared: u32,
        stream: Handle<Stream>,
        each: In<In<u8>>,
    ) -> Outcome {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let shape = Shape { grid, block, dynamic_shared, is_cooperative: true };
        launch(
            driver,
            function,
            shape,
            stream,
            Arguments { each, extra: In::field(std::ptr::null()) },
        )
    }

    fn cuLaunchKernelEx(
        driver: &mut Locked,
        config: In<CUlaunchConfig>,
        function: Handle<Function>,
        each: In<In<u8>>,
        extra: In<In<u8>>,
    ) -> Outcome {
        let it = config.get()?;
        let (grid, block) =
            ([it.gridDimX, it.gridDimY, it.gridDimZ], [it.blockDimX, it.blockDimY, it.blockDimZ]);
        let mut shape =
            Shape { grid, block, dynamic_shared: it.sharedMemBytes, is_cooperative: false };
        for attribute in In::field(it.attrs).list(it.numAttrs as usize)? {
            match attribute.id {
                CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE => {
                    // SAFETY: the attribute's id says which member is in use.
                    shape.is_cooperative = unsafe { attribute.value.cooperative } != 0;
                }
                CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_IGNORE
                | CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PRIORITY
                | CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN
                | CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP
                // This attribute permits an overlap, but does not promise one.
                | CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
                | CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW
                | CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => {}
                _ => return Err(code::NOT_SUPPORTED.into()),
            }
        }
        launch(driver, function, shape, Handle::from_raw(it.hStream), Arguments { each, extra })
    }
);
