//! What a structure accepts and refuses, and shapes that are hard on the kernels.

use std::collections::BTreeMap;

use cuda_array::ErrorKind::{InvalidArgument, InvalidState};
use cuda_array::sparse::csgraph::{Connection, connected_components};
use cuda_array::sparse::{self, Format, Matrix, coo_matrix, csc_matrix, csr_matrix};
use cuda_array::{Array, Complex, Expr, Number, Result, Stream, f16};

use crate::{FORMATS, vector};
use support::{gpu, refused};

fn csr(gpu: &Stream, shape: [usize; 2], indices: &[i64], indptr: &[i64]) -> Result<Matrix<f64>> {
    csr_matrix(shape, vector(gpu, &[-1.0, -2.0]), vector(gpu, indices), vector(gpu, indptr))
}

#[test]
fn unsorted_entries_with_a_repeat_and_an_empty_row() -> Result<()> {
    let gpu = gpu();
    let (rows, columns) = (vector(&gpu, &[2, 0, 2, 0]), vector(&gpu, &[1, 2, 1, 0]));
    let a = coo_matrix([3, 3], vector(&gpu, &[1.0, 2.0, 3.0, 4.0]), rows, columns)?.tocsr()?;
    assert_eq!(a.indptr()?.to_vec()?, [0, 2, 2, 3]);
    assert_eq!(a.indices()?.to_vec()?, [0, 2, 1]);
    assert_eq!(a.data().to_vec()?, [4.0, 2.0, 4.0]);
    assert_eq!(a.dot(vector(&gpu, &[1.0, 10.0, 100.0]))?.to_vec()?, [204.0, 0.0, 40.0]);

    let (indices, indptr) = (vector(&gpu, &[2, 0, 2]), vector(&gpu, &[0, 0, 3]));
    let b = csc_matrix([3, 2], vector(&gpu, &[1.0, 2.0, 3.0]), indices, indptr)?;
    assert_eq!(b.format(), Format::Csc);
    assert_eq!(b.toarray()?.to_vec()?, [0.0, 2.0, 0.0, 0.0, 0.0, 4.0]);
    Ok(())
}

#[test]
fn argmax_finds_the_implicit_zero_after_the_last_entry() -> Result<()> {
    let a = csr(&gpu(), [1, 3], &[0, 1], &[0, 2])?;
    assert_eq!(a.argmax(1)?.to_vec()?, [2]);
    a.data().slice_axis(0, 1)?.assign(f64::NAN)?;
    assert!(a.argmax(1)?.to_vec()? == [1] && a.max(1)?.item()?.is_nan());
    Ok(())
}

#[test]
fn bad_input_is_refused_with_its_cause() -> Result<()> {
    let gpu = gpu();
    let (mut a, two) = (csr(&gpu, [2, 3], &[0, 1], &[0, 1, 2])?, vector(&gpu, &[1.0, 2.0]));
    let places = vector(&gpu, &[0, 2]);
    let refusals = [
        (csr(&gpu, [2, 3], &[0, 3], &[0, 1, 2]), "column 3 is out of range for size 3"),
        (csr(&gpu, [2, 3], &[-1, 0], &[0, 1, 2]), "column -1 is out of range"),
        (csr(&gpu, [2, 0], &[0, 0], &[0, 1, 2]), "column 0 is out of range"),
        (csr(&gpu, [2, 3], &[0], &[0, 1, 2]), "shape [1], and the data [2]"),
        (csr(&gpu, [2, 3], &[0, 1], &[0, 2]), "indptr has shape [2], not [3]"),
        (csr(&gpu, [2, 3], &[0, 1], &[0, 1, 3]), "from 0 to 3"),
        (csr(&gpu, [2, 3], &[0, 1], &[1, 1, 2]), "from 1 to 2"),
        (csr(&gpu, [2, 3], &[0, 1], &[0, 9, 2]), "falls after element 1"),
        (csr(&gpu, [usize::MAX, 3], &[0, 1], &[0, 2]), "2^62"),
        (coo_matrix([2, 3], &two, &places, &places), "row 2 is out of range"),
        (Matrix::from_dense(&two, Format::Csr), "not a matrix"),
        (a.add(&a.t()), "[2, 3] and [3, 2] differ"),
        (a.multiply(&a.t()), "differ"),
        (a.multiply(&two), "broadcast"),
        (a.dot(&a), "do not fit"),
        (a.submatrix(2, ..), "rows: index 2 is out of range"),
        (a.submatrix(&places, ..), "rows: index 2 is out of range"),
        (a.submatrix(.., places.equal(0)), "the mask has shape [2], not [3]"),
        (sparse::vstack(&[&a, &a.t()]), "do not fit"),
        (sparse::hstack::<f64>(&[] as &[&Matrix<f64>]), "no blocks"),
        (sparse::diags([3, 3], &[&two, &two], &[1, 1]), "offset 1 is given twice"),
        (sparse::diags([3, 3], &[&two], &[0]), "offset 0"),
        (sparse::diags([3, 3], &[&two], &[i64::MIN]), "outside"),
    ];
    for (result, words) in refusals {
        refused(result, InvalidArgument, &[words]);
    }
    refused(a.dot(&two), InvalidArgument, &["[2, 3] and [2] do not fit"]);
    refused(a.sum(2), InvalidArgument, &["axis"]);
    refused(a.get(0, 3), InvalidArgument, &["columns: index 3"]);
    refused(a.set(&places, 0, 1.0), InvalidArgument, &["rows: index 2"]);
    refused(a.assign(.., .., &two), InvalidArgument, &["broadcast"]);
    refused(a.assign_sparse(.., .., &a.t()), InvalidArgument, &["the values [3, 2]"]);
    refused(connected_components(&a, Connection::Weak), InvalidArgument, &["not square"]);
    assert_eq!(a.toarray()?.to_vec()?, [-1.0, 0.0, 0.0, 0.0, -2.0, 0.0]);
    Ok(())
}

#[test]
fn assigned_values_may_have_extra_leading_axes_of_size_one() -> Result<()> {
    let gpu = gpu();
    let mut a = csr(&gpu, [2, 3], &[0, 1], &[0, 1, 2])?;
    let (places, values) = (vector(&gpu, &[0, 2]), vector(&gpu, &[3.0, 4.0]));
    a.set(1, &places, values.reshape([1, 1, 2])?)?;
    a.assign(0, 1.., values.reshape([1, 1, 1, 2])?)?;
    refused(a.set(1, &places, values.reshape([2, 1, 1])?), InvalidArgument, &["broadcast"]);
    refused(a.assign(.., 1.., values.reshape([2, 1, 1])?), InvalidArgument, &["broadcast"]);
    assert_eq!(a.toarray()?.to_vec()?, [-1.0, 3.0, 4.0, 3.0, -2.0, 4.0]);
    Ok(())
}

#[test]
fn nothing_outside_can_spoil_a_structure() -> Result<()> {
    let gpu = gpu();
    for width in [3, 1 << 40] {
        let (indices, indptr) = (vector(&gpu, &[0, 2]), vector(&gpu, &[0, 1, 2]));
        let a = csr_matrix([2, width], vector(&gpu, &[1.0, 2.0]), &indices, &indptr)?;
        let [rows, columns] = a.coords()?;
        for array in [indices, indptr, rows, columns, a.indices()?, a.indptr()?] {
            gpu.fill(&array.read_only().span()?, i64::MAX)?;
        }
        assert_eq!((a.indices()?.to_vec()?, a.indptr()?.to_vec()?), (vec![0, 2], vec![0, 1, 2]));
        assert_eq!(a.sum(1)?.to_vec()?, [1.0, 2.0]);
    }
    // Its indices would not exist until a replay.
    refused(gpu.capture(|| sparse::eye::<f64>(&gpu, [1, 1], 0)), InvalidState, &["captured"]);
    Ok(())
}

#[test]
fn a_first_product_in_a_graph_leaves_the_matrix_usable() -> Result<()> {
    let gpu = gpu();
    for format in FORMATS {
        let a = csr(&gpu, [2, 3], &[2, 0], &[0, 1, 2])?.asformat(format)?;
        let x = vector(&gpu, &[1.0, 10.0, 100.0]);
        let (graph, y) = gpu.capture(|| a.dot(&x))?;
        assert_eq!(a.dot(&x)?.to_vec()?, [-100.0, -2.0]);
        a.data().assign(3.0)?;
        gpu.replay(&graph)?;
        assert_eq!(y.to_vec()?, [300.0, 3.0]);
    }
    Ok(())
}

#[test]
fn matrices_without_entries_or_without_elements() -> Result<()> {
    let gpu = gpu();
    for (shape @ [rows, columns], format) in [[3, 2], [0, 2], [3, 0], [0, 0]]
        .into_iter()
        .flat_map(|shape| FORMATS.map(|format| (shape, format)))
    {
        let mut a = Matrix::<f64>::from_dense(Array::zeros(&gpu, shape)?, format)?;
        let ones = Array::<f64>::ones(&gpu, [columns])?;
        assert_eq!(a.dot(&ones)?.to_vec()?, vec![0.0; rows]);
        assert_eq!((a.sum(0)?.to_vec()?, a.sum(..)?.item()?), (vec![0.0; columns], 0.0));
        let square = a.dot(&a.t())?;
        let others = [a.add(&a)?, a.multiply(&a)?, a.multiply(&ones)?, a.submatrix(.., ..)?];
        assert!(others.iter().all(|other| (other.shape(), other.nnz()) == (shape, 0)));
        assert_eq!(square.toarray()?.to_vec()?, vec![0.0; rows * rows]);
        assert_eq!(sparse::kron(&a, &square)?.shape(), [rows * rows, columns * rows]);
        assert_eq!(connected_components(&square, Connection::Weak)?.0, rows);
        assert_eq!(connected_components(&square, Connection::Strong)?.0, rows);
        match columns {
            0 => drop(refused(a.argmax(1), InvalidArgument, &["no elements"])),
            _ => assert_eq!(a.argmax(1)?.to_vec()?, vec![0; rows]),
        }
        a.assign(.., Array::<i64>::zeros(&gpu, [0])?, 5.0)?;
        a.assign(.., .., 1.0)?;
        assert_eq!(a.nnz(), rows * columns);
    }
    Ok(())
}

#[test]
fn coordinates_beyond_32_bits() -> Result<()> {
    const FAR: i64 = 1 << 40;
    let gpu = gpu();
    let (rows, columns) = (vector(&gpu, &[FAR, 1, FAR, 1]), vector(&gpu, &[1, FAR, 1, 0]));
    let shape = [FAR as usize + 1; 2];
    let mut a = coo_matrix(shape, vector(&gpu, &[1.0, 2.0, 3.0, 5.0]), rows, columns)?;
    assert_eq!((a.nnz(), a.get(-1, 1)?.item()?, a.t().get(FAR, 1)?.item()?), (3, 4.0, 2.0));
    assert_eq!(a.dot(&a)?.get(FAR, FAR)?.item()?, 8.0);
    assert_eq!(a.dot(&a.t())?.get(1, 1)?.item()?, 29.0);
    assert_eq!(a.submatrix(2.., ..)?.coords()?[0].to_vec()?, [FAR - 2]);
    a.assign(.., 1.., 0.0)?;
    assert_eq!(a.data().to_vec()?, [5.0]);
    refused(sparse::kron(&a, &a), InvalidArgument, &["2^62"]);
    Ok(())
}

/// Checks products and sums against a loop, for rows of these lengths.
fn check_rows<T: Number>(lengths: &[usize], columns: &[usize]) -> Result<()> {
    let (gpu, mut random) = (gpu(), fastrand::Rng::with_seed(1));
    let width = lengths.iter().max().unwrap() + 3;
    let mut entries = BTreeMap::new();
    for (row, &length) in lengths.iter().enumerate() {
        entries.extend((0..length).map(|at| ((row, at + row % 3), f64::from(random.i8(-2..=2)))));
    }
    let along = |axis: usize| {
        vector(&gpu, &entries.keys().map(|at| [at.0, at.1][axis] as i64).collect::<Vec<_>>())
    };
    let values = vector(&gpu, &entries.values().copied().collect::<Vec<_>>());
    let a = coo_matrix([lengths.len(), width], values.cast::<T>(), along(0), along(1))?.tocsr()?;
    for &count in columns {
        let x: Vec<_> = (0..width * count).map(|_| f64::from(random.i8(-1..=1))).collect();
        let mut expected = vec![0.0; lengths.len() * count];
        for (&(row, at), value) in &entries {
            (0..count).for_each(|c| expected[row * count + c] += value * x[at * count + c]);
        }
        let product = a.dot(Array::from_slice(&gpu, [width, count], &x)?.cast::<T>())?;
        assert!(product.cast::<f64>().to_vec()? == expected, "{count} columns of {:?}", T::DTYPE);
    }
    let y: Vec<_> = lengths.iter().map(|_| f64::from(random.i8(-1..=1))).collect();
    let mut expected = vec![0.0; width];
    entries.iter().for_each(|(&(row, at), value)| expected[at] += value * y[row]);
    let product = a.t().dot(vector(&gpu, &y).cast::<T>())?;
    assert!(product.cast::<f64>().to_vec()? == expected, "the transpose of {:?}", T::DTYPE);

    let (mut sums, mut least) = (vec![0.0; lengths.len()], vec![0.0f64; lengths.len()]);
    for (&(row, _), value) in &entries {
        (sums[row], least[row]) = (sums[row] + value, least[row].min(*value));
    }
    let real = a.cast::<f64>()?;
    assert!(real.sum(1)?.to_vec()? == sums && real.min(1)?.to_vec()? == least);
    Ok(())
}

#[test]
fn long_and_empty_rows_across_tiles() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(2);
    let mut lengths = vec![0, 9000, 3, 2500];
    lengths.extend([0; 4500]);
    lengths.extend((0..900).map(|row| random.usize(..if row % 40 == 0 { 700 } else { 9 })));
    lengths.extend((0..60).map(|_| random.usize(60..140)).chain([4000]));
    check_rows::<f64>(&lengths, &[1, 2, 9])
}

#[test]
fn partial_sums_need_not_fit_16_bits() -> Result<()> {
    let gpu = gpu();
    let row = cuda_array::where_(Expr::index(&gpu, [1, 3884], 1).less(1984), -50.0, 50.0);
    let (a, total) = (Matrix::from_dense(row.cast::<f16>(), Format::Csr)?, f16::from_f32(-4200.0));
    for width in [1, 9] {
        assert_eq!(a.dot(Array::<f16>::ones(&gpu, [3884, width])?)?.to_vec()?, vec![total; width]);
    }
    assert_eq!((a.sum(1)?.item()?, a.min(1)?.item()?), (total, f16::from_f32(-50.0)));

    let matrix = |shape, values: [f32; 2]| {
        Matrix::from_dense(Array::from_slice(&gpu, shape, &values.map(f16::from_f32))?, Format::Csr)
    };
    let product = matrix([1, 2], [300.0, -300.0])?.dot(&matrix([2, 1], [300.0, 299.0])?)?;
    assert_eq!(product.data().item()?, f16::from_f32(300.0));
    Ok(())
}

#[test]
fn a_vector_fills_a_column_or_each_row() -> Result<()> {
    let gpu = gpu();
    let (mut a, v) = (sparse::eye::<f64>(&gpu, [2, 4], 0)?, vector(&gpu, &[5.0, 6.0]));
    a.assign(.., 3, &v)?;
    a.assign(.., 1..3, &v)?;
    assert_eq!(a.toarray()?.to_vec()?, [1.0, 5.0, 6.0, 5.0, 0.0, 5.0, 6.0, 6.0]);
    refused(a.assign(.., 3, vector(&gpu, &[1.0; 3])), InvalidArgument, &["broadcast"]);
    Ok(())
}

#[test]
fn a_view_on_another_stream_shares_the_values() -> Result<()> {
    let gpu = gpu();
    let (a, other) =
        (csr(&gpu, [2, 3], &[2, 0], &[0, 1, 2])?.tocsc()?, Stream::new(gpu.context())?);
    let view = a.on(&other)?;
    a.data().assign(3.0)?;
    let y = view.dot(vector(&gpu, &[1.0, 10.0, 100.0]))?;
    assert!(y.stream().as_raw() == other.as_raw() && y.to_vec()? == [300.0, 3.0]);
    refused(a.on(&support::private_gpu()), InvalidArgument, &["different contexts"]);
    Ok(())
}

#[test]
fn other_element_types() -> Result<()> {
    let lengths = [5, 0, 2300, 40];
    check_rows::<i32>(&lengths, &[1])?;
    check_rows::<f16>(&lengths, &[1])?;
    check_rows::<Complex<f32>>(&lengths, &[1])?;
    let bytes = Matrix::from_dense(Array::full(&gpu(), [2, 3], 200u8)?, Format::Csr)?;
    assert_eq!((bytes.sum(1)?.to_vec()?, bytes.min(1)?.to_vec()?), (vec![600; 2], vec![200; 2]));
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "gpu"), ignore = "too large for the emulator")]
fn large_products_are_right_and_repeat_their_bits() -> Result<()> {
    let lengths: Vec<_> = (1..20_000).map(|row| 200_000 / (row * 7919 % 20_011)).collect();
    check_rows::<f32>(&lengths, &[1, 3, 70])?;

    // The transpose's product takes these entries in several panels.
    check_rows::<f32>(&Vec::from_iter((0..9000).map(|row| 500 + row % 700)), &[])?;

    // More terms than are sorted at once.
    let gpu = gpu();
    let ones = Matrix::from_dense(Array::<f32>::ones(&gpu, [330, 330])?, Format::Csr)?;
    assert!(ones.dot(&ones)?.toarray()?.equal(330.0).all(..).item()?);

    let random = cuda_array::random::Generator::new(&gpu, 1);
    let a = Matrix::from_dense(random.standard_normal::<f32>([7, 300_000]), Format::Csr)?;
    let x = random.standard_normal::<f32>([300_000]).eval()?;
    let first = a.dot(&x)?.to_vec()?;
    assert!((0..10).all(|_| a.dot(&x).and_then(|y| y.to_vec()).is_ok_and(|y| y == first)));

    let nodes = 1 << 20;
    let from = Expr::index(&gpu, [nodes], 0);
    let to = (&from + 2) % nodes as i64;
    let rings = coo_matrix([nodes; 2], Array::<f32>::ones(&gpu, [nodes])?, &from, to)?;
    for connection in [Connection::Weak, Connection::Strong] {
        let (count, labels) = connected_components(&rings, connection)?;
        assert!(count == 2 && labels.cast::<i64>().array_equal(&from % 2)?);
    }
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "gpu"), ignore = "too large for the emulator")]
fn a_product_with_columns_beyond_32_bits() -> Result<()> {
    let (gpu, width) = (gpu(), (1 << 31) + 5);
    let (columns, indptr) = (vector(&gpu, &[width - 1, 4, width - 2]), vector(&gpu, &[0, 2, 3]));
    let a = csr_matrix([2, width as usize], vector(&gpu, &[1i8, 2, 3]), columns, indptr)?;
    let x = (Expr::index(&gpu, [width as usize], 0) % 11).cast::<i8>();
    assert_eq!(a.dot(x)?.to_vec()?, [6 + 2 * 4, 3 * 5]);
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "gpu"), ignore = "needs a GPU with 60 GB")]
fn huge_matrices_have_more_entries_than_32_bits_count() -> Result<()> {
    let _turn = support::much_memory();
    let (gpu, side) = (gpu(), 1 << 15);
    let ones = |shape| Matrix::from_dense(Array::<i8>::ones(&gpu, shape)?, Format::Csr);
    let a = sparse::kron(&ones([side + 1, 2])?, &ones([1, side])?)?;
    assert_eq!(a.nnz(), (1 << 31) + (1 << 16));
    a.data().slice_axis(0, -1)?.assign(7)?;
    let x = Expr::index(&gpu, [2 * side], 0).greater(2 * side as i64 - 4).cast::<i8>();
    assert_eq!(a.dot(x)?.slice_axis(0, -2..)?.to_vec()?, [3, 9]);
    assert_eq!((a.get(-1, -1)?.item()?, a.submatrix(-1, -2..)?.data().to_vec()?), (7, vec![1, 7]));
    Ok(())
}
