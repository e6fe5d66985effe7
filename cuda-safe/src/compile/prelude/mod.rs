//! What NVRTC lacks and ordinary kernels expect: stand-ins for the usual C and C++ headers.

use std::sync::LazyLock;

/// The header that is included before every source.
pub(super) const ALWAYS: &str = "cuda_safe/basics.cuh";

/// The text of each header, and the names under which it can be included. The names with no text
/// are headers whose contents NVRTC or `basics.cuh` already has.
const HEADERS: &[(&str, &[&str])] = &[
    (include_str!("basics.cuh"), &[ALWAYS]),
    (
        include_str!("integers.cuh"),
        &["stdint.h", "inttypes.h", "cstdint", "cinttypes", "sys/types.h"],
    ),
    (include_str!("std_math.cuh"), &["cmath", "cstdlib", "cstddef", "cstdio", "cstring"]),
    (include_str!("std_definitions.cuh"), &["stddef.h"]),
    (include_str!("algorithm.cuh"), &["algorithm", "numeric", "functional"]),
    (include_str!("type_traits.cuh"), &["type_traits"]),
    (include_str!("utility.cuh"), &["utility", "tuple"]),
    (include_str!("array.cuh"), &["array"]),
    (include_str!("driver_types.cuh"), &["cuda.h"]),
    (include_str!("limits.cuh"), &["limits"]),
    (include_str!("complex.cuh"), &["cuda_safe/complex.cuh"]),
    (include_str!("complex_functions.cuh"), &["cuda_safe/complex_functions.cuh"]),
    (include_str!("precise.cuh"), &["cuda_safe/precise.cuh"]),
    (include_str!("texture.cuh"), &["cuda_safe/texture.cuh"]),
    (include_str!("thrust.cuh"), &["cuda_safe/thrust.cuh"]),
    ("#include <cuda_safe/complex.cuh>\nusing cuda_safe::complex;", &["complex.cuh"]),
    ("#include <cuda_safe/thrust.cuh>\nusing cuda_safe::complex;", &["cupy/complex.cuh"]),
    ("#include <cuda_safe/thrust.cuh>", &["thrust/complex.h"]),
    (
        "#include <cuda_safe/complex.cuh>\nnamespace std { using namespace cuda_safe; }",
        &["complex"],
    ),
    ("#include <cuda_safe/complex.cuh>\nnamespace pycuda = cuda_safe;", &["pycuda-complex.hpp"]),
    ("", &["math.h", "stdio.h", "stdlib.h", "string.h", "stdbool.h", "assert.h", "cassert"]),
    ("", &["float.h", "cfloat", "limits.h", "climits", "new", "initializer_list"]),
    ("", &["cuda_runtime.h", "cuda_runtime_api.h", "device_launch_parameters.h"]),
];

/// Names and texts.
pub(super) fn headers<'a>() -> impl Iterator<Item = (&'a str, &'a str)> {
    HEADERS.iter().flat_map(|&(text, names)| names.iter().map(move |&name| (name, text)))
}

pub(super) fn stands_in_for(name: &str) -> bool {
    headers().any(|header| header.0 == name)
}

/// A hash that changes whenever the prelude does.
pub(super) fn digest() -> u128 {
    static DIGEST: LazyLock<u128> = LazyLock::new(|| super::cache::key(HEADERS));
    *DIGEST
}

/// The headers that nvcc needs too, because they do not stand in for headers of its own.
pub(super) fn additions<'a>() -> impl Iterator<Item = (&'a str, &'a str)> {
    headers().filter(|(name, _)| name.ends_with(".cuh") || name.ends_with(".hpp"))
}
