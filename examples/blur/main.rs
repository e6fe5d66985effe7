//! Blurs a PNG or JPEG with a CUDA kernel of its own: `blur [IMAGE]`.

#[path = "../support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use cuda_safe::{Launch, Module, Source, Stream};
use image::{DynamicImage, ImageDecoder, ImageReader, Rgba, RgbaImage};

/// A Gaussian with a standard deviation of 3 pixels. The sum is small enough for the kernel's
/// 32-bit sums: 255² × 247² < 2³².
const WEIGHTS: [u32; 17] = [1, 2, 4, 8, 14, 20, 26, 31, 35, 31, 26, 20, 14, 8, 4, 2, 1];
const RADIUS: usize = WEIGHTS.len() / 2;

fn weight_of_square() -> u32 {
    WEIGHTS.iter().sum::<u32>().pow(2)
}

/// The blurred picture, the time of the kernels, and the time with both copies.
fn blur_on_gpu(
    gpu: &Stream,
    picture: &RgbaImage,
) -> cuda_safe::Result<(Vec<u8>, Duration, Duration)> {
    let source = Source::new(include_str!("blur.cu"))
        .define("RADIUS", RADIUS)
        .define("TOTAL", weight_of_square());
    let module = Module::compile(gpu.context(), source)?;
    let (rows, columns) = (module.kernel("blur_rows")?, module.kernel("blur_columns")?);
    gpu.copy_from_host(&WEIGHTS, &module.constant("weights")?)?;

    let start = Instant::now();
    let (width, height) = picture.dimensions();
    let shape = Launch::over([width as usize, height as usize]);
    let mut pixels = gpu.upload(picture.as_raw())?;
    let mut sums = gpu.zeros::<u32>(pixels.len())?;
    // SAFETY: both buffers hold four values for each of width × height pixels.
    let kernels = gpu.time(|| unsafe {
        gpu.launch(&rows, shape, (&pixels, &mut sums, width, height))?;
        gpu.launch(&columns, shape, (&sums, &mut pixels, width, height))
    })?;
    Ok((pixels.to_vec()?, kernels, start.elapsed()))
}

fn blur_on_cpu(picture: &RgbaImage) -> Vec<u8> {
    let (width, height) = (picture.width() as usize, picture.height() as usize);
    // The weighted sum of the neighbours of `at`, along an axis of `len` elements `stride` apart.
    let pass = |values: Vec<[u32; 4]>, stride: usize, len: usize| -> Vec<[u32; 4]> {
        let sum_around = |at: usize| {
            let position = at / stride % len;
            WEIGHTS.iter().enumerate().fold([0; 4], |sum, (tap, weight)| {
                let neighbour = (position + tap).saturating_sub(RADIUS).min(len - 1);
                let value = values[at - position * stride + neighbour * stride];
                std::array::from_fn(|channel| sum[channel] + weight * value[channel])
            })
        };
        (0..values.len()).map(sum_around).collect()
    };
    let weighted = picture.pixels().map(|pixel| {
        let [r, g, b, a] = pixel.0.map(u32::from);
        [r * a, g * a, b * a, a]
    });
    let sums = pass(pass(weighted.collect(), 1, width), width, height);
    let ratio = |sum: u32, total: u32| (sum + total / 2).checked_div(total).unwrap_or(0) as u8;
    let pixel = |[r, g, b, a]: [u32; 4]| {
        [ratio(r, a), ratio(g, a), ratio(b, a), ratio(a, weight_of_square())]
    };
    sums.into_iter().flat_map(pixel).collect()
}

/// Goes by the contents rather than the extension, and turns a photograph the way it was taken.
fn read(path: &Path) -> image::ImageResult<RgbaImage> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture.into_rgba8())
}

/// Rings that get finer outwards, so that the blur shows.
fn generate() -> RgbaImage {
    RgbaImage::from_fn(1024, 1024, |x, y| {
        let ring = (x.abs_diff(512).pow(2) + y.abs_diff(512).pow(2)) / 6000 % 2;
        Rgba([(x / 4) as u8, 255 * ring as u8, (y / 4) as u8, 255])
    })
}

fn run() -> support::Outcome {
    let (stem, picture) =
        match &std::env::args_os().skip(1).map(PathBuf::from).collect::<Vec<_>>()[..] {
            [] => ("rings".into(), generate()),
            [path] => {
                let picture = read(path).map_err(|error| {
                    format!("cannot read {} as a PNG or JPEG: {error}", path.display())
                })?;
                (path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), picture)
            }
            _ => return Err("usage: blur [IMAGE]".into()),
        };
    let gpu = Stream::on_device(0)?;
    let (blurred, kernels, with_copies) = blur_on_gpu(&gpu, &picture)?;
    if blurred != blur_on_cpu(&picture) {
        return Err("the result differs from the CPU's".into());
    }

    let (width, height) = picture.dimensions();
    let name = format!("{stem}-blurred");
    let path = support::write_picture(&name, &blurred, [width, height], image::ColorType::Rgba8)?;
    println!("wrote   {} ({width} x {height}, equal to a CPU reference)", path.display());
    println!("device  {}", gpu.device().name()?);
    println!("time    {kernels:.2?} in the kernels, {with_copies:.2?} with allocation and copies");
    Ok(())
}

fn main() -> ExitCode {
    support::exit(run())
}
