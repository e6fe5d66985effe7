//! Generators, and the one way to fill a span from one.

use std::sync::Mutex;

use bytemuck::Pod;
use cuda_sys::Library;
use cuda_sys::v12_9::curand::{Api, curandGenerator_t, curandRngType_t as Type};

use super::set_up::SetUp;
use super::tables::DIMENSIONS;
use crate::error::ensure;
use crate::handle::Raw;
use crate::order::{Rank, lock_as, scope};
use crate::{Context, Resource, Result, Span, Stream, vendor};

/// The most numbers in one call. It keeps cuRAND's counts within 32 bits, and temporaries small.
const PIECE: usize = 1 << 28;

/// A pseudo-random generator's algorithm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// Philox 4x32-10, which is counter-based and so the quickest to start.
    #[default]
    Philox,
    /// XORWOW, cuRAND's own default.
    #[doc(alias = "XORWOWRandomNumberGenerator")]
    Xorwow,
    /// L'Ecuyer's MRG32k3a.
    #[doc(alias = "MRG32k3aRandomNumberGenerator")]
    Mrg32k3a,
    /// The Mersenne Twister for GPUs. It does not support [offsets](Generator::set_offset).
    Mtgp32,
    /// The Mersenne Twister, in cuRAND's own order. It does not support offsets.
    Mt19937,
}

/// A quasi-random sequence: Sobol' points of 32 or 64 bits, scrambled or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Sequence {
    /// Points of 32 bits.
    Sobol32,
    /// Points of 32 bits, scrambled by fixed constants.
    ScrambledSobol32,
    /// Points of 64 bits.
    Sobol64,
    /// Points of 64 bits, scrambled by fixed constants.
    ScrambledSobol64,
}

/// A source of random numbers. Clones share the state. The same seed and the same calls give the
/// same numbers. The [module's page](super) has an example.
///
/// Any stream can draw from a generator, and draws run in the order in which they were submitted. A
/// span may have any length and start anywhere. Drawing inside a capture is an error, since cuRAND
/// keeps its position on the host and each replay would repeat the numbers. The first draw after
/// setting a seed or an offset waits for the whole device.
#[derive(Clone, Debug)]
#[doc(alias = "curandGenerator_t", alias = "curandDestroyGenerator")]
pub struct Generator(Resource<State>);

#[derive(Debug)]
struct State {
    raw: Raw<curandGenerator_t>,
    kind: Type,
    /// `None` for a pseudo-random generator.
    dimensions: Option<usize>,
    /// Held for a whole fill, and while the settings change.
    turn: Mutex<Prepared>,
}

/// What cuRAND has set up on the device.
#[derive(Debug, Default)]
struct Prepared {
    /// Whether the generator's state is set up. cuRAND does that in the first draw after a new seed
    /// or offset, and waits for the device.
    state: bool,
    poisson_mean: f64,
}

impl Drop for State {
    fn drop(&mut self) {
        // SAFETY: the generator is ours, its work has finished, and its context is bound.
        let _ = Api::get().map(|api| unsafe { api.curandDestroyGenerator(self.raw.get()) });
    }
}

/// What a distribution asks of a fill.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Needs {
    Nothing,
    /// Pseudo-random normals are made two at a time.
    Pairs,
    /// cuRAND rewrites a table on the device for each new Poisson mean.
    Table(f64),
}

impl Generator {
    fn create(context: &Context, kind: Type, dimensions: Option<usize>) -> Result<Self> {
        // cuRAND's tables on a device are shared by all generators there, whatever their context.
        vendor::check_primary(context, Library::Curand)?;
        let mut raw = std::ptr::null_mut();
        // SAFETY: only a local is written.
        let mut create = || unsafe { curand!(curandCreateGenerator(&mut raw, kind)) };
        context.with_current(|| context.allocating(0, &mut create))?;
        let state = State { raw: Raw::new(raw), kind, dimensions, turn: Mutex::default() };
        Ok(Self(Resource::new(context, state)))
    }

    /// A pseudo-random generator. To seed again, make another.
    ///
    /// # Errors
    /// If cuRAND is missing, if memory runs out, or if the context is not the primary one.
    #[doc(alias = "curandCreateGenerator", alias = "curandSetPseudoRandomGeneratorSeed")]
    pub fn new(context: &Context, algorithm: Algorithm, seed: u64) -> Result<Self> {
        let kind = match algorithm {
            Algorithm::Philox => Type::CURAND_RNG_PSEUDO_PHILOX4_32_10,
            Algorithm::Xorwow => Type::CURAND_RNG_PSEUDO_XORWOW,
            Algorithm::Mrg32k3a => Type::CURAND_RNG_PSEUDO_MRG32K3A,
            Algorithm::Mtgp32 => Type::CURAND_RNG_PSEUDO_MTGP32,
            Algorithm::Mt19937 => Type::CURAND_RNG_PSEUDO_MT19937,
        };
        let new = Self::create(context, kind, None)?;
        // SAFETY: the generator is alive, and nobody else has it.
        context.with_current(|| unsafe {
            curand!(curandSetPseudoRandomGeneratorSeed(new.0.raw.get(), seed))
        })?;
        Ok(new)
    }

    /// A quasi-random generator of points with this many coordinates. A fill holds a whole number
    /// of points: all their first coordinates, then all their second coordinates, and so on.
    ///
    /// # Errors
    /// If `dimensions` is outside 1 to 20,000, or as for [`new`](Self::new).
    #[doc(
        alias = "curandSetQuasiRandomGeneratorDimensions",
        alias = "Sobol32RandomNumberGenerator"
    )]
    pub fn quasi(context: &Context, sequence: Sequence, dimensions: usize) -> Result<Self> {
        ensure!(
            (1..=DIMENSIONS).contains(&dimensions),
            InvalidArgument,
            "a Sobol' sequence has 1 to {DIMENSIONS} dimensions, not {dimensions}"
        );
        let kind = match sequence {
            Sequence::Sobol32 => Type::CURAND_RNG_QUASI_SOBOL32,
            Sequence::ScrambledSobol32 => Type::CURAND_RNG_QUASI_SCRAMBLED_SOBOL32,
            Sequence::Sobol64 => Type::CURAND_RNG_QUASI_SOBOL64,
            Sequence::ScrambledSobol64 => Type::CURAND_RNG_QUASI_SCRAMBLED_SOBOL64,
        };
        let new = Self::create(context, kind, Some(dimensions))?;
        // SAFETY: the generator is alive, and nobody else has it.
        context.with_current(|| unsafe {
            curand!(curandSetQuasiRandomGeneratorDimensions(new.0.raw.get(), dimensions as u32))
        })?;
        Ok(new)
    }

    /// Moves to `offset` from the start of the sequence, counted in 32-bit words, or in points for
    /// a quasi-random generator. Workers that share a seed and start far apart, such as at
    /// `worker << 48`, draw different numbers.
    ///
    /// # Errors
    /// For a Mersenne Twister, or inside a capture.
    #[doc(alias = "curandSetGeneratorOffset", alias = "skip_ahead", alias = "skip_ahead_sequence")]
    pub fn set_offset(&self, offset: u64) -> Result<()> {
        scope::check_may_wait("setting a generator's offset")?;
        let mut prepared = lock_as(Rank::Turn, &self.0.turn);
        prepared.state = false;
        // SAFETY: the generator is alive, and the lock excludes other threads.
        let set = || unsafe { curand!(curandSetGeneratorOffset(self.0.raw.get(), offset)) };
        self.0.context().with_current(set)
    }

    /// For a quasi-random generator, the size in bytes of the only words that it can make.
    pub(super) fn word_size(&self) -> Option<usize> {
        let wide = [Type::CURAND_RNG_QUASI_SOBOL64, Type::CURAND_RNG_QUASI_SCRAMBLED_SOBOL64];
        self.0.dimensions.map(|_| if wide.contains(&self.0.kind) { 8 } else { 4 })
    }

    /// Fills `target` with calls of `generate`, each given an address and a count that it may write.
    #[inline]
    pub(super) fn fill<T: Pod>(
        &self,
        gpu: &Stream,
        target: &Span<T>,
        needs: Needs,
        generate: impl Fn(curandGenerator_t, u64, usize) -> Result<()>,
    ) -> Result<()> {
        scope::check_may_wait("drawing from a cuRAND generator")?;
        let piece_len = piece_len(target.len(), self.0.dimensions)?;
        if target.is_empty() {
            return Ok(());
        }
        let group = if needs == Needs::Pairs && self.0.dimensions.is_none() { 2 } else { 1 };
        // cuRAND's kernels store up to four numbers at once. Every piece is aligned as the first is.
        let is_aligned = (target.as_raw() as usize).is_multiple_of(4 * size_of::<T>());
        let fits = |len: usize| is_aligned && len.is_multiple_of(group);
        let last_len = (target.len() - 1) % piece_len + 1;
        let longest_unfit = if is_aligned { last_len } else { target.len().min(piece_len) };
        // Allocate before taking the lock, under which no trim hook could free memory.
        // SAFETY: each part is filled before it is read.
        let spare = (!fits(last_len))
            .then(|| unsafe { gpu.uninit::<T>(longest_unfit.next_multiple_of(group)) })
            .transpose()?;
        let (mut prepared, context) = (lock_as(Rank::Turn, &self.0.turn), gpu.context());
        let new_mean = match needs {
            Needs::Table(mean) if mean != prepared.poisson_mean => Some(mean),
            _ => None,
        };
        let sets_up = !prepared.state || new_mean.is_some();
        let set_up = sets_up.then(|| SetUp::begin(context, new_mean.is_some())).transpose()?;
        let poisson_mean = new_mean.unwrap_or(prepared.poisson_mean);
        // Until this fill has succeeded, what is on the device is unknown.
        *prepared = Prepared::default();
        let raw = self.0.raw.get();
        let draw = |span: &Span<T>| {
            let enqueue = |stream| {
                // SAFETY: the generator is alive, and the lock excludes other threads.
                unsafe { curand!(curandSetStream(raw, stream)) }?;
                generate(raw, span.as_raw(), span.len())
            };
            gpu.submit(&[self.0.write(), span.write()], |stream| match &set_up {
                Some(set_up) => set_up.enqueue(stream, enqueue),
                None => enqueue(stream),
            })
        };
        let fill_piece = |piece: &Span<T>| match &spare {
            Some(spare) if !fits(piece.len()) => {
                draw(&spare.slice(..piece.len().next_multiple_of(group))?)?;
                gpu.copy(&spare.slice(..piece.len())?, piece)
            }
            _ => draw(piece),
        };
        match target.len() {
            len if len <= piece_len => fill_piece(target)?,
            _ => target.chunks(piece_len)?.try_for_each(|piece| fill_piece(&piece))?,
        }
        *prepared = Prepared { state: true, poisson_mean };
        Ok(())
    }
}

/// How many of `len` numbers one call may make.
#[inline]
fn piece_len(len: usize, dimensions: Option<usize>) -> Result<usize> {
    let Some(dimensions) = dimensions.filter(|&dimensions| dimensions > 1) else {
        return Ok(PIECE);
    };
    ensure!(
        len.is_multiple_of(dimensions),
        InvalidArgument,
        "{len} numbers are not whole points of {dimensions} dimensions"
    );
    // Each coordinate's numbers lie together, so such a fill cannot be split.
    let most = i32::MAX as usize;
    ensure!(len <= most, InvalidArgument, "a fill of points holds up to {most} numbers, not {len}");
    Ok(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fill_is_split_only_between_pairs_and_never_across_dimensions() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let (len, dimensions) = (random.usize(..) >> random.u32(28..64), random.usize(2..6));
            match piece_len(len, Some(dimensions)) {
                Ok(piece) => assert!(len % dimensions == 0 && len <= piece && piece < 1 << 31),
                Err(_) => assert!(len % dimensions != 0 || len >= 1 << 31),
            }
            assert!(piece_len(len, None).is_ok_and(|piece| piece % 4 == 0 && piece < 1 << 31));
        }
    }
}
