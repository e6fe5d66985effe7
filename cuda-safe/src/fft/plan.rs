//! Plans with their element types.

use std::marker::PhantomData;

use super::raw::{Direction, Key, RawPlan, copy_of};
use super::shape::Kind;
use super::{Callback, PlanCache, Shape, Signal, spectrum};
use crate::error::error;
use crate::{Context, Resource, Result, Span, Stream};

/// A transform from elements of `I` to elements of `O`, ready to run. Clones refer to the same
/// plan. The [module's page](super) has an example.
///
/// | Plan | Runs |
/// |---|---|
/// | `Plan<Complex<R>, Complex<R>>` | `forward` and `inverse` |
/// | `Plan<R, Complex<R>>` | `forward` |
/// | `Plan<Complex<R>, R>` | `inverse` |
///
/// Any number of streams can run one plan concurrently, since each run takes its work area from the
/// pool. To transform in place, pass the same memory as input and output, [cast](Span::cast) if
/// necessary. Data that is not aligned to a complex element goes through a temporary copy.
#[derive(Debug)]
#[doc(alias = "cufftHandle", alias = "get_fft_plan", alias = "cufftDestroy")]
pub struct Plan<I, O> {
    raw: Resource<RawPlan>,
    elements: PhantomData<fn(I) -> O>,
}

impl<I: Signal, O: Signal<Spectrum = I::Spectrum>> Plan<I, O> {
    #[inline]
    fn key(shape: &Shape) -> Result<Key> {
        let kind = match (I::IS_REAL, O::IS_REAL) {
            (false, false) => Kind::Complex,
            (true, false) => Kind::FromReal,
            (false, true) => Kind::ToReal,
            (true, true) => return Err(error!(InvalidArgument, "one side must be complex")),
        };
        Ok(Key { shape: *shape, kind, complex_size: size_of::<I::Spectrum>() })
    }

    fn of(raw: Resource<RawPlan>) -> Self {
        Self { raw, elements: PhantomData }
    }

    /// A new plan that is not cached. Making a plan takes milliseconds, and may wait for the whole
    /// device.
    ///
    /// # Errors
    /// If the steps do not fit the lengths, if both types are real, or if cuFFT is missing or
    /// refuses the sizes. Inside a capture, also if a length has a prime factor above 127.
    #[doc(alias = "cufftMakePlanMany64", alias = "cufftPlanMany")]
    #[doc(alias = "cufftPlan1d", alias = "cufftCreate")]
    pub fn new(context: &Context, shape: &Shape) -> Result<Self> {
        RawPlan::new(context, Self::key(shape)?, Vec::new()).map(Self::of)
    }

    /// The plan from the context's [`PlanCache`]. If the cache lacks it, the plan is made and
    /// added.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    #[inline]
    pub fn cached(context: &Context, shape: &Shape) -> Result<Self> {
        PlanCache::of(context)?.find_or_make(context, Self::key(shape)?).map(Self::of)
    }

    /// A plan that reads each input element with `load`, and writes each output element with
    /// `store`. The callbacks are compiled into the plan's kernels, which needs CUDA 12.8 or later
    /// and nvJitLink.
    ///
    /// # Safety
    /// Each callback has the signature that [`Callback`] gives for its type, and no data race. It
    /// touches nothing but the transform's own elements and its own data. It does not write the
    /// input, and uses its data only as that was declared. The data never overlaps an input or an
    /// output.
    ///
    /// # Errors
    /// As for [`new`](Self::new), or if a callback does not compile or link.
    #[doc(alias = "cufftXtSetJITCallback", alias = "set_cufft_callbacks")]
    pub unsafe fn with_callbacks(
        context: &Context,
        shape: &Shape,
        load: Option<&Callback>,
        store: Option<&Callback>,
    ) -> Result<Self> {
        let load = load.map(|callback| callback.compile::<I>(context, false));
        let store = store.map(|callback| callback.compile::<O>(context, true));
        let callbacks = load.into_iter().chain(store).collect::<Result<_>>()?;
        RawPlan::new(context, Self::key(shape)?, callbacks).map(Self::of)
    }
}

impl<I: Signal, O: Signal> Plan<I, O> {
    /// The least number of elements that an input must have.
    pub fn input_len(&self) -> usize {
        self.raw.geometry.input.extent
    }

    /// The least number of elements that an output must have.
    pub fn output_len(&self) -> usize {
        self.raw.geometry.output.extent
    }

    /// The size of the work area that each run needs.
    #[doc(alias = "cufftGetSize")]
    pub fn work_bytes(&self) -> usize {
        self.raw.work_bytes
    }

    /// Checks the spans' lengths, and calls `run` with the bytes that the transform covers. An
    /// empty batch skips the call.
    #[inline]
    fn with_bytes(
        &self,
        input: &Span<I>,
        output: &Span<O>,
        run: impl FnOnce(&Span<u8>, &Span<u8>) -> Result<()>,
    ) -> Result<()> {
        let checked = || {
            self.raw.geometry.input.check_fits("input", input.len())?;
            self.raw.geometry.output.check_fits("output", output.len())?;
            match self.output_len() {
                0 => Ok(()),
                len => run(&front(input, self.input_len())?, &front(output, len)?),
            }
        };
        checked()
            .map_err(|error| error.during(format_args!("FFT of {:?}", self.raw.key.shape.lens())))
    }
}

#[inline]
fn front<T: Signal>(span: &Span<T>, len: usize) -> Result<Span<u8>> {
    Ok(if span.len() == len { span.bytes() } else { span.slice(..len)?.bytes() })
}

impl<T: Signal> Plan<T, T::Spectrum> {
    /// Transforms with the factor `exp(-2πi jk/n)`, without waiting.
    ///
    /// # Errors
    /// If a span is too short, or the two overlap other than as a transform in place.
    #[doc(alias = "cufftExecC2C", alias = "cufftExecR2C", alias = "c2c")]
    #[doc(alias = "r2c", alias = "cufftXtExec")]
    pub fn forward(&self, gpu: &Stream, input: &Span<T>, output: &Span<T::Spectrum>) -> Result<()> {
        self.with_bytes(input, output, |input, output| {
            RawPlan::run(&self.raw, gpu, input, output, Direction::Forward)
        })
    }
}

impl<T: Signal> Plan<T::Spectrum, T> {
    /// Transforms with the factor `exp(2πi jk/n)`, without waiting.
    ///
    /// For a real output, this works on a copy of the input. Like NumPy, it ignores the parts of
    /// the input that no real signal's spectrum can have; see
    /// [`make_hermitian`](super::make_hermitian). A plan with callbacks does not remove those
    /// parts, and leaves that to the callbacks.
    ///
    /// # Errors
    /// As for [`forward`](Self::forward).
    #[doc(alias = "c2r")]
    pub fn inverse(&self, gpu: &Stream, input: &Span<T::Spectrum>, output: &Span<T>) -> Result<()> {
        if !T::IS_REAL {
            return self.inverse_overwriting(gpu, input, output);
        }
        self.with_bytes(input, output, |input, output| {
            let plan = &self.raw;
            let in_place = plan.is_in_place(input, output)?;
            let scratch = if in_place { input.clone() } else { copy_of(gpu, input)? };
            if plan.callbacks.is_empty() {
                spectrum::symmetrise(gpu, &plan.key, &plan.geometry.input, &scratch)?;
            }
            RawPlan::run(plan, gpu, &scratch, output, Direction::Inverse)
        })
    }

    /// Like [`inverse`](Self::inverse), but without the copy and the clean-up of the input, and so
    /// at cuFFT's own speed. For a real output, the input is overwritten with meaningless values,
    /// and the output is meaningful only if the input was a real signal's spectrum.
    ///
    /// # Errors
    /// As for [`forward`](Self::forward).
    #[doc(alias = "cufftExecC2R")]
    pub fn inverse_overwriting(
        &self,
        gpu: &Stream,
        input: &Span<T::Spectrum>,
        output: &Span<T>,
    ) -> Result<()> {
        self.with_bytes(input, output, |input, output| {
            RawPlan::run(&self.raw, gpu, input, output, Direction::Inverse)
        })
    }
}

impl<I, O> Clone for Plan<I, O> {
    fn clone(&self) -> Self {
        Self { raw: self.raw.clone(), elements: PhantomData }
    }
}
