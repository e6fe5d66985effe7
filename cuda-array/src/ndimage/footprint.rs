//! The neighbourhoods of rank filters, morphology and labelling. They are kept on the host, since
//! they decide which kernel is used.

use cuda_safe::Result;

use super::window::Window;
use super::{Filter, MAX_WINDOW, PerAxis};
use crate::extend::{checked_len, ensure, host};
use crate::{Element, Expr, Operand};

/// Which elements of a box belong to a neighbourhood.
///
/// ```
/// # use cuda_array::{Array, ndimage::{self, Structure}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let diagonal = Array::from_slice(&gpu, [2, 2], &[true, false, false, true])?;
/// let with_corners = Structure::new([3, 3], &[true; 9])?;
/// assert_eq!(ndimage::label(&diagonal, None)?.1, 2);
/// assert_eq!(ndimage::label(&diagonal, Some(&with_corners))?.1, 1);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Structure {
    shape: Vec<usize>,
    members: Vec<bool>,
}

fn check_shape(shape: &[usize]) -> Result<usize> {
    let len = checked_len(shape)?;
    ensure!(
        (1..=MAX_WINDOW).contains(&len),
        "a structure of shape {shape:?} does not have 1 to {MAX_WINDOW} elements"
    );
    Ok(len)
}

impl Structure {
    /// A box of `shape`, with `members` in row-major order.
    ///
    /// # Errors
    /// If `members` does not fill the box, or the box is empty or has more than 2²² elements.
    pub fn new(shape: impl AsRef<[usize]>, members: &[bool]) -> Result<Self> {
        let (shape, given) = (shape.as_ref(), members.len());
        ensure!(
            check_shape(shape)? == given,
            "{given} elements do not fill a structure of shape {shape:?}"
        );
        host::check_room::<bool>(given)?;
        Ok(Self { shape: shape.into(), members: members.into() })
    }

    /// A structure whose members are the non-zero elements of `array`. This waits for the GPU.
    ///
    /// # Errors
    /// If the array is empty or has more than 2²² elements, or as for [`Expr::eval`].
    pub fn from_array<T: Element>(array: impl Operand<T>) -> Result<Self> {
        let members = Expr::of(array).cast::<bool>();
        check_shape(members.shape()?)?;
        Self::new(members.shape()?, &members.to_vec()?)
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether each element belongs, in row-major order.
    pub fn members(&self) -> &[bool] {
        &self.members
    }

    /// The elements of the box that are not members.
    pub(super) fn complement(&self) -> Result<Self> {
        host::check_room::<bool>(self.members.len())?;
        let members = self.members.iter().map(|is_member| !is_member).collect();
        Ok(Self { shape: self.shape.clone(), members })
    }

    /// Whether it has size 3 along every axis, and is the same when reflected through its centre.
    pub(super) fn is_connectivity(&self) -> bool {
        self.shape.iter().all(|&size| size == 3)
            && self.members.iter().eq(self.members.iter().rev())
    }
}

/// The offsets, each -1, 0 or 1, of element `place` from the centre of a box with size 3 along each
/// axis. They are listed from the last axis to the first.
pub(super) fn steps(place: usize, rank: usize) -> impl Iterator<Item = i64> {
    (0..rank as u32).map(move |axis| (place / 3usize.pow(axis) % 3) as i64 - 1)
}

/// A structure with size 3 along `rank` axes. Its members are offset from the centre along at most
/// `connectivity` axes: 1 gives a cross, and `rank` the whole box. 0 counts as 1.
///
/// # Errors
/// If `rank` is above 13.
pub fn generate_binary_structure(rank: usize, connectivity: usize) -> Result<Structure> {
    let limit = MAX_WINDOW.ilog(3) as usize;
    ensure!(rank <= limit, "the rank {rank} of a structure is above {limit}");
    let is_member =
        |place| steps(place, rank).filter(|&step| step != 0).count() <= connectivity.max(1);
    host::check_room::<bool>(3usize.pow(rank as u32))?;
    let members = (0..3usize.pow(rank as u32)).map(is_member).collect();
    Ok(Structure { shape: vec![3; rank], members })
}

/// The neighbourhood of a rank filter or of grey morphology. A size, an array with a size for each
/// axis, and a [`Structure`] convert to one.
#[derive(Clone, Debug, PartialEq)]
pub struct Footprint(Form);

#[derive(Clone, Debug, PartialEq)]
enum Form {
    Box(PerAxis<usize>),
    Shaped(Structure, Option<Vec<f64>>),
}

impl<S: Into<PerAxis<usize>>> From<S> for Footprint {
    fn from(size: S) -> Self {
        Self(Form::Box(size.into()))
    }
}

impl From<Structure> for Footprint {
    fn from(structure: Structure) -> Self {
        Self(Form::Shaped(structure, None))
    }
}

impl From<&Structure> for Footprint {
    fn from(structure: &Structure) -> Self {
        structure.clone().into()
    }
}

impl From<&Self> for Footprint {
    fn from(footprint: &Self) -> Self {
        footprint.clone()
    }
}

impl Footprint {
    /// For grey morphology that is not flat: dilation adds `heights`, SciPy's `structure`, to the
    /// members, and erosion subtracts them.
    ///
    /// # Errors
    /// If there is not one height for each element of the box, or a height is NaN.
    pub fn with_heights(structure: &Structure, heights: &[f64]) -> Result<Self> {
        let (shape, given) = (structure.shape(), heights.len());
        ensure!(
            given == structure.members.len(),
            "{given} heights do not fill a structure of shape {shape:?}"
        );
        ensure!(!heights.iter().any(|height| height.is_nan()), "one of the heights is NaN");
        host::check_room::<(bool, f64)>(given)?;
        Ok(Self(Form::Shaped(structure.clone(), Some(heights.into()))))
    }

    pub(super) fn place(self, rank: usize, options: &Filter) -> Result<Neighbourhood> {
        match self.0 {
            Form::Box(size) => {
                let lines = options.lines(rank)?;
                let window = Window::new(rank, &lines, &size.for_axes(lines.len(), "size")?)?;
                Ok(Neighbourhood { window, members: None, heights: None })
            }
            Form::Shaped(structure, heights) => {
                ensure!(structure.members.contains(&true), "the footprint has no members");
                Ok(Neighbourhood { heights, ..structure.place(rank, options, "footprint")? })
            }
        }
    }
}

impl Structure {
    pub(super) fn place(self, rank: usize, options: &Filter, name: &str) -> Result<Neighbourhood> {
        let window = options.window_of(rank, &self.shape, name)?;
        let members = self.members.contains(&false).then_some(self.members);
        Ok(Neighbourhood { window, members, heights: None })
    }
}

/// A footprint on an image. The lists have an entry for each of the window's taps.
#[derive(Clone, Debug)]
pub(super) struct Neighbourhood {
    pub(super) window: Window,
    /// `None` for the whole box.
    pub(super) members: Option<Vec<bool>>,
    pub(super) heights: Option<Vec<f64>>,
}

impl Neighbourhood {
    /// The neighbourhood reflected through the output's own element.
    pub(super) fn flipped(&self) -> Result<Self> {
        host::check_room::<(bool, f64)>(self.heights.as_ref().map_or(0, Vec::len))?;
        Ok(Self {
            window: self.window.clone().flipped(),
            members: self.members.as_ref().map(|members| members.iter().rev().copied().collect()),
            heights: self.heights.as_ref().map(|heights| heights.iter().rev().copied().collect()),
        })
    }
}
