//! Random numbers inside a function.

use crate::random::Generator;
use crate::{Expr, device};

/// One point's own sequence of random numbers, which [`Generator::streams`] gives. Take it as
/// `mut rng: Random` or `rng: &mut Random`.
///
/// The generator is Philox4x32-10, and gives the same bits on the CPU.
///
/// ```
/// use cuda_array::device::{Random, Value};
/// use cuda_array::{Stream, device, random::Generator};
///
/// #[device]
/// fn throws_until_six(mut rng: Random) -> u32 {
///     let mut throws = 1;
///     while rng.below(6) != 5 { throws += 1; }
///     throws
/// }
///
/// let streams = Generator::new(&Stream::on_device(0)?, 7).streams([2000]);
/// let throws = throws_until_six::map(&streams);
/// assert!((throws.mean(..).item()? - 6.0).abs() < 0.5);
/// assert_eq!(throws.to_vec()?[9], throws_until_six(Random::download(&streams)?[9]));
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Random {
    key: u64,
    index: u64,
    /// How many blocks of four words have been drawn.
    blocks: u64,
    /// The unused words of the last block, starting from the lowest bits.
    low: u64,
    high: u64,
    words_left: u32,
}

#[device]
impl Random {
    /// The sequence with number `index` among those of `key`.
    pub fn new(key: u64, index: u64) -> Self {
        Self { key, index, blocks: 0, low: 0, high: 0, words_left: 0 }
    }

    fn draw_block(&mut self) {
        let (mut a, mut b) = (self.index as u32, (self.index >> 32) as u32);
        let (mut c, mut d) = (self.blocks as u32, (self.blocks >> 32) as u32);
        let (mut first_key, mut second_key) = (self.key as u32, (self.key >> 32) as u32);
        for _ in 0..10 {
            let (first, second) = (u64::from(a) * 0xd251_1f53, u64::from(c) * 0xcd9e_8d57);
            (a, b) = ((second >> 32) as u32 ^ b ^ first_key, second as u32);
            (c, d) = ((first >> 32) as u32 ^ d ^ second_key, first as u32);
            first_key = first_key.wrapping_add(0x9e37_79b9);
            second_key = second_key.wrapping_add(0xbb67_ae85);
        }
        (self.low, self.high) =
            (u64::from(b) << 32 | u64::from(a), u64::from(d) << 32 | u64::from(c));
        (self.blocks, self.words_left) = (self.blocks.wrapping_add(1), 4);
    }

    /// 32 random bits.
    pub fn next_u32(&mut self) -> u32 {
        if self.words_left == 0 {
            self.draw_block();
        }
        let word = self.low as u32;
        (self.low, self.high) = (self.low >> 32 | self.high << 32, self.high >> 32);
        self.words_left -= 1;
        word
    }

    /// 64 random bits.
    pub fn next_u64(&mut self) -> u64 {
        u64::from(self.next_u32()) | u64::from(self.next_u32()) << 32
    }

    /// A uniform integer in `0..end`, or 0 if `end` is 0. No value is likelier than another by more
    /// than one part in 2³².
    pub fn below(&mut self, end: u32) -> u32 {
        let low = (u64::from(self.next_u32()) * u64::from(end)) >> 32;
        ((u64::from(self.next_u32()) * u64::from(end) + low) >> 32) as u32
    }

    /// Uniform in [0, 1).
    pub fn uniform_f32(&mut self) -> f32 {
        (self.next_u32() >> 8) as f32 * (f32::EPSILON / 2.0)
    }

    /// Uniform in [0, 1).
    pub fn uniform_f64(&mut self) -> f64 {
        (self.next_u64() >> 11) as f64 * (f64::EPSILON / 2.0)
    }

    /// Standard normal, by Box and Muller's method.
    pub fn normal_f32(&mut self) -> f32 {
        let above_zero = (self.next_u32() as f32 + 0.5) / 4_294_967_296.0;
        (-2.0 * above_zero.ln()).sqrt() * (std::f32::consts::TAU * self.uniform_f32()).cos()
    }

    /// Standard normal, by Box and Muller's method.
    pub fn normal_f64(&mut self) -> f64 {
        (-2.0 * (1.0 - self.uniform_f64()).ln()).sqrt()
            * (std::f64::consts::TAU * self.uniform_f64()).cos()
    }
}

impl Generator {
    /// An independent sequence for each point of `shape`, for a `#[device]` function's parameter
    /// [`Random`]. It counts as one draw, and takes no memory.
    #[track_caller]
    pub fn streams(&self, shape: impl AsRef<[usize]>) -> RandomExprs {
        let index = super::flat_index(self.stream(), shape);
        // All fields need the same shape, so that they can be downloaded. Zeros that are computed
        // this way have that shape, and are still constants in the kernel.
        let zero = index.clone() ^ &index;
        let key = self.integers_inclusive(0, u64::MAX, []) | &zero;
        let words_left: Expr<u32> = zero.clone().cast();
        RandomExprs { key, index, blocks: zero.clone(), low: zero.clone(), high: zero, words_left }
    }
}
