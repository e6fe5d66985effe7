//! Loading and saving a sharded array as one `.npy` file.

use std::io::{self, Write};
use std::path::Path;

use cuda_safe::Result;

use super::split::{Split, Window};
use super::{Sharded, World};
use crate::io::npy::parts::{PIECE, load_rows, replace, write_elements, write_header};
use crate::layout::axis_of;
use crate::{Element, Int};

/// These methods need the feature `npy`. They are collective, with the errors that [the
/// module](super) lists.
impl<T: Element> Sharded<T> {
    /// Loads the array in a `.npy` file, split evenly along `axis`. Each rank reads only its own
    /// rows.
    ///
    /// # Errors
    /// If there is no such axis, or as for [`Array::load`](crate::Array::load) on any rank.
    pub fn load(world: &World, path: impl AsRef<Path>, axis: impl Int) -> Result<Self> {
        let path = path.as_ref();
        world.counted(&format!("load of {}", path.display()), || {
            let loaded = world.agreed(format_args!("load"), || {
                let (split, local) = load_rows(world.stream(), path, |shape| {
                    let split = Split::even(shape, axis_of(axis, shape.len())?, world.ranks())?;
                    Ok((split.axis(), split.rows(world.rank()), split))
                })?;
                Ok(Self::new(world, split, local))
            })?;
            // On several hosts, one path may lead to different files, so compare types and shapes.
            world.agreed(format_args!("load of {loaded:?}"), || Ok(())).map(|()| loaded)
        })
    }

    /// Saves the whole array as one row-major `.npy` file. Rank 0 writes the file at its own
    /// `path`, and receives the other ranks' rows about 16 MiB at a time.
    ///
    /// # Errors
    /// As for [`Array::save`](crate::Array::save), on every rank. An existing file is then
    /// unchanged, unless a rank was lost after the new file was complete and in place.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (world, path) = (&self.world, path.as_ref());
        world.counted(&format!("save of {}", path.display()), || {
            let call = format!("save of {self:?}");
            let mut shared_outcome = Ok(());
            let mut write = |to: &mut dyn Write| {
                shared_outcome = world
                    .agreed(format_args!("{call}"), || write_header(T::DTYPE, self.shape(), to))
                    .and_then(|()| self.write_rows(&call, to));
                shared_outcome.clone()
            };
            let saved = match world.rank() {
                0 => replace(path, |file| write(file)),
                _ => write(&mut io::sink()),
            };
            shared_outcome?;
            // If rank 0 could not open the file, this exchange pairs with the other ranks' first
            // one, for the header. Otherwise it pairs with their last.
            world.agreed(format_args!("{call}"), || saved)
        })
    }

    /// Sends the elements to rank 0 in row-major order. Rank 0 writes them to `to`.
    fn write_rows(&self, call: &str, to: &mut dyn Write) -> Result<()> {
        let (world, shape) = (&self.world, self.shape());
        if shape.contains(&0) {
            return Ok(());
        }
        let bytes_each = shape[1..].iter().product::<usize>().saturating_mul(size_of::<T>());
        if bytes_each > PIECE && self.axis() > 0 {
            // Even one slice along the first axis is spread over the ranks, and might not fit in
            // rank 0's memory. So write each slice in pieces too.
            let split = Split::of_lens(&shape[1..], self.axis() - 1, self.split.lens())?;
            return (0..shape[0]).try_for_each(|index| {
                Self::new(world, split.clone(), self.local.slice_axis(0, index)?)
                    .write_rows(call, to)
            });
        }
        let step = (PIECE / bytes_each).max(1);
        (0..shape[0]).step_by(step).try_for_each(|start| {
            let end = shape[0].min(start + step);
            let window_of = |rank| Window::new(0, start..if rank == 0 { end } else { start });
            let piece = world.exchange(format_args!("{call}"), || self.transfer(window_of))?;
            world.agreed(format_args!("{call}"), || write_elements(&piece, to))
        })
    }
}
