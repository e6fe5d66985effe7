//! What the tests need beyond the example: ways to keep, drop and fail, and a look at the pool.

use pyo3::prelude::*;

#[pymodule(submodule)]
pub(crate) mod probes {
    use std::time::Duration;
    use std::{io, thread};

    use cuda_array::{Array, Error, ErrorKind, Result, Stream, python};
    use pyo3::prelude::*;

    /// An argument that outlives its call.
    #[pyclass(frozen)]
    struct Kept(Array<f32>);

    #[pymethods]
    impl Kept {
        #[new]
        fn new(x: Array<f32>) -> Self {
            Self(x)
        }

        fn copy(&self) -> Result<Array<f32>> {
            self.0.copy()
        }
    }

    /// Scales `x` in place, and returns it.
    #[pyfunction]
    fn scale_and_return(x: Array<f32>, factor: f32) -> Result<Array<f32>> {
        x.mul_assign(factor).map(|()| x)
    }

    /// Builds `2 * x`, fills `target` with zeros, and only then evaluates.
    #[pyfunction]
    fn double_and_clear(x: Array<f32>, target: Array<f32>) -> Result<Array<f32>> {
        let doubled = &x * 2.0;
        target.assign(0.0)?;
        doubled.eval()
    }

    /// A copy of `x` that is made on a new stream.
    #[pyfunction]
    fn copy_on_another_stream(x: Array<f32>) -> Result<Array<f32>> {
        x.to_stream(&Stream::new(x.stream().context())?)
    }

    /// On a new stream, adds `x` to `sum`. It returns both, after a result that is neither.
    #[pyfunction]
    fn add_on_another_stream(sum: Array<f32>, x: Array<f32>) -> Result<[Array<f32>; 3]> {
        let stream = Stream::new(x.stream().context())?;
        sum.on(&stream)?.add_assign(&x.on(&stream)?)?;
        Ok([Array::zeros(x.stream(), [0])?, sum, x])
    }

    /// Doubles `target` on one new stream, and then copies `x` on another.
    #[pyfunction]
    fn double_and_copy_apart(target: Array<f32>, x: Array<f32>) -> Result<Array<f32>> {
        let new_stream = || Stream::new(x.stream().context());
        target.on(&new_stream()?)?.mul_assign(2.0)?;
        x.on(&new_stream()?)?.copy()
    }

    /// Drops `x` on another thread, and waits for that with the interpreter's lock held.
    #[pyfunction]
    fn drop_on_a_thread(x: Array<f32>) {
        thread::scope(|scope| drop(scope.spawn(|| drop(x))));
    }

    /// Drops `x` in a callback of the driver's, and waits for that with the interpreter's lock held.
    #[pyfunction]
    fn drop_in_a_callback(x: Array<f32>) -> Result<()> {
        let stream = x.stream().clone();
        stream.then(move |_| drop(x))?;
        stream.synchronize()
    }

    /// Drops `x` on another thread, after the call has returned.
    #[pyfunction]
    fn drop_after(x: Array<f32>, seconds: f32) {
        thread::spawn(move || {
            thread::sleep(Duration::from_secs_f32(seconds));
            drop(x);
        });
    }

    /// Fails with an error of the kind with this name.
    #[pyfunction]
    fn fail(name: &str) -> Result<()> {
        use ErrorKind::*;
        let kinds = [
            Unavailable,
            Unsupported,
            InvalidArgument,
            InvalidState,
            NotFound,
            OutOfMemory,
            Compile,
            Sticky,
            Numerical,
            Timeout,
            Io,
            Other,
        ];
        match kinds.into_iter().find(|kind| format!("{kind:?}") == name) {
            Some(kind) => Err(Error::new(kind, "as asked")),
            None => Err(Error::from(io::Error::from(io::ErrorKind::NotFound)).during(name)),
        }
    }

    /// The bytes of the first GPU's pool: those in use, and those that it holds of the device.
    #[pyfunction]
    fn pool_bytes() -> Result<(usize, usize)> {
        let stats = python::stream(0)?.context().pool().stats()?;
        Ok((stats.in_use, stats.reserved))
    }
}
