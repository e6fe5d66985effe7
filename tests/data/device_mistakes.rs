//! Rust that a `#[device]` function cannot have. Each line with a comment must fail to compile, with an error
//! that holds the comment's text, and no other line may fail.
#![allow(unused, unconditional_recursion)]

use cuda_array::{Array, device};

#[derive(Clone, Copy)]
pub struct Plain(f32);

#[device]
#[derive(Clone, Copy)]
pub struct Known(f32);

impl PartialEq for Known {
    fn eq(&self, other: &Self) -> bool {
        self.0.abs() == other.0.abs()
    }
}

#[device]
#[derive(Clone, Copy, PartialEq)]
pub struct Outer(Known);

impl std::iter::Sum for Known {
    fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
        Self(items.count() as f32)
    }
}

impl Known {
    fn twice(self) -> f32 {
        self.0 * 2.0
    }

    fn of(x: f32) -> Self {
        Self(x)
    }
}

fn ordinary(x: f32) -> f32 {
    x
}

#[device]
pub fn values(x: f32) {
    let _ = Plain(x); // structs with `#[device]`
    let _ = x as u128; // numbers up to 64 bits
    let _ = Known(x).twice(); // put `#[device]` on the `impl`
    let _ = Known(x) == Known(1.0); // or compare the members
    let _ = Outer(Known(x)) == Outer(Known(1.0)); // or compare the members
    let _ = (x, Known(x)) == (x, Known(1.0)); // or compare the members
    let _ = [Known(x)].contains(&Known(1.0)); // cannot do this on the GPU
    let _: Known = [Known(x)].into_iter().sum(); // cannot do this on the GPU
    let _ = x.next_up(); // lists the methods of numbers
    let _ = Known::of(x); // put `#[device]` on the `impl`
    let _ = ordinary(x); // ordinary
    let _ = *Known(x); // name the field
}

impl std::ops::Deref for Known {
    type Target = f32;

    fn deref(&self) -> &f32 {
        &self.0
    }
}

pub trait Wrapping {
    fn fract(self) -> Self;
}

#[device]
pub fn lookalike<T: cuda_array::Element + Wrapping>(x: T) {
    let _ = x.fract(); // cannot do this on the GPU
}

#[device]
pub fn closure(x: f32) {
    let _ = (|y: f32| x + y, 1); // write a `#[device]` function
}

#[device]
pub fn iterator(x: &[f32]) {
    let _ = x.iter().map(|x| x + 1.0); // end it with a method such as `sum`
}

#[device]
pub fn collected(x: &[f32]) {
    let _: Vec<_> = x.iter().collect(); // `std::array::from_fn`
}

#[device]
pub fn zipped_late(x: &[f32]) {
    for _ in x.iter().filter(|x| **x > 0.0).zip(x) {}; // `zip` must come before `filter`
}

#[device]
pub fn reversed_late(x: &[f32]) {
    for _ in x.iter().map(|x| x + 1.0).skip(1).rev() {}; // `rev` must come before `skip`
}

#[device]
pub fn moved(mut x: f32) {
    let add = move |y: f32| x + y; // remove `move`
}

// An item's error hides the unresolved names of its module.
pub mod shapes {
    #[cuda_array::device]
    pub enum Shape { Point, Circle(f32) } const _: () = (); // put it in a struct
}

pub trait Length {
    fn len(&self) -> usize {
        7
    }
}

impl Length for device::Grid<f32, 2> {}

#[device]
pub fn not_a_slice(image: &device::Grid<f32, 2>) {
    let _ = image.len(); // cannot do this on the GPU
}

pub type Lent<'a> = &'a mut f32;

#[device]
pub fn first(x: &mut [f32]) -> Lent<'_> {
    &mut x[0]
}

#[device]
pub fn through_an_alias(x: &mut [f32]) {
    let _ = first(x); // cannot return `&mut`
}

fn max(a: u8, b: u8) -> u8 {
    a + b
}

#[device]
pub fn not_the_standard_one(x: u8) {
    let _ = max(x, 1); // a different fn item
}

#[device]
pub fn adaptor(x: &[f32]) {
    for _ in x.iter().chain(x) {}; // with indices
}

#[device]
pub fn result(x: f32) {
    let _: Result<f32, ()> = Ok(x); // use `Option`
}

#[device]
pub fn text() {
    let _ = "text"; // use numbers
}

#[device]
pub fn printing(x: f32) {
    println!("{x}"); // call the function on the CPU
}

#[device]
pub fn heap() {
    let _ = vec![1]; // use an array
}

#[device]
pub fn recursion(n: u32) {
    recursion(n); // write a loop
}

#[device]
pub fn raw() {
    unsafe {}; // remove `unsafe`
}

#[device]
pub fn range() {
    let _ = 0..3; // keep its two ends
}

#[device]
pub fn half(x: f32) -> f32 {
    x / 2.0
}

#[device]
pub fn product(x: f32, y: f32) -> f32 {
    x * y
}

pub fn calls(x: &Array<f32>, wide: &Array<f64>) {
    let _ = half::map(wide); // `.cast()` is free
    let _ = product::map((x, 2)); // types are never promoted
    let _ = half::map((x, x)); // does not give values of `f32`
}
