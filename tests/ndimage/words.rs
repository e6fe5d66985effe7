//! The arguments of a call in `tests/data/ndimage.tsv`, as `ndimage.py` reads them.

use std::collections::HashMap;
use std::fmt::Debug;
use std::str::FromStr;

use cuda_array::ndimage::{Binary, Filter, Footprint, Gaussian, Mode, PerAxis, Structure};
use cuda_array::{Array, Complex, DType, Element, Index, Result, Stream};

/// Whole numbers below 199.
pub(crate) fn noise(shape: &[usize], seed: u32) -> Vec<f64> {
    let at = |place: usize| {
        let bits = (place as u32 + 7919 * seed + 1).wrapping_mul(2_654_435_761);
        f64::from((bits ^ bits >> 15).wrapping_mul(2_246_822_519) / 256 % 199)
    };
    (0..shape.iter().product()).map(at).collect()
}

fn parsed<T: FromStr<Err: Debug>>(text: &str, separator: char) -> Vec<T> {
    text.split_terminator(separator).map(|value| value.parse().unwrap()).collect()
}

/// Sets each option that the call has a word for.
macro_rules! with {
    ($words:expr, $options:expr, $($key:ident: $read:ident $(::<$type:ty>)?),+) => {{
        let mut options = $options;
        $(if $words.has(stringify!($key)) {
            options = options.$key($words.$read $(::<$type>)? (stringify!($key)));
        })+
        options
    }};
}
pub(crate) use with;

pub(crate) struct Words<'a> {
    pub(crate) gpu: &'a Stream,
    pub(crate) function: &'a str,
    values: HashMap<&'a str, &'a str>,
}

impl<'a> Words<'a> {
    pub(crate) fn new(gpu: &'a Stream, call: &'a str) -> Self {
        let mut words = call.split(' ');
        let function = words.next().unwrap();
        Self { gpu, function, values: words.map(|word| word.split_once('=').unwrap()).collect() }
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    pub(crate) fn list<T: FromStr<Err: Debug>>(&self, key: &str) -> Vec<T> {
        parsed(self.values[key], ',')
    }

    pub(crate) fn one<T: FromStr<Err: Debug>>(&self, key: &str) -> T {
        self.values[key].parse().unwrap()
    }

    pub(crate) fn flag(&self, key: &str) -> bool {
        self.values[key] == "1"
    }

    pub(crate) fn each<T: Copy + FromStr<Err: Debug>>(&self, key: &str) -> PerAxis<T> {
        if self.values[key].contains(',') {
            self.list(key).into()
        } else {
            self.one::<T>(key).into()
        }
    }

    pub(crate) fn axes(&self, key: &str) -> cuda_array::Axes {
        self.list::<i32>(key)[..].into()
    }

    /// Its shape and its elements.
    pub(crate) fn array(&self, key: &str) -> (Vec<usize>, Vec<f64>) {
        let (sizes, values) = self.values[key].split_once(':').unwrap_or((self.values[key], ""));
        let shape = parsed(sizes, 'x');
        let made = || noise(&shape, 2).iter().map(|value| value % 7.0 - 2.0).collect();
        let values = if values.is_empty() { made() } else { parsed(values, ',') };
        (shape, values)
    }

    pub(crate) fn structure(&self, key: &str) -> Structure {
        let (shape, values) = self.array(key);
        Structure::new(shape, &values.iter().map(|&value| value != 0.0).collect::<Vec<_>>())
            .unwrap()
    }

    pub(crate) fn noise<T: Element>(
        &self,
        shape: &[usize],
        seed: u32,
        value: impl Fn(f64) -> T,
    ) -> Array<T> {
        let values: Vec<_> = noise(shape, seed).into_iter().map(value).collect();
        Array::from_slice(self.gpu, shape, &values).unwrap()
    }

    pub(crate) fn image<T: Element>(&self) -> Result<Array<T>> {
        let shape: Vec<usize> = self.list("shape");
        let low = if T::DTYPE.to_string().starts_with('u') { 0.0 } else { -99.0 };
        let above = self.has("above").then(|| self.one::<f64>("above"));
        let real = |value: f64| above.map_or(value + low, |above| (value > above).into());
        let parts = noise(&shape, 0).into_iter().zip(noise(&shape, 1));
        let mut values: Vec<_> = parts.map(|(re, im)| Complex::new(real(re), im)).collect();
        if self.has("nan") {
            values[self.one::<usize>("nan")].re = f64::NAN;
        }
        let values = Array::from_slice(self.gpu, [values.len()], &values)?;
        let image = values.cast::<T>().eval()?.reshape(&shape)?;
        match self.values.get("view").copied() {
            Some("t") => Ok(image.t()),
            Some("flip") => image.flip(..),
            Some(_) => {
                image.slice(vec![Index::from(std::ops::Range { start: 1, end: -1 }); shape.len()])
            }
            None => Ok(image),
        }
    }

    /// Of `f64`, or complex for a complex image.
    pub(crate) fn weights<W: Element>(&self) -> Result<Array<W>> {
        let (shape, values) = self.array("weights");
        let scale = if self.has("within") { Complex::new(0.1, 0.3) } else { 1.0.into() };
        let values: Vec<_> = values.iter().map(|value| scale * value).collect();
        let values = Array::from_slice(self.gpu, &shape, &values)?;
        if W::DTYPE == DType::C128 { values.view_as() } else { values.cast().eval() }
    }

    pub(crate) fn footprint(&self) -> Footprint {
        if self.has("size") {
            return self.each::<usize>("size").into();
        }
        match self.structure("footprint") {
            flat if !self.has("structure") => flat.into(),
            members => Footprint::with_heights(&members, &self.array("structure").1).unwrap(),
        }
    }

    pub(crate) fn filter(&self) -> Filter {
        with!(self, Filter::default(), mode: each::<Mode>, cval: one, origin: each::<isize>, axes: axes)
    }

    pub(crate) fn gaussian(&self) -> Gaussian {
        let options = with!(self, Gaussian::default(), mode: each::<Mode>, cval: one, axes: axes);
        with!(self, options, order: each::<usize>, truncate: one, radius: each::<usize>)
    }

    pub(crate) fn mask(&self, shape: &[usize]) -> Array<bool> {
        let above: f64 = self.one("mask");
        self.noise(shape, 4, |value| value > above)
    }

    /// All but the mask.
    pub(crate) fn binary(&self) -> Binary {
        let given = self.has("structure").then(|| Binary::from(&self.structure("structure")));
        let options = with!(self, given.unwrap_or_default(), iterations: one, border_value: flag);
        with!(self, options, origin: each::<isize>, axes: axes)
    }
}
