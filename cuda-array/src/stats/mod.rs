//! Statistics beyond the plain reductions.

mod covariance;
mod histogram;
mod moments;
mod quantile;

pub use histogram::Bins;
pub use quantile::QuantileMethod;
