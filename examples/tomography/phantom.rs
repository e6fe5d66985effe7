//! A head made of ellipsoids, after Shepp and Logan (1974), whose projections have a closed form.

use std::f32::consts::PI;

use cuda_array::{Array, Expr, Result, Stream, where_};

/// The density that each adds, its half axes, its centre and its angle in degrees. The slices are
/// discs of radius 1.
const ELLIPSES: [[f32; 6]; 8] = [
    [1.0, 0.69, 0.92, 0.0, 0.0, 0.0],
    [-0.8, 0.66, 0.87, 0.0, -0.02, 0.0],
    [-0.2, 0.11, 0.31, 0.22, 0.0, -18.0],
    [-0.2, 0.16, 0.41, -0.22, 0.0, 18.0],
    [0.1, 0.21, 0.25, 0.0, 0.35, 0.0],
    [0.1, 0.05, 0.05, 0.0, -0.1, 0.0],
    [0.1, 0.05, 0.02, -0.08, -0.6, 0.0],
    [0.1, 0.02, 0.05, 0.06, -0.6, 0.0],
];

pub(crate) const SHAPE: [usize; 3] = [64, 720, 512];

/// The middles of the cells along `axis` of three, from -1 to 1.
fn positions(gpu: &Stream, len: usize, axis: usize) -> Expr<f32> {
    let mut shape = [1; 3];
    shape[axis] = len;
    (Expr::index(gpu, shape, axis).cast::<f32>() + 0.5) * (2.0 / len as f32) - 1.0
}

/// How large each slice's ellipses are.
fn sizes(gpu: &Stream) -> Expr<f32> {
    (positions(gpu, SHAPE[0], 0).square() * -0.5 + 1.0).sqrt()
}

/// The sums along the rays, in pixels.
pub(crate) fn sinogram(gpu: &Stream) -> Result<Array<f32>> {
    let [_, angles, side] = SHAPE;
    let angle = Expr::index(gpu, [angles, 1], 0).cast::<f32>() * (PI / angles as f32);
    let (detector, total) = (positions(gpu, side, 2) / sizes(gpu), Array::zeros(gpu, SHAPE)?);
    for [density, a, b, x, y, degrees] in ELLIPSES {
        let turned = &angle - degrees.to_radians();
        let reach = (turned.clone().cos() * a).square() + (turned.sin() * b).square();
        let distance = &detector - angle.clone().cos() * x - angle.clone().sin() * y;
        let chord = (&reach - distance.square()).maximum(0.0).sqrt() / reach * (a * b);
        total.assign(&total + chord * sizes(gpu) * (density * side as f32))?;
    }
    Ok(total)
}

pub(crate) fn densities(gpu: &Stream) -> Result<Array<f32>> {
    let [slices, _, side] = SHAPE;
    let (right, up) = (positions(gpu, side, 2) / sizes(gpu), -positions(gpu, side, 1) / sizes(gpu));
    let total = Array::zeros(gpu, [slices, side, side])?;
    for [density, a, b, x, y, degrees] in ELLIPSES {
        let ((sin, cos), x, y) = (degrees.to_radians().sin_cos(), &right - x, &up - y);
        let radius = ((&x * cos + &y * sin) / a).hypot((y * cos - x * sin) / b);
        total.assign(&total + where_(radius.less(1.0), density, 0.0))?;
    }
    Ok(total)
}
