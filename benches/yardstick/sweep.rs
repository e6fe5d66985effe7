//! The main workloads again, with odd sides, on offset views, in `f64` and at ten times the size. Each
//! figure is for a GiB of the matrix, so those of one workload should be alike.

use cuda_array::{Array, Bins, Float, Keep, Result, Stream, idx};

use crate::data::{SIDE, at, measure, scaled};
use crate::support::{report, time, wanted};

/// A matrix that is part of a larger one, if it has a `border`.
#[derive(Clone, Copy)]
struct Case {
    rows: usize,
    columns: usize,
    border: usize,
}

const WORKLOADS: [&str; 12] = [
    "add",
    "assign",
    "add_row",
    "transpose",
    "sum",
    "sum_axis0",
    "sum_axis1",
    "softmax",
    "cumsum_axis0",
    "mask",
    "histogram",
    "sort",
];

pub(crate) fn run() -> Result<()> {
    let plain = Case { rows: SIDE, columns: SIDE, border: 0 };
    variant::<f32>("plain", plain)?;
    variant::<f32>("odd", Case { rows: SIDE - 1, columns: SIDE - 1, ..plain })?;
    variant::<f32>("offset", Case { rows: SIDE - 2, columns: SIDE - 2, border: 1 })?;
    variant::<f64>("f64", Case { rows: SIDE / 2, ..plain })?;
    variant::<f32>("tenfold", Case { rows: 10 * SIDE, ..plain })
}

fn variant<T: Float>(name: &str, case: Case) -> Result<()> {
    let gibibytes = (case.rows * case.columns * size_of::<T>()) as f64 / f64::from(1 << 30);
    for workload in WORKLOADS {
        let id = format!("sweep.{name}.{workload}");
        if wanted(&id) {
            let microseconds = case
                .time::<T>(&Stream::on_device(0)?, workload)
                .map_err(|error| error.during(&id))?;
            report(&id, microseconds / gibibytes);
        }
    }
    Ok(())
}

impl Case {
    fn matrix<T: Float>(self, gpu: &Stream, seed: u32) -> Result<Array<T>> {
        let Self { rows, columns, border } = self;
        let whole = scaled(gpu, seed, &[rows + 2 * border, columns + 2 * border], 1.0)?;
        whole.slice(idx![border..border + rows, border..border + columns])
    }

    fn at(self, seed: u32, row: usize, column: usize) -> f64 {
        at(seed, (row + self.border) * (self.columns + 2 * self.border) + column + self.border)
    }

    fn time<T: Float>(self, gpu: &Stream, workload: &str) -> Result<f64> {
        let (Self { rows, columns, .. }, a) = (self, self.matrix::<T>(gpu, 1)?);
        let element = |seed, i: usize| self.at(seed, i / columns, i % columns);
        let down = |column, rows| (0..rows).map(|row| self.at(1, row, column)).sum::<f64>();
        let along = |row| (0..columns).map(move |column| self.at(1, row, column));
        // So many uniform numbers are within the tolerance of what is expected of them.
        let half = a.len() as f64 / 2.0;
        match workload {
            "add" => {
                let b = self.matrix(gpu, 2)?;
                measure(gpu, || (&a + &b).eval(), |i| element(1, i) + element(2, i))
            }
            "assign" => {
                let target = self.matrix(gpu, 2)?;
                measure(gpu, || target.assign(-&a).map(|()| target.view()), |i| -element(1, i))
            }
            "add_row" => {
                let row = a.slice(idx![0])?;
                measure(gpu, || (&a + &row).eval(), |i| element(1, i) + element(1, i % columns))
            }
            "transpose" => {
                measure(gpu, || a.t().to_contiguous(), |i| self.at(1, i % rows, i / rows))
            }
            "sum" => {
                assert!((a.sum(..).cast::<f64>().item()? / half - 1.0).abs() < 1e-3);
                time(gpu, 1, || a.sum(..).eval())
            }
            "sum_axis0" => measure(gpu, || a.sum(0).eval(), |column| down(column, rows)),
            "sum_axis1" => measure(gpu, || a.sum(1).eval(), |row| along(row).sum()),
            "softmax" => {
                let work = || {
                    let e = (&a - a.max(Keep(1))).exp();
                    (&e / e.sum(Keep(1))).eval()
                };
                measure(gpu, work, |i| {
                    element(1, i).exp() / along(i / columns).map(f64::exp).sum::<f64>()
                })
            }
            "cumsum_axis0" => {
                measure(gpu, || a.cumsum(0).eval(), |i| down(i % columns, i / columns + 1))
            }
            "mask" => {
                let work = || a.extract(a.greater(T::nearest(0.5)));
                assert!((work()?.len() as f64 / half - 1.0).abs() < 1e-3);
                time(gpu, 1, work)
            }
            "histogram" => {
                let work = || a.histogram(Bins::even(256, 0.0..=1.0));
                assert!(
                    work()?
                        .0
                        .to_vec()?
                        .iter()
                        .all(|&count| (count as f64 * 128.0 / half - 1.0).abs() < 0.01)
                );
                time(gpu, 1, work)
            }
            _ => measure(
                gpu,
                || a.sort(1),
                |i| {
                    *along(i / columns)
                        .collect::<Vec<_>>()
                        .select_nth_unstable_by(i % columns, f64::total_cmp)
                        .1
                },
            ),
        }
    }
}
