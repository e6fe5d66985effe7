//! Turns a function of one lane's values into an operation on a warp.

use super::{Compute, Lane, Mask, Registers, Slot, lanes_of, per_lane};

/// Makes a warp operation from a cheap function. The function runs on all 32 lanes, so that the
/// compiler can vectorise it.
pub(crate) fn vector<D: Lane, A: Lane, B: Lane, C: Lane>(
    slots: [Slot; 4],
    f: impl Fn(A, B, C) -> D + Send + Sync + 'static,
) -> Compute {
    #[cfg(target_arch = "x86_64")]
    if !(is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")) {
        let each = move |[a, b, c, _]: [u64; 4]| f(A::decode(a), B::decode(b), C::decode(c));
        return scalar(slots[0], &slots[1..], Box::new(move |bits| each(bits).encode()));
    }
    // SAFETY: the features that it enables were just detected.
    unsafe { with_vector_features(slots, f) }
}

/// # Safety
///
/// On x86-64, the processor must have AVX2 and FMA.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma"))]
unsafe fn with_vector_features<D: Lane, A: Lane, B: Lane, C: Lane>(
    [d, a, b, c]: [Slot; 4],
    f: impl Fn(A, B, C) -> D + Send + Sync + 'static,
) -> Compute {
    Box::new(move |registers: &mut Registers, mask: Mask| {
        let (a, b, c) = (registers.read(a), registers.read(b), registers.read(c));
        registers.write(d, &per_lane(|lane| f(a[lane], b[lane], c[lane])), mask);
    })
}

/// Makes a warp operation from a costly or rare function of up to four operands, given as bits. The
/// function runs lane by lane.
pub(crate) fn scalar(
    destination: Slot,
    sources: &[Slot],
    f: Box<dyn Fn([u64; 4]) -> u64 + Send + Sync>,
) -> Compute {
    let sources: [Slot; 4] = std::array::from_fn(|i| *sources.get(i).unwrap_or(&Slot::FALSE));
    Box::new(move |registers, mask| {
        let [a, b, c, d] = sources;
        let (a, b) = (registers.bits(a), registers.bits(b));
        let (c, d) = (registers.bits(c), registers.bits(d));
        for lane in lanes_of(mask) {
            registers.set(destination, lane, f([a[lane], b[lane], c[lane], d[lane]]));
        }
    })
}
