//! SIMD and bit-mask helpers that process 64 bytes at a time.

/// Runs `work`, using a second copy compiled for AVX2, BMI1 and POPCNT if the processor supports them.
#[inline(always)]
pub(super) fn with_cpu_features<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,popcnt")]
        fn accelerated<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("popcnt")
        {
            // SAFETY: this processor has the features.
            return unsafe { accelerated(work) };
        }
    }
    work()
}

/// Bit `n` is set where `block[n]` is `byte`.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
#[inline(always)]
pub(super) fn equal(block: &[u8; 64], byte: u8) -> u64 {
    use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_set1_epi8};

    let mut mask = 0;
    for (n, lane) in block.as_chunks::<16>().0.iter().enumerate() {
        // SAFETY: SSE2 is enabled, and the unaligned load reads the 16 bytes of `lane`.
        let bits = unsafe {
            _mm_movemask_epi8(_mm_cmpeq_epi8(
                _mm_loadu_si128(lane.as_ptr().cast()),
                _mm_set1_epi8(byte as i8),
            ))
        };
        mask |= u64::from(bits as u16) << (16 * n);
    }
    mask
}

#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
pub(super) use self::equal_by_words as equal;

/// The portable version of `equal`, which compares eight bytes at a time.
#[cfg(any(test, not(all(target_arch = "x86_64", target_feature = "sse2"))))]
#[inline(always)]
pub(super) fn equal_by_words(block: &[u8; 64], byte: u8) -> u64 {
    const LOW: u64 = u64::from_ne_bytes([0x7F; 8]);
    let mut mask = 0;
    for (n, word) in block.as_chunks::<8>().0.iter().enumerate() {
        let differs = u64::from_le_bytes(*word) ^ u64::from_ne_bytes([byte; 8]);
        let high_bits = !(((differs & LOW) + LOW) | differs | LOW);
        mask |= ((high_bits >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * n);
    }
    mask
}

/// The prefix XOR: bit `n` is set if an odd number of the bits up to and including `n` are set.
#[inline(always)]
pub(super) fn prefix_xor(mut bits: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        bits ^= bits << shift;
    }
    bits
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub(super) fn positions(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        position
    })
}

/// A mask of the bits up to and including `position`.
#[inline(always)]
pub(super) fn mask_through(position: usize) -> u64 {
    u64::MAX >> (63 - position)
}
