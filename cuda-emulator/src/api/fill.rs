//! Fills, of one row or many.

use super::copy::rows_to_write;
use crate::driver::{Handle, Locked, Outcome, Stream, Work, code, ensure};

fn fill(
    driver: &mut Locked,
    (address, pitch): (u64, usize),
    pattern: &[u8],
    [count, height]: [usize; 2],
    stream: Handle<Stream>,
) -> Outcome {
    driver.current().and_then(|_| driver.stream(stream))?;
    if count == 0 || height == 0 {
        return Ok(());
    }
    let is_aligned =
        (address as usize | if height > 1 { pitch } else { 0 }).is_multiple_of(pattern.len());
    ensure(is_aligned, code::INVALID_VALUE)?;
    let extent = [count.saturating_mul(pattern.len()), height, 1];
    let to = rows_to_write(driver, address, pitch, extent)?;
    driver.submit(stream, "a fill", Work::Fill { to, pattern: pattern.into() })
}

calls!(
    fn cuMemsetD8_v2(driver: &mut Locked, to: u64, value: u8, count: usize) -> Outcome {
        fill(driver, (to, 0), &[value], [count, 1], Handle::NULL)
    }

    fn cuMemsetD16_v2(driver: &mut Locked, to: u64, value: u16, count: usize) -> Outcome {
        fill(driver, (to, 0), &value.to_le_bytes(), [count, 1], Handle::NULL)
    }

    fn cuMemsetD32_v2(driver: &mut Locked, to: u64, value: u32, count: usize) -> Outcome {
        fill(driver, (to, 0), &value.to_le_bytes(), [count, 1], Handle::NULL)
    }

    fn cuMemsetD8Async(
        driver: &mut Locked,
        to: u64,
        value: u8,
        count: usize,
        stream: Handle<Stream>,
    ) -> Outcome {
        fill(driver, (to, 0), &[value], [count, 1], stream)
    }

    fn cuMemsetD16Async(
        driver: &mut Locked,
        to: u64,
        value: u16,
        count: usize,
        stream: Handle<Stream>,
    ) -> Outcome {
        fill(driver, (to, 0), &value.to_le_bytes(), [count, 1], stream)
    }

    fn cuMemsetD32Async(
        driver: &mut Locked,
        to: u64,
        value: u32,
        count: usize,
        stream: Handle<Stream>,
    ) -> Outcome {
        fill(driver, (to, 0), &value.to_le_bytes(), [count, 1], stream)
    }

    fn cuMemsetD2D8Async(
        driver: &mut Locked,
        to: u64,
        pitch: usize,
        value: u8,
        width: usize,
        height: usize,
        stream: Handle<Stream>,
    ) -> Outcome {
        fill(driver, (to, pitch), &[value], [width, height], stream)
    }

    fn cuMemsetD2D16Async(
        driver: &mut Locked,
        to: u64,
        pitch: usize,
        value: u16,
        width: usize,
        height: usize,
        stream: Handle<Stream>,
    ) -> Outcome {
        fill(driver, (to, pitch), &value.to_le_bytes(), [width, height], stream)
    }

    fn cuMemsetD2D32Async(
        driver: &mut Locked,
        to: u64,
        pitch: usize,
        value: u32,
        width: usize,
        height: usize,
        stream: Handle<Stream>,
    ) -> Outcome {
        fill(driver, (to, pitch), &value.to_le_bytes(), [width, height], stream)
    }
);
