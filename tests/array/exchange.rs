//! DLPack and `ndarray`.

use std::ffi::c_void;
use std::ptr::null;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use cuda_array::ErrorKind::{InvalidArgument, InvalidState, Unsupported};
use cuda_array::dlpack::{Abi, Tensor, stream_number};
use cuda_array::ndarray::{self, Ix1, Ix3, IxDyn, s};
use cuda_array::{Array, Complex, Element, Result, Stream, bf16, f16, idx};
use cuda_safe::Buffer;
use cuda_safe::sys::v12_9::driver::Api;

use support::{alone, gpu, hold, private_gpu, refused, sibling, slow};

/// `DLManagedTensorVersioned`, as a C library would declare it.
#[repr(C)]
struct Managed {
    version: [u32; 2],
    deletions: *const AtomicUsize,
    deleter: Option<unsafe extern "C" fn(*mut Managed)>,
    flags: u64,
    data: u64,
    device: [i32; 2],
    ndim: i32,
    code_and_bits: [u8; 2],
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// Another library, which holds the numbers 0 to 11.
struct Producer {
    memory: Buffer<i32>,
    deletions: Arc<AtomicUsize>,
}

impl Producer {
    fn new(stream: &Stream) -> Result<Self> {
        let memory = stream.upload(&Vec::from_iter(0..12))?;
        Ok(Self { memory, deletions: Arc::default() })
    }

    /// A tensor of shape `[3, 4]` on its stream, after `change`.
    fn lend<T: Element>(&self, change: impl FnOnce(&mut Managed)) -> Result<Array<T>> {
        unsafe extern "C" fn delete(tensor: *mut Managed) {
            // SAFETY: both are made below, and given up once.
            unsafe { Arc::from_raw(Box::from_raw(tensor).deletions) }.fetch_add(1, SeqCst);
        }
        let mut tensor = Box::new(Managed {
            version: [1, 3],
            deletions: Arc::into_raw(Arc::clone(&self.deletions)),
            deleter: Some(delete),
            flags: 0,
            data: self.memory.as_raw(),
            device: [2, 0],
            ndim: 2,
            code_and_bits: [0, 32],
            lanes: 1,
            shape: list(&[3, 4]),
            strides: null(),
            byte_offset: 0,
        });
        change(&mut tensor);
        // SAFETY: a tensor that is not refused lies in the buffer, which was written on that stream.
        unsafe {
            let tensor = Tensor::from_raw(Box::into_raw(tensor).cast(), Abi::Versioned)?;
            Array::from_dlpack(self.memory.stream(), tensor)
        }
    }

    fn deletions(&self) -> usize {
        self.deletions.load(SeqCst)
    }
}

fn list(numbers: &'static [i64]) -> *const i64 {
    numbers.as_ptr()
}

/// Looks at a tensor as a C library would, and deletes it.
fn consume<R>(tensor: Tensor, look: impl FnOnce(&Managed, &[i64], &[i64]) -> R) -> R {
    let raw = tensor.into_raw().cast::<Managed>();
    // SAFETY: the tensor is versioned, and is deleted after its last use.
    unsafe {
        let numbers = |list| std::slice::from_raw_parts(list, (*raw).ndim as usize);
        let seen = look(&*raw, numbers((*raw).shape), numbers((*raw).strides));
        (*raw).deleter.unwrap()(raw);
        seen
    }
}

/// Sets words by a call that the library knows nothing of.
fn foreign_fill(stream: &Stream, address: u64, value: u32, len: usize) -> Result<()> {
    // SAFETY: callers hold a tensor of that many words.
    let fill =
        || Ok(unsafe { Api::get()?.cuMemsetD32Async(address, value, len, stream.as_raw()) }?);
    stream.context().with_current(fill).map(|status| assert_eq!(status.0, 0))
}

#[support::test_with_nvrtc]
fn a_tensor_is_read_by_its_strides_and_offset() -> Result<()> {
    let producer = Producer::new(&gpu())?;
    let whole = producer.lend::<i32>(|_| ())?;
    assert_eq!((whole.shape(), whole.to_vec()?), (&[3, 4][..], Vec::from_iter(0..12)));
    assert!(whole.is_writable() && whole.as_raw() == producer.memory.as_raw());

    // The second is how CuPy writes -4.
    for strides in [list(&[-4, 2]), list(&[(1 << 62) - 4, 2])] {
        let view = producer.lend::<i32>(|tensor| {
            (tensor.shape, tensor.strides, tensor.byte_offset) = (list(&[3, 2]), strides, 36);
        })?;
        assert_eq!(view.to_vec()?, [9, 11, 5, 7, 1, 3]);
    }
    let single = producer.lend::<i32>(|t| (t.ndim, t.shape, t.byte_offset) = (0, null(), 28))?;
    assert_eq!((single.ndim(), single.item()?), (0, 7));
    let empty = producer.lend::<i32>(|t| (t.data, t.shape) = (0, list(&[0, 4])))?;
    assert_eq!((empty.shape(), empty.to_vec()?), (&[0, 4][..], vec![]));

    refused(producer.lend::<i32>(|t| t.flags = 1)?.assign(0), InvalidArgument, &["read-only"]);
    assert!(!producer.lend::<i32>(|t| t.strides = list(&[0, 1]))?.is_writable());
    Ok(())
}

#[test]
fn a_bad_tensor_is_refused_and_deleted() -> Result<()> {
    let producer = Producer::new(&gpu())?;
    let cases: [(fn(&mut Managed), _, _); 12] = [
        (|t| t.version = [2, 0], Unsupported, "DLPack 2.0"),
        (|t| t.code_and_bits = [2, 32], InvalidArgument, "holds float32, not int32"),
        (|t| t.code_and_bits = [10, 8], Unsupported, "code 10, 8 bits"),
        (|t| t.lanes = 4, Unsupported, "4 lanes"),
        (|t| t.device = [1, 0], InvalidArgument, "no CUDA GPU"),
        (|t| t.ndim = 33, InvalidArgument, "33 axes"),
        (|t| t.shape = null(), InvalidArgument, "null"),
        (|t| t.shape = list(&[3, -4]), InvalidArgument, "[3, -4]"),
        (|t| t.shape = list(&[1 << 40, 1 << 40]), InvalidArgument, "overflows"),
        (|t| t.strides = list(&[-1 << 60, -1 << 60]), InvalidArgument, "address space"),
        (|t| t.data = 0, InvalidArgument, "address space"),
        (|t| t.byte_offset = 2, InvalidArgument, "aligned"),
    ];
    for (earlier, (change, kind, word)) in cases.into_iter().enumerate() {
        refused(producer.lend::<i32>(change), kind, &[word]);
        assert_eq!(producer.deletions(), earlier + 1, "{word}");
    }
    // SAFETY: null is allowed.
    let nothing = unsafe { Tensor::from_raw(null::<c_void>().cast_mut(), Abi::Legacy) };
    refused(nothing, InvalidArgument, &["null"]);
    Ok(())
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "needs two devices")]
fn a_tensor_on_another_device_is_refused() -> Result<()> {
    let tensor = Producer::new(&gpu())?.lend::<i32>(|tensor| tensor.device = [2, 1]);
    refused(tensor, InvalidArgument, &["device 1", "device 0"]);
    Ok(())
}

#[test]
fn the_deleter_is_called_once_after_the_last_use() {
    alone(|| {
        let (gpu, other) = (gpu(), gpu());
        let producer = Producer::new(&gpu).unwrap();
        let row = producer.lend::<i32>(|_| ()).unwrap().slice(idx![1]).unwrap();
        let copy = other.zeros::<i32>(4).unwrap();
        gpu.synchronize().unwrap();
        let held = hold(&other);
        other.copy(&row.span().unwrap(), &copy).unwrap();
        drop(row);
        gpu.synchronize().unwrap();
        assert_eq!(producer.deletions(), 0);
        drop(held);
        other.synchronize().unwrap();
        assert_eq!((producer.deletions(), copy.to_vec().unwrap()), (1, vec![4, 5, 6, 7]));
    });
}

#[support::test_with_nvrtc]
fn other_streams_wait_for_the_producer() -> Result<()> {
    let gpu = gpu();
    let producer = Producer::new(&gpu)?;
    slow(&gpu)?;
    foreign_fill(&gpu, producer.memory.as_raw(), 5, 12)?;
    assert_eq!(producer.lend::<i32>(|_| ())?.on(&sibling(&gpu))?.to_vec()?, [5; 12]);
    Ok(())
}

/// Fills `len` elements from the one numbered `first`, on a new stream that is busy for a while.
fn fill_elsewhere(x: &Array<i32>, first: usize, len: usize, value: i32) -> Result<()> {
    let other = sibling(x.stream());
    slow(&other).and_then(|()| other.fill(&x.span()?.slice(first..first + len)?, value))
}

#[support::test_with_nvrtc]
fn imports_that_overlap_are_ordered_across_streams() -> Result<()> {
    let gpu = private_gpu();
    let producer = Producer::new(&gpu)?;
    let part = |first: u64, shape| {
        producer.lend::<i32>(|it| (it.byte_offset, it.ndim, it.shape) = (4 * first, 1, list(shape)))
    };
    let (front, back, whole) = (part(1, &[4])?, part(7, &[4])?, part(0, &[12])?);
    fill_elsewhere(&front, 0, 4, -1)?;
    fill_elsewhere(&whole, 4, 4, -2)?;
    fill_elsewhere(&back, 0, 2, -3)?;
    assert_eq!(front.to_vec()?, [-1, -1, -1, -2]);
    drop((front, back));
    assert_eq!(whole.to_vec()?, [0, -1, -1, -1, -2, -2, -2, -3, -3, 9, 10, 11]);

    // The work of an import that is gone counts too.
    fill_elsewhere(&whole, 0, 12, -4)?;
    drop(whole);
    assert_eq!(part(5, &[2])?.to_vec()?, [-4; 2]);
    gpu.context().synchronize()
}

#[support::test_with_nvrtc]
fn a_replay_is_ordered_against_an_import_that_came_after_its_capture() -> Result<()> {
    let gpu = private_gpu();
    let (producer, other) = (Producer::new(&gpu)?, sibling(&gpu));
    let span = producer.lend::<i32>(|_| ())?.span()?;
    let (graph, ()) = other.capture(|| other.fill(&span, 7))?;
    let later = producer.lend::<i32>(|_| ())?;
    for _ in 0..2 {
        fill_elsewhere(&later, 0, 12, 1)?;
        other.replay(&graph)?;
        assert_eq!(later.to_vec()?, [7; 12]);
    }
    gpu.context().synchronize()
}

#[support::test_with_nvrtc]
fn indices_that_another_library_has_are_checked_at_each_use() -> Result<()> {
    let gpu = private_gpu();
    let (x, indices) = (Array::<u8>::ones(&gpu, [2])?, Array::from_slice(&gpu, [1], &[1i64])?);
    // SAFETY: the tensor is our own, and was made for this stream.
    let back = unsafe { Array::from_dlpack(&gpu, indices.to_dlpack(Abi::Versioned, &gpu)?) }?;
    for (used, written) in [(&indices, &back), (&back, &indices)] {
        written.assign(1)?;
        assert_eq!(x.take(used).to_vec()?, [1]);
        written.assign(2)?;
        refused(x.take(used).eval(), InvalidArgument, &["index 2"]);
    }
    gpu.context().synchronize()
}

#[support::test_with_nvrtc]
fn an_array_is_ordered_against_an_import_of_its_export() -> Result<()> {
    let gpu = private_gpu();
    let x = Array::from_slice(&gpu, [4], &[0, 1, 2, 3])?;
    let tensor = x.slice(idx![1..])?.to_dlpack(Abi::Versioned, &gpu)?;
    // SAFETY: the tensor is our own, and was made for this stream.
    let back = unsafe { Array::<i32>::from_dlpack(&gpu, tensor) }?;
    fill_elsewhere(&x, 0, 2, 7)?;
    assert_eq!(back.to_vec()?, [7, 2, 3]);
    fill_elsewhere(&back, 2, 1, 8)?;
    assert_eq!(x.to_vec()?, [7, 7, 2, 8]);
    gpu.context().synchronize()
}

#[test]
fn every_type_has_its_code_and_comes_back() -> Result<()> {
    fn check<T: Element>(code_and_bits: [u8; 2]) -> Result<()> {
        let gpu = gpu();
        let x = Array::<T>::ones(&gpu, [2, 1])?;
        let seen =
            consume(x.to_dlpack(Abi::Versioned, &gpu)?, |t, _, _| (t.code_and_bits, t.lanes));
        assert_eq!(seen, (code_and_bits, 1));
        for abi in [Abi::Versioned, Abi::Legacy] {
            // SAFETY: the tensor is taken once, and both arrays are only read.
            let back = unsafe {
                let tensor = Tensor::from_raw(x.to_dlpack(abi, &gpu)?.into_raw(), abi)?;
                assert_eq!((tensor.dtype()?, tensor.device()?), (T::DTYPE, gpu.device()));
                Array::<T>::from_dlpack(&gpu, tensor)?
            };
            assert_eq!((back.shape(), back.to_vec()?), (x.shape(), x.to_vec()?));
        }
        Ok(())
    }
    macro_rules! check {
        ($($code:literal: $($type:ty),+;)+) => {
            $($(check::<$type>([$code, 8 * size_of::<$type>() as u8])?;)+)+
        };
    }
    check! {
        0: i8, i16, i32, i64; 1: u8, u16, u32, u64; 2: f16, f32, f64; 4: bf16;
        5: Complex<f32>, Complex<f64>; 6: bool;
    }
    Ok(())
}

#[test]
fn a_view_is_described_as_it_is() -> Result<()> {
    let gpu = gpu();
    let x = Array::<f32>::zeros(&gpu, [3, 4])?;
    let export = |view: Array<f32>| view.to_dlpack(Abi::Versioned, &gpu);
    consume(export(x.slice(idx![..;-1, 1..;2])?)?, |tensor, shape, strides| {
        assert_eq!((tensor.version, tensor.device, tensor.flags), ([1, 0], [2, 0], 0));
        assert_eq!(tensor.data + tensor.byte_offset, x.as_raw() + 36);
        assert_eq!([shape, strides], [[3, 2], [-4, 2]]);
    });
    consume(export(x.slice(idx![..0, ..;-1])?)?, |tensor, shape, strides| {
        assert_eq!((tensor.data, [shape, strides]), (0, [&[0, 4][..], &[4, 1]]));
    });
    consume(export(x.broadcast_to([2, 3, 4])?)?, |tensor, _, strides| {
        assert_eq!((tensor.flags, strides), (1, &[0, 4, 1][..]));
    });
    refused(x.read_only().to_dlpack(Abi::Legacy, &gpu), InvalidArgument, &["read-only", "legacy"]);
    refused(gpu.capture(|| export(x.view())), InvalidState, &["to_dlpack", "graph"]);
    // SAFETY: the number is not above 2.
    refused(unsafe { x.to_dlpack_numbered(Abi::Legacy, Some(0)) }, InvalidArgument, &["no stream"]);
    Ok(())
}

#[support::test_with_nvrtc]
fn the_consumer_comes_after_our_work_and_before_what_follows_the_deleter() -> Result<()> {
    let gpu = private_gpu();
    let (theirs, abi) = (sibling(&gpu), Abi::Versioned);
    // SAFETY: null is the legacy stream.
    let default = unsafe { Stream::borrow_raw(gpu.context(), std::ptr::null_mut(), ()) };
    assert_eq!(stream_number(&default), 1);
    for (consumer, is_numbered) in [(&theirs, false), (&theirs, true), (&default, true)] {
        let export = |x: &Array<u32>| match is_numbered {
            // SAFETY: the stream is alive.
            true => unsafe { x.to_dlpack_numbered(abi, Some(stream_number(consumer))) },
            false => x.to_dlpack(abi, consumer),
        };
        let overwrite = |tensor: &Managed, _: &[i64], _: &[i64]| {
            foreign_fill(consumer, tensor.data, 2, 2)?;
            slow(consumer).and_then(|()| foreign_fill(consumer, tensor.data, 3, 1))
        };
        slow(&gpu)?;
        let x = Array::full(&gpu, [3], 1)?;
        consume(export(&x)?, overwrite)?;
        assert_eq!(x.to_vec()?, [3, 2, 1]);

        let earlier = x.expr() + 10;
        let last_holder = export(&x)?;
        assert_eq!(earlier.to_vec()?, [13, 12, 11]);
        drop(x);
        consume(last_holder, overwrite)?;
        let reused = Array::full(&gpu, [3], 9u32)?;
        consumer.synchronize()?;
        assert_eq!(reused.to_vec()?, [9; 3]);
    }
    Ok(())
}

#[test]
fn a_tensor_keeps_our_memory_until_it_is_deleted() -> Result<()> {
    let gpu = private_gpu();
    let used = || gpu.synchronize().and_then(|()| Ok(gpu.context().pool().stats()?.in_use));
    let before = used()?;
    let tensor = Array::<u8>::zeros(&gpu, [1 << 20])?.to_dlpack(Abi::Legacy, &gpu)?;
    assert!(used()? >= before + (1 << 20));
    drop(tensor);
    assert_eq!(used()?, before);
    Ok(())
}

#[support::test_with_nvrtc]
fn an_ndarray_of_any_layout_goes_there_and_back() -> Result<()> {
    let gpu = gpu();
    let host = ndarray::Array::from_iter(0..24).into_shape_with_order((2, 3, 4)).unwrap();
    let row = host.slice(s![1, 2, ..]);
    let views = [
        host.view(),
        host.t(),
        host.view().permuted_axes([1, 0, 2]),
        host.slice(s![..;-1, 1.., ..;3]),
        host.slice(s![.., ..0, ..]),
        row.broadcast((2, 2, 4)).unwrap(),
    ];
    for view in views {
        let array = Array::from_ndarray(&gpu, &view)?;
        assert_eq!(array.to_vec()?, Vec::from_iter(view.iter().copied()));
        assert_eq!(array.to_ndarray::<Ix3>()?, view);
        assert_eq!(array.t().to_ndarray::<IxDyn>()?, view.t().into_dyn());
    }
    let single = Array::from_ndarray(&gpu, &ndarray::arr0(true))?;
    assert_eq!(single.to_ndarray()?, ndarray::arr0(true));
    refused(single.to_ndarray::<Ix1>(), InvalidArgument, &["shape []", "1 axes"]);
    Ok(())
}

#[test]
fn lent_memory_is_ordered_though_an_older_borrow_covers_it() -> Result<()> {
    let gpu = gpu();
    let (x, other) = (gpu.zeros::<u32>(8)?, sibling(&gpu));
    gpu.synchronize()?;
    // SAFETY: `x` outlives the work on both spans. The first has none, and `lend` orders the second's.
    let borrow = || unsafe { cuda_safe::Span::<u32>::borrow_raw(gpu.context(), x.as_raw(), 8, ()) };
    let (_older, _lending) = (borrow()?, x.lend());
    let newer = borrow()?;
    support::slow(&gpu)?;
    gpu.fill(&x, 1)?;
    other.fill(&newer, 2)?;
    assert_eq!(gpu.download(&x)?, [2; 8]);
    Ok(())
}
