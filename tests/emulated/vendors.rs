//! What NVIDIA's libraries are given, as stand-ins for them see it.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;
use std::sync::{Barrier, Mutex};
use std::time::Duration;

use cuda_emulator::Config;
use cuda_safe::ErrorKind::InvalidState;
use cuda_safe::blas::Matrix;
use cuda_safe::nccl::{Communicator, UniqueId};
use cuda_safe::sparse::{Csr, Diagonal, Part, solve_qr, spmm, spmv, spsm};
use cuda_safe::sys::v12_9::driver::Api;
use cuda_safe::sys::{Library, Loaded};
use cuda_safe::{Address, Launch, Result, Stream};

use crate::on;
use support::{kernel, refused};

/// Installs a library in which each function that `special` does not give succeeds and does nothing.
fn stand_in(library: Library, special: fn(&str) -> Option<*mut c_void>) {
    extern "C" fn succeed() -> u32 {
        0
    }
    let resolve =
        move |name: &CStr| NonNull::new(special(name.to_str().ok()?).unwrap_or(succeed as *mut _));
    // SAFETY: in C's calling convention, a function may leave its arguments unread.
    library.install(unsafe { Loaded::from_resolver("stand-in", resolve) }).unwrap();
}

#[support::test_with_nvrtc]
fn cusparse_sees_only_addresses_that_are_multiples_of_16() {
    static SEEN: Mutex<Vec<u64>> = Mutex::new(Vec::new());
    fn note(addresses: &[u64]) -> u32 {
        SEEN.lock().unwrap().extend(addresses);
        0
    }
    extern "C" fn vector(_: usize, _: i64, values: u64) -> u32 {
        note(&[values])
    }
    extern "C" fn dense(_: usize, _: i64, _: i64, _: i64, values: u64) -> u32 {
        note(&[values])
    }
    extern "C" fn csr(_: usize, _: i64, _: i64, _: i64, a: u64, b: u64, c: u64) -> u32 {
        note(&[a, b, c])
    }
    #[allow(clippy::too_many_arguments, reason = "cuSOLVER's function has them")]
    extern "C" fn qr(
        _: usize,
        _: i32,
        _: i32,
        _: usize,
        values: u64,
        _: u64,
        _: u64,
        b: u64,
        _: f32,
        _: i32,
        x: u64,
    ) -> u32 {
        note(&[values, b, x])
    }
    on(Config::default(), |gpu| {
        stand_in(Library::Cusparse, |name| match name {
            "cusparseCreateDnVec" => Some(vector as *mut _),
            "cusparseCreateDnMat" => Some(dense as *mut _),
            "cusparseCreateCsr" => Some(csr as *mut _),
            _ => None,
        });
        stand_in(Library::Cusolver, |name| name.ends_with("csrlsvqr").then_some(qr as *mut _));
        let (offsets, columns) = (gpu.upload(&[0, 1, 2])?, gpu.upload(&[0, 1])?);
        let numbers: Vec<_> = (0..9u8).map(f32::from).collect();
        for skip in 0..4 {
            let [values, input, output] = [(); 3].map(|()| gpu.upload(&numbers).unwrap());
            let a = Csr::new(&gpu, [2, 2], &offsets, &columns, &values.slice(skip + 1..skip + 3)?)?;
            let (x, y) = (input.slice(skip..skip + 2)?, output.slice(skip..skip + 2)?);
            let (from, to) = (input.slice(skip..)?, output.slice(skip..)?);
            let (b, c) = (Matrix::row_major(&from, 2, 2)?, Matrix::strided(&to, [2, 2], [1, 3])?);
            spmv(&gpu, 1.0, &a, &x, 1.0, &y)?;
            spmm(&gpu, 1.0, &a, b, 1.0, c)?;
            spsm(&gpu, &a, Part::Lower, Diagonal::Unit, b, c)?;
            solve_qr(&gpu, &a, 0.0, &x, &y)?;
            // The stand-ins compute nothing, so the output comes back from its copy as it went in.
            assert_eq!(output.to_vec()?, numbers);
            let seen = std::mem::take(&mut *SEEN.lock().unwrap());
            assert!(seen.len() == 18 && seen.iter().all(|at| at % 16 == 0), "{skip}: {seen:x?}");
            assert_eq!(seen.contains(&y.as_raw()), skip == 0);
        }
        Ok(())
    });
}

/// Has two ranks begin to `join`, and then a kernel of each use a buffer of the other, as NCCL's do.
#[track_caller]
fn ranks_reach_each_other(join: fn(&[Stream; 2]) -> Result<()>) {
    extern "C" fn fail_together() -> u32 {
        static BOTH: Barrier = Barrier::new(2);
        BOTH.wait();
        5
    }
    extern "C" fn last_error() -> *const c_char {
        c"no network".as_ptr()
    }
    on(Config::default(), |first| {
        stand_in(Library::Nccl, |name| match name {
            "ncclCommInitRankConfig" => Some(fail_together as *mut _),
            "ncclGetLastError" => Some(last_error as *mut _),
            _ => None,
        });
        let gpus = [first, Stream::on_device(1)?];
        let buffers = [gpus[0].full(1, 10u32)?, gpus[1].full(1, 20u32)?];
        refused(join(&gpus), InvalidState, &["no network"]);
        for (own, other) in [(0, 1), (1, 0)] {
            let (gpu, peer) = (&gpus[own], &gpus[other]);
            peer.synchronize()?;
            let enable = Api::get()?;
            // SAFETY: both contexts are alive, and the buffer is idle until the kernel has ended.
            unsafe {
                gpu.context().with_current(|| {
                    Ok(enable.cuCtxEnablePeerAccess(peer.context().as_raw(), 0)?.result()?)
                })?;
                let arguments = (Address(buffers[other].as_raw()), 1usize);
                gpu.launch(&kernel(gpu, "increment"), Launch::new(1, 1), arguments)?;
            }
            gpu.synchronize()?;
        }
        assert_eq!([buffers[0].to_vec()?, buffers[1].to_vec()?], [[11], [21]]);
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn ranks_that_are_made_together_reach_each_others_pools() {
    ranks_reach_each_other(|gpus| Communicator::all(gpus, Duration::MAX).map(drop));
}

#[support::test_with_nvrtc]
fn ranks_that_join_from_their_own_threads_reach_each_others_pools() {
    ranks_reach_each_other(|gpus| {
        let id = UniqueId::new()?;
        let join = |rank: usize| Communicator::new(&gpus[rank], &id, rank, 2, Duration::MAX);
        std::thread::scope(|scope| {
            scope.spawn(|| join(1));
            join(0).map(drop)
        })
    });
}

#[test]
fn idle_handles_are_reused_until_the_pool_is_trimmed() {
    on(Config::default(), |gpu| {
        let (context, faults) = (gpu.context(), cuda_emulator::Faults::new());
        let use_handle = |stream: &Stream| cuda_safe::blas::with_handle(stream, &[], |_| Ok(()));
        let counts = || ["cublasCreate_v2", "cublasDestroy_v2"].map(|call| faults.count(call));
        for _ in 0..2 {
            use_handle(&Stream::new(context)?)?;
            context.synchronize()?;
        }
        assert_eq!(counts(), [1, 0]);
        // One handle is still a stream's, and another is idle.
        use_handle(&gpu).and_then(|()| use_handle(&Stream::new(context)?))?;
        context.pool().trim()?;
        assert_eq!(counts(), [2, 2]);
        use_handle(&gpu)?;
        assert_eq!(counts(), [3, 2]);
        Ok(())
    });
}
