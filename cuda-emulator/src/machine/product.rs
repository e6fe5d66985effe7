//! Matrix products, computed by the host's own code and checked as a kernel's accesses are.

use super::global::Global;
use crate::Report;
use crate::memory::Access;
use crate::order::Task;
use crate::softfloat::Format;

/// The type of an element or a factor.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Number {
    pub(crate) format: Format,
    pub(crate) is_complex: bool,
}

type Complex = [f64; 2];

impl Number {
    fn part_bytes(self) -> usize {
        self.format.sign().ilog2() as usize / 8 + 1
    }

    pub(crate) fn bytes(self) -> usize {
        self.part_bytes() << usize::from(self.is_complex)
    }

    pub(crate) fn decode(self, bytes: &[u8]) -> Complex {
        let mut value = [0.0; 2];
        for (part, bytes) in value.iter_mut().zip(bytes.chunks(self.part_bytes())) {
            let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            *part = self.format.widen(bits);
        }
        value
    }

    fn encode(self, value: Complex, bytes: &mut [u8]) {
        for (part, bytes) in value.into_iter().zip(bytes.chunks_mut(self.part_bytes())) {
            bytes.copy_from_slice(&self.format.narrow(part).to_le_bytes()[..bytes.len()]);
        }
    }

    /// Multiplies two numbers. For reals it must ignore the zero imaginary parts, since infinity
    /// times 0 is NaN.
    fn times(self, [a, b]: Complex, [c, d]: Complex) -> Complex {
        if self.is_complex { [a * c - b * d, a * d + b * c] } else { [a * c, 0.0] }
    }
}

/// `alpha` or `beta`.
#[derive(Clone, Copy)]
pub(crate) enum Factor {
    Value(Complex),
    /// A device address, which is read when the product runs.
    At(u64, Number),
}

impl Factor {
    fn value(self, global: &mut Global<'_>) -> Result<Complex, Report> {
        match self {
            Self::Value(value) => Ok(value),
            Self::At(address, number) => {
                let bytes = &mut [0; 16][..number.bytes()];
                global.read(address, bytes, Access::Read).map(|()| number.decode(bytes))
            }
        }
    }
}

/// A batch of matrices in device memory.
#[derive(Clone, Copy)]
pub(crate) struct Matrices {
    pub(crate) address: u64,
    pub(crate) number: Number,
    /// In elements: to the next matrix, the next row and the next column.
    pub(crate) steps: [i64; 3],
    pub(crate) is_conjugated: bool,
}

/// One matrix on the host: its real and imaginary parts, each column after column.
struct Dense([Vec<f64>; 2]);

impl Dense {
    fn zeros(len: usize) -> Self {
        Self([vec![0.0; len], vec![0.0; len]])
    }

    fn get(&self, index: usize) -> Complex {
        [self.0[0][index], self.0[1][index]]
    }

    fn set(&mut self, index: usize, value: Complex) {
        [self.0[0][index], self.0[1][index]] = value;
    }
}

/// Neighbouring elements in memory, and where they lie in a [`Dense`].
struct Run {
    address: u64,
    len: usize,
    first: usize,
    step: usize,
}

impl Matrices {
    fn runs(self, matrix: usize, [rows, columns]: [usize; 2]) -> impl Iterator<Item = Run> {
        let (len, step, starts) = match self.steps {
            [_, 1, _] if rows > 1 => (rows, 1, [1, columns]),
            [_, _, 1] => (columns, rows, [rows, 1]),
            _ => (1, 1, [rows, columns]),
        };
        let starts = (0..starts[1]).flat_map(move |j| (0..starts[0]).map(move |i| (i, j)));
        starts.map(move |(row, column)| {
            let terms = [matrix, row, column].into_iter().zip(self.steps);
            let address = terms.fold(self.address, |address, (index, step)| {
                let elements = (index as u64).wrapping_mul(step as u64);
                address.wrapping_add(elements.wrapping_mul(self.number.bytes() as u64))
            });
            Run { address, len, first: row + column * rows, step }
        })
    }

    /// Checks every access before the host allocates a copy of the matrix, whose size may be
    /// absurd.
    fn check(
        self,
        global: &mut Global<'_>,
        matrix: usize,
        shape: [usize; 2],
        access: Access,
    ) -> Result<(), Report> {
        self.runs(matrix, shape).try_for_each(|run| {
            global.enter(run.address, run.len.saturating_mul(self.number.bytes()), access).map(drop)
        })
    }

    fn load(
        self,
        global: &mut Global<'_>,
        matrix: usize,
        shape: [usize; 2],
    ) -> Result<Dense, Report> {
        self.check(global, matrix, shape, Access::Read)?;
        let (size, sign) = (self.number.bytes(), if self.is_conjugated { -1.0 } else { 1.0 });
        let (mut dense, mut bytes) = (Dense::zeros(shape[0] * shape[1]), Vec::new());
        for run in self.runs(matrix, shape) {
            bytes.resize(run.len * size, 0);
            global.read(run.address, &mut bytes, Access::Read)?;
            for (index, element) in bytes.chunks(size).enumerate() {
                let [real, imaginary] = self.number.decode(element);
                dense.set(run.first + index * run.step, [real, sign * imaginary]);
            }
        }
        Ok(dense)
    }

    fn store(
        self,
        global: &mut Global<'_>,
        matrix: usize,
        shape: [usize; 2],
        dense: &Dense,
    ) -> Result<(), Report> {
        let (size, mut bytes) = (self.number.bytes(), Vec::new());
        for run in self.runs(matrix, shape) {
            bytes.resize(run.len * size, 0);
            for (index, element) in bytes.chunks_mut(size).enumerate() {
                self.number.encode(dense.get(run.first + index * run.step), element);
            }
            global.write(run.address, &bytes, Access::Write)?;
        }
        Ok(())
    }
}

/// Adds `sign * a * b` to `sums`, which has `rows` rows. All three are real, in column-major order.
fn accumulate(sums: &mut [f64], a: &[f64], b: &[f64], rows: usize, sign: f64) {
    // Each column of `a` is applied to this many columns of the result while it is in the cache.
    const COLUMNS: usize = 16;
    let terms = a.len() / rows;
    for (sums, b) in sums.chunks_mut(rows * COLUMNS).zip(b.chunks(terms * COLUMNS)) {
        for (term, a) in a.chunks(rows).enumerate() {
            for (sums, b) in sums.chunks_mut(rows).zip(b.chunks(terms)) {
                let factor = sign * b[term];
                sums.iter_mut().zip(a).for_each(|(sum, a)| *sum += a * factor);
            }
        }
    }
}

/// `C = alpha A B + beta C` for each matrix of a batch. Sums are in double precision.
pub(crate) struct Product {
    pub(crate) device: usize,
    pub(crate) count: usize,
    /// Neither `rows` nor `columns` is 0.
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) terms: usize,
    pub(crate) factors: [Factor; 2],
    pub(crate) operands: [Matrices; 3],
}

impl Product {
    pub(crate) fn run(&self, task: &Task) -> Result<(), Report> {
        let Self { rows, columns, terms, operands: [a, b, c], .. } = *self;
        let (mut global, shape) = (Global::new(task, self.device), [rows, columns]);
        let [alpha, beta] = self.factors.map(|factor| factor.value(&mut global));
        let (alpha, beta) = (alpha?, beta?);
        for matrix in 0..self.count {
            c.check(&mut global, matrix, shape, Access::Write)?;
            let mut sums = Dense::zeros(rows * columns);
            // As in BLAS, an operand whose factor is zero is not read.
            if terms != 0 && alpha != [0.0; 2] {
                let Dense([a_real, a_imaginary]) = a.load(&mut global, matrix, [rows, terms])?;
                let Dense([b_real, b_imaginary]) = b.load(&mut global, matrix, [terms, columns])?;
                let Dense([real, imaginary]) = &mut sums;
                accumulate(real, &a_real, &b_real, rows, 1.0);
                if c.number.is_complex {
                    accumulate(real, &a_imaginary, &b_imaginary, rows, -1.0);
                    accumulate(imaginary, &a_real, &b_imaginary, rows, 1.0);
                    accumulate(imaginary, &a_imaginary, &b_real, rows, 1.0);
                }
                (0..rows * columns)
                    .for_each(|at| sums.set(at, c.number.times(alpha, sums.get(at))));
            }
            if beta != [0.0; 2] {
                let old = c.load(&mut global, matrix, shape)?;
                for at in 0..rows * columns {
                    let (sum, scaled) = (sums.get(at), c.number.times(beta, old.get(at)));
                    sums.set(at, [sum[0] + scaled[0], sum[1] + scaled[1]]);
                }
            }
            c.store(&mut global, matrix, shape, &sums)?;
        }
        global.commit()
    }
}
