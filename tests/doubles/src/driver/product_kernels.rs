//! What a launch from one of the `product` families asks for, with checks on the host's choice of kernel and layout.
//!
//! The sums are exact, so this says nothing about the real kernels' rounding. Only the thin kernels run their own code.

use super::attributes::TensorMap;
use crate::{
    element::{F32, Type},
    memory::Run,
    world::Work,
};
use cuda_safe_kernels::parameters::{
    product::{self, Coefficient, Product},
    product_hopper::Mapped,
    product_small::Small,
    product_split::Split,
    product_thin::Thin,
};
use libloading::Library;
use num_complex::Complex64;
use std::{
    ffi::c_void,
    sync::{Arc, LazyLock},
};

/// An operand, with strides that can be indexed by axis.
#[derive(Clone, Copy)]
struct Matrices {
    data: u64,
    strides: [i64; 3],
    conjugated: bool,
}

impl From<product::Matrices> for Matrices {
    fn from(product::Matrices { data, step, down, across, conjugated, .. }: product::Matrices) -> Self {
        Self { data, strides: [step, down, across].map(|stride| stride as i64), conjugated: conjugated != 0 }
    }
}

impl Matrices {
    fn at(self, element: Type, index: [i64; 3]) -> u64 {
        self.data.wrapping_add_signed((0..3).map(|axis| index[axis] * self.strides[axis] * element.size).sum())
    }

    /// Checks the access to everything from the lowest element to the highest.
    fn touch(self, run: &mut Run<'_>, element: Type, shape: [i64; 3], write: bool) -> Option<()> {
        if shape.contains(&0) {
            return Some(());
        }
        let end = |sign| [0, 1, 2].map(|axis| if self.strides[axis].signum() == sign { shape[axis] - 1 } else { 0 });
        let (low, high) = (self.at(element, end(-1)), self.at(element, end(1)));
        run.touch(low, (high - low) as usize + element.size as usize, element.size as usize, write)
    }

    /// Whether the elements follow each other along `axis`, in runs that start on multiples of 16 bytes.
    fn is_aligned(self, element: Type, shape: [i64; 3], axis: usize) -> bool {
        let starts = self.data as i64 | ((self.strides[0] | self.strides[3 - axis]) * element.size);
        (shape[axis] == 1 || self.strides[axis] == 1) && starts % 16 == 0
    }

    fn is_packed(self, element: Type, shape: [i64; 3], axis: usize) -> bool {
        self.is_aligned(element, shape, axis) && shape[axis] * element.size % 16 == 0
    }
}

impl TensorMap {
    fn describes(self, factor: Matrices, [count, lines, k]: [i64; 3]) -> bool {
        let count = if factor.strides[0] == 0 { 1 } else { count };
        let steps_alike = |size, stride: u64, elements| size == 1 || stride as i64 == 4 * elements;
        (self.address, self.sizes) == (factor.data, [k, lines, count].map(|size| size as u64))
            && steps_alike(lines, self.strides[0], factor.strides[1])
            && steps_alike(count, self.strides[1], factor.strides[0])
    }
}

fn indices([count, rows, cols]: [i64; 3]) -> impl Iterator<Item = [i64; 3]> {
    (0..count * rows * cols).map(move |index| [index / cols / rows, index / cols % rows, index % cols])
}

fn multiply(run: &mut Run<'_>, name: &str, product: Product, maps: Option<[TensorMap; 2]>) -> Option<()> {
    let ([a, b, c], element) = ([product.a, product.b, product.c].map(Matrices::from), Type::of(name));
    let [count, m, n, k] = [product.count, product.m, product.n, product.k].map(|size| size as i64);
    let factors = [(a, [count, m, k]), (b, [count, n, k])];
    let suits = |side: usize| {
        let (factor, shape) = factors[side];
        match name.split('_').nth(2 + side) {
            _ if name.contains("mma_") => {
                factor.is_aligned(element, shape, 2) && maps.is_none_or(|maps| maps[side].describes(factor, shape))
            }
            Some("along") => k == 0 || factor.is_packed(element, shape, 2),
            Some("across") => k == 0 || factor.is_packed(element, shape, 1),
            _ => true,
        }
    };
    if !(suits(0) && suits(1) && (product.c.packed == 0 || c.is_packed(element, [count, m, n], 2))) {
        run.memory.violations.push(format!("product_{name} was given a layout that it cannot take"));
    }

    let [alpha, beta] = [product.alpha, product.beta].map(|Coefficient { value, address, conjugated }| {
        if address != 0 {
            run.touch(address, element.size as usize, element.size as usize, false)?;
        }
        // SAFETY: the address has been checked, and the value has room for any element.
        Some(unsafe { element.get(if address == 0 { value.as_ptr() as u64 } else { address }, conjugated != 0) })
    });
    let (alpha, beta) = (alpha?, beta?);
    factors.iter().try_for_each(|&(factor, shape)| factor.touch(run, element, shape, false))?;
    c.touch(run, element, [count, m, n], true)?;
    // SAFETY: all three operands have been checked.
    let get = |of: Matrices, index| unsafe { element.get(of.at(element, index), of.conjugated) };
    let (is_split, scaled) = (name.ends_with("split"), |by, x| if by == Complex64::ZERO { by } else { by * x });
    for [item, i, j] in indices([count, m, n]) {
        // In a split factor, the other part of a value is 16 places away.
        let term = |l: i64| match (is_split, l & 16) {
            (true, 0) => get(a, [item, i, l]) * (get(b, [item, j, l]) + get(b, [item, j, l + 16])),
            (true, _) => get(a, [item, i, l]) * get(b, [item, j, l - 16]),
            (false, _) => get(a, [item, i, l]) * get(b, [item, j, l]),
        };
        let value = scaled(alpha, (0..k).map(term).sum::<Complex64>()) + scaled(beta, get(c, [item, i, j]));
        // SAFETY: the output has been checked.
        unsafe { element.set(c.at(element, [item, i, j]), value) };
    }
    Some(())
}

fn split(run: &mut Run<'_>, Split { from, to, lines, k, .. }: Split, blocks: u32) -> Option<()> {
    let (from, lines, k) = (Matrices::from(from), lines as i64, k as i64);
    let (count, padded) = (i64::from(blocks) / ((lines + 63) / 64 * ((k + 63) / 64)), (k + 15) / 16 * 16);
    from.touch(run, F32, [count, lines, k], false)?;
    run.touch(to, (8 * count * lines * padded) as usize, 16, true)?;
    for [item, line, l] in indices([count, lines, padded]) {
        let place = (to as *mut f32).wrapping_add((2 * (item * lines + line) * padded + l + l / 16 * 16) as usize);
        // SAFETY: both sides have been checked.
        unsafe {
            let value = if l < k { *(from.at(F32, [item, line, l]) as *const f32) } else { 0.0 };
            *place = f32::from_bits(value.to_bits() & !0x1fff);
            *place.add(16) = value - *place;
        }
    }
    Some(())
}

/// A launch of a kernel of `product_thin.cu`, as `host/products.cpp` compiles it.
unsafe fn thin(name: &str, [blocks, block, shared]: [u32; 3], parameter: *const c_void) -> Work {
    // SAFETY: the build script made the file.
    static HOST: LazyLock<Library> =
        LazyLock::new(|| unsafe { Library::new(concat!(env!("OUT_DIR"), "/products.so")) }.expect("it is built"));
    type Launch = unsafe extern "C" fn(usize, *const c_void, u32, u32, u32) -> bool;
    let (element, adds_spans, is_staged) = (Type::of(name), name.contains("spans"), name.contains("_a"));
    // SAFETY: the staged kernels take a `Thin`, which starts with the `Product` that the others take.
    let (product, thin) = unsafe { (*parameter.cast::<Product>(), is_staged.then(|| *parameter.cast::<Thin>())) };
    // SAFETY: both entry points have this signature.
    let (function, launch) = unsafe {
        let launch =
            *HOST.get::<Launch>(if is_staged { "launch_thin" } else { "launch_product" }).expect("it is there");
        (*HOST.get::<usize>(format!("product_{name}")).expect("the kernel exists"), launch)
    };
    Arc::new(move |run| {
        let [a, b, c] = [product.a, product.b, product.c].map(Matrices::from);
        let [count, m, n, k] =
            [product.count, product.m, product.n, thin.map_or(product.k, |thin| thin.terms)].map(|size| size as i64);
        let read = if adds_spans { vec![(a, [count, m, n])] } else { vec![(a, [1, m, k]), (b, [1, n, k])] };
        read.iter().try_for_each(|&(factor, shape)| factor.touch(run, element, shape, false))?;
        c.touch(run, element, [count, m, n], true)?;
        for address in [product.alpha.address, product.beta.address].into_iter().filter(|&address| address != 0) {
            run.touch(address, element.size as usize, element.size as usize, false)?;
        }
        let values = thin.as_ref().map_or((&raw const product).cast(), |thin| std::ptr::from_ref(thin).cast());
        // SAFETY: the operands have been checked, and work runs under the world's lock.
        if !unsafe { launch(function, values, blocks, block, shared) } {
            run.memory.violations.push("a thin product overran its shared memory".into());
        }
        Some(())
    })
}

/// The work of a launch, if the kernel is one of the matrix products'.
pub unsafe fn kernel(name: &str, config @ [blocks, ..]: [u32; 3], parameters: *const *const c_void) -> Option<Work> {
    let name = name.strip_prefix("product_")?.to_owned();
    // SAFETY: each kernel takes the one struct that its name stands for, and a map holds this double's description.
    unsafe {
        if name.starts_with("thin_") {
            return Some(thin(&name, config, *parameters));
        }
        if name == "split" {
            let values = *(*parameters).cast();
            return Some(Arc::new(move |run| split(run, values, blocks)));
        }
        let (product, maps) = match name.split('_').next()? {
            "wgmma" => {
                let Mapped { a, b, product, .. } = *(*parameters).cast();
                (product, Some([a, b].map(|map| *map.opaque.as_ptr().cast::<TensorMap>())))
            }
            "small" => ((*(*parameters).cast::<Small>()).product, None),
            _ => (*(*parameters).cast(), None),
        };
        Some(Arc::new(move |run| multiply(run, &name, product, maps)))
    }
}
