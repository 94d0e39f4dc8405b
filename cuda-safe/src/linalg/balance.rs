//! A similarity transform that prepares a general matrix for cuSOLVER's eigensolver. It runs on the host.
//!
//! A permutation sets aside the eigenvalues that can be read from the diagonal. Powers of two balance the block that is
//! left, and a reflection mixes it, since cuSOLVER faults where its shifts stall, as they do on a cyclic permutation.

use crate::c64;
use std::ops::Range;

/// The exponent of the greatest element that cuSOLVER gets.
pub const CEILING: i32 = 20;

/// The same while the matrix is balanced. It leaves the most room for small elements, and some for growth.
const WORKING: i32 = 900;

pub struct Similarity {
    /// The original index of each row and column.
    order: Vec<usize>,
    block: Range<usize>,
    scales: Vec<f64>,
    /// The reflection's normal in the block, with a squared norm of 2 or 0.
    normal: Vec<f64>,
    /// The matrix has also been multiplied by 2 to this power.
    exponent: i32,
}

/// Two factors whose product is 2 to this power, which may be beyond the range of `f64`.
fn power_of_two(exponent: i32) -> [f64; 2] {
    [exponent / 2, exponent - exponent / 2].map(|half| 2f64.powi(half))
}

/// Gives the greatest element the exponent `wanted`, and returns the exponent of the factor.
fn rescale(a: &mut [c64], wanted: i32) -> i32 {
    let greatest = a.iter().map(|x| x.re.abs().max(x.im.abs())).fold(0.0, f64::max);
    let exponent = if greatest > 0.0 { wanted - greatest.log2().floor() as i32 } else { 0 };
    let [first, second] = power_of_two(exponent);
    a.iter_mut().for_each(|x| *x = *x * first * second);
    exponent
}

/// An order that makes the matrix upper triangular outside one block on its diagonal, and that block.
fn isolate(n: usize, a: &[c64]) -> (Vec<usize>, Range<usize>) {
    let links = |row: usize, col: usize| usize::from(row != col && a[col * n + row] != c64::ZERO);
    // How many others each index has in its column and in its row, until it is set aside.
    let mut counts = vec![[0; 2]; n];
    for (row, col) in (0..n).flat_map(|col| (0..n).map(move |row| (row, col))) {
        counts[col][0] += links(row, col);
        counts[row][1] += links(row, col);
    }
    let (mut left, mut ends) = (Vec::from_iter(0..n), [Vec::new(), Vec::new()]);
    while let Some(place) = left.iter().position(|&index| counts[index].contains(&0)) {
        let index = left.remove(place);
        ends[usize::from(counts[index][0] > 0)].push(index);
        for &other in &left {
            counts[other] = [counts[other][0] - links(index, other), counts[other][1] - links(other, index)];
        }
    }
    let ([first, last], len) = (ends, left.len());
    let block = first.len()..first.len() + len;
    (first.into_iter().chain(left).chain(last.into_iter().rev()).collect(), block)
}

/// Parlett and Reinsch's balancing. The norms include the diagonal, which keeps the vectors of a nearly triangular matrix accurate.
fn balance(n: usize, a: &mut [c64], block: Range<usize>) -> Vec<f64> {
    let limit = 2f64.powi(WORKING + 2 * CEILING);
    let (mut scales, mut has_changed) = (vec![1.0; n], true);
    while std::mem::take(&mut has_changed) {
        for index in block.clone() {
            let [col, row] = [(index * n, 1), (index, n)].map(|(start, step)| (0..n).map(move |at| start + at * step));
            let norm = |line: &dyn Fn(usize) -> usize| block.clone().map(|at| a[line(at)].l1_norm()).sum::<f64>();
            let (col_norm, row_norm) = (norm(&|at| index * n + at), norm(&|at| at * n + index));
            let wanted = scales[index] * ((row_norm.log2() - col_norm.log2()) / 2.0).round().exp2();
            // Only the rest of the block is sure to shrink, so nothing beside it may grow beyond the limit.
            let factor = wanted.clamp(2f64.powi(-460), 2f64.powi(460)) / scales[index];
            let (grown, growth) = if factor > 1.0 { (col.clone(), factor) } else { (row.clone(), factor.recip()) };
            if col_norm * factor + row_norm / factor < 0.95 * (col_norm + row_norm)
                && grown.into_iter().all(|at| a[at].l1_norm() * growth < limit)
            {
                col.for_each(|at| a[at] *= factor);
                row.for_each(|at| a[at] /= factor);
                (scales[index], has_changed) = (scales[index] * factor, true);
            }
        }
    }
    scales
}

impl Similarity {
    /// Transforms a matrix that is stored by columns, unless it is not finite.
    pub fn apply(n: usize, a: &mut [c64]) -> Self {
        if !a.iter().all(|x| x.is_finite()) {
            return Self::apply(n, &mut vec![c64::ZERO; n * n]);
        }
        let exponent = rescale(a, WORKING);
        let (order, block) = isolate(n, a);
        let ordered: Vec<c64> = (0..n * n).map(|at| a[order[at / n] * n + order[at % n]]).collect();
        a.copy_from_slice(&ordered);
        let mut scales = balance(n, a, block.clone());
        // Scaling can cost the vectors digits, so it is kept only where it shrinks the block a great deal.
        let places = || block.clone().flat_map(|col| block.clone().map(move |row| col * n + row));
        let greatest = |a: &[c64]| places().map(|at| a[at].l1_norm()).fold(0.0, f64::max);
        if greatest(a) * 16.0 > greatest(&ordered) {
            a.copy_from_slice(&ordered);
            scales.fill(1.0);
        }
        // A block of two is solved without shifts.
        let mut normal: Vec<f64> =
            block.clone().map(|at| if block.len() > 2 { ((at + 1) as f64).powi(2).sin() } else { 0.0 }).collect();
        let factor = (2.0 / normal.iter().map(|x| x * x).sum::<f64>().max(f64::EPSILON)).sqrt();
        normal.iter_mut().for_each(|x| *x *= factor);
        let this = Self { order, block, scales, normal, exponent };

        a.chunks_mut(n).for_each(|col| this.reflect(col));
        let (columns, mut image) = (&mut a[this.block.start * n..this.block.end * n], vec![c64::ZERO; n]);
        for (col, weight) in columns.chunks(n).zip(&this.normal) {
            image.iter_mut().zip(col).for_each(|(sum, x)| *sum += x * weight);
        }
        for (col, weight) in columns.chunks_mut(n).zip(&this.normal) {
            col.iter_mut().zip(&image).for_each(|(x, sum)| *x -= sum * weight);
        }
        Self { exponent: exponent + rescale(a, CEILING), ..this }
    }

    fn reflect(&self, vector: &mut [c64]) {
        let part = &mut vector[self.block.clone()];
        let along: c64 = part.iter().zip(&self.normal).map(|(x, weight)| x * weight).sum();
        part.iter_mut().zip(&self.normal).for_each(|(x, weight)| *x -= along * weight);
    }

    /// Turns an eigenvalue of the transformed matrix into one of the original.
    pub fn restore_value(&self, value: &mut c64) {
        let [first, second] = power_of_two(-self.exponent);
        *value = *value * first * second;
    }

    /// Turns an eigenvector of the transformed matrix into one of the original, with a norm of 1.
    pub fn restore_vector(&self, vector: &mut [c64]) {
        self.reflect(vector);
        let scaled: Vec<c64> = vector.iter().zip(&self.scales).map(|(x, scale)| x * scale).collect();
        let norm = scaled.iter().map(c64::norm_sqr).sum::<f64>().sqrt();
        self.order.iter().zip(scaled).for_each(|(&at, x)| vector[at] = x / norm);
    }
}
