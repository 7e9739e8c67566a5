// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The bytes that one access touches, in a form that is quick to count and to search.
//!
//! An address is a sum of a term for each loop. Terms that interleave are merged until those that
//! remain are the axes of the array: bytes, columns, rows and so on. The access then touches a box on
//! those axes. In a triangular nest, straight cuts take corners off the box.

use super::{
    domain::{add, Domain, Linear},
    space::{Access, MAX_DEPTH},
};

/// One for each loop, and one for the bytes of an element.
const MAX_AXES: usize = MAX_DEPTH + 1;
const MAX_CUTS: usize = 6;
/// A cut that takes off less than this part of the box is left out.
const MIN_CUT: f64 = 0.005;
/// The rows of a slanted box may reach into the next ones, up to this many strides.
const MAX_OVERLAP: i64 = 3;
/// The fractional parts of irrational numbers, times 2^32, which spread samples evenly over an axis.
const ROTATIONS: [u32; MAX_DEPTH] = [
    0x9e37_79b9,
    0x6a09_e667,
    0xbb67_ae85,
    0xa54f_f53a,
    0x510e_527f,
    0x9b05_688c,
];

/// An index on each axis.
type Point = [i64; MAX_AXES];

/// A part of an address: `stride` times an index, which takes `count` values from `lowest` on.
#[derive(Clone, Copy, Default)]
struct Term {
    stride: i64,
    index: Linear,
    lowest: f64,
    count: i64,
    /// The bytes from the first to the last that the shorter terms reach.
    reach: i64,
}

impl Term {
    /// `width` is how many values the index takes in one iteration.
    fn new(stride: i64, index: Linear, width: i64, domain: &Domain) -> Self {
        let index = index.map(|step| if stride < 0 { -step } else { step });
        let lowest = domain.lowest(&index);
        let range = (domain.highest(&index) - lowest).max(0.0);
        Self {
            stride: stride.saturating_abs(),
            index,
            lowest,
            count: (range as i64).saturating_add(width),
            reach: 0,
        }
    }
}

/// The terms of an address, shortest stride first. The first is for the bytes of an element.
struct Terms {
    terms: [Term; MAX_AXES],
    length: usize,
    /// Whether the index of one term limits that of another.
    are_related: bool,
}

impl Terms {
    fn new(access: &Access, domain: &Domain) -> Self {
        let mut all = Self {
            terms: [Term::default(); MAX_AXES],
            length: 1,
            are_related: !domain.is_rectangular(),
        };
        (all.terms[0].stride, all.terms[0].count) = (1, access.bytes);
        for (depth, &stride) in access.address.steps.iter().enumerate() {
            if stride != 0 {
                let mut index = [0.0; MAX_DEPTH];
                index[depth] = 1.0;
                all.terms[all.length] = Term::new(stride, index, 1, domain);
                all.length += 1;
            }
        }
        while let Some(position) = all.find_interleaved() {
            all.merge(position, access.bytes, domain);
        }
        all
    }

    /// Sorts the terms, and finds the first that steps within the reach of the one before it.
    fn find_interleaved(&mut self) -> Option<usize> {
        self.terms[1..self.length].sort_unstable_by_key(|term| term.stride);
        self.terms[0].reach = 1;
        (1..self.length).find(|&position| {
            let (shorter, term) = (self.terms[position - 1], &mut self.terms[position]);
            let span = shorter.stride.saturating_mul(shorter.count - 1);
            term.reach = shorter.reach.saturating_add(span);
            let continues =
                term.stride % shorter.stride == 0 && term.stride / shorter.stride <= shorter.count;
            term.reach / MAX_OVERLAP > term.stride || (continues && !self.are_related)
        })
    }

    /// A step of Euclid's algorithm: the term at `position` keeps only the remainder of its stride.
    /// So a walk along a diagonal becomes one along the rows and one along the columns.
    fn merge(&mut self, position: usize, element_bytes: i64, domain: &Domain) {
        let (shorter, term) = (self.terms[position - 1], self.terms[position]);
        let mut quotient = (term.stride / shorter.stride) as f64;
        let mut remainder = term.stride % shorter.stride;
        if remainder > shorter.stride / 2 {
            (quotient, remainder) = (quotient + 1.0, remainder - shorter.stride);
        }
        let index = add(&shorter.index, quotient, &term.index);
        let width = if position == 1 { element_bytes } else { 1 };
        self.terms[position - 1] = Term::new(shorter.stride, index, width, domain);
        if remainder == 0 {
            self.length -= 1;
            self.terms[position] = self.terms[self.length];
        } else {
            self.terms[position] = Term::new(remainder, term.index, 1, domain);
            self.are_related = true;
        }
    }

    /// The cut at one corner of two `axes`, if there is one. A sign is 1 for the high end of its axis
    /// and -1 for the low end.
    fn cut(&self, axes: [usize; 2], signs: [f64; 2], domain: &Domain) -> Option<Cut> {
        let [one, other] = axes.map(|axis| &self.terms[axis]);
        let sides = [one.count as f64, other.count as f64];
        let candidate = |slope: [f64; 2]| {
            let weights = [signs[0] * slope[0], signs[1] * slope[1]];
            let function = add(
                &one.index.map(|step| step * weights[0]),
                weights[1],
                &other.index,
            );
            let limit =
                domain.highest(&function) - weights[0] * one.lowest - weights[1] * other.lowest;
            let corner =
                weights[0].max(0.0) * (sides[0] - 1.0) + weights[1].max(0.0) * (sides[1] - 1.0);
            let depth = corner - limit;
            let part = depth * depth / (2.0 * slope[0] * sides[0] * slope[1] * sides[1]);
            let axes = axes.map(|axis| axis as u8);
            (
                part,
                Cut {
                    axes,
                    weights,
                    limit,
                },
            )
        };
        // Nearly every triangle has a side at 45 degrees, or along the diagonal of its box.
        let (even, diagonal) = (candidate([1.0, 1.0]), candidate([sides[1], sides[0]]));
        let (part, cut) = if diagonal.0 > even.0 { diagonal } else { even };
        (part >= MIN_CUT).then_some(cut)
    }

    fn cuts<'a>(&'a self, domain: &'a Domain) -> impl Iterator<Item = Cut> + 'a {
        const CORNERS: [[f64; 2]; 4] = [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]];
        // The bytes of an element have no index, unless other terms were merged into them.
        let first = usize::from(self.terms[0].index == [0.0; MAX_DEPTH]);
        let last = if self.are_related { self.length } else { 0 };
        let pairs =
            (first..last).flat_map(move |other| (first..other).map(move |one| [one, other]));
        pairs.flat_map(move |axes| {
            let cut = move |signs| self.cut(axes, signs, domain);
            CORNERS.into_iter().filter_map(cut)
        })
    }
}

/// The weighted sum of the indices on two axes is at most `limit`.
#[derive(Clone, Copy, Default)]
struct Cut {
    axes: [u8; 2],
    weights: [f64; 2],
    limit: f64,
}

#[derive(Clone, Copy, Default)]
struct Axis {
    stride: i64,
    count: i64,
    reach: i64,
}

pub(super) struct Lattice {
    /// The address of the box's lowest corner.
    origin: i64,
    axes: [Axis; MAX_AXES],
    axis_count: usize,
    cuts: [Cut; MAX_CUTS],
    cut_count: usize,
    /// Whether two points of the box can have the same address.
    overlaps: bool,
}

impl Lattice {
    pub(super) fn new(access: &Access, domain: &Domain) -> Self {
        let all = Terms::new(access, domain);
        let terms = &all.terms[..all.length];
        let offset = terms.iter().map(|term| term.stride as f64 * term.lowest);
        let mut cuts = [Cut::default(); MAX_CUTS];
        let places = cuts.iter_mut().zip(all.cuts(domain));
        let cut_count = places.map(|(place, cut)| *place = cut).count();
        Self {
            origin: (access.address.constant).saturating_add(offset.sum::<f64>() as i64),
            axes: all.terms.map(|term| Axis {
                stride: term.stride,
                count: term.count,
                reach: term.reach,
            }),
            axis_count: all.length,
            cuts,
            cut_count,
            overlaps: terms.iter().any(|term| term.reach > term.stride),
        }
    }

    fn axes(&self) -> &[Axis] {
        &self.axes[..self.axis_count]
    }

    /// The number of points in the box.
    pub(super) fn points(&self) -> f64 {
        self.axes().iter().map(|axis| axis.count as f64).product()
    }

    /// Whether each point of the box is a byte of its own that the access touches.
    pub(super) fn is_full(&self) -> bool {
        self.cut_count == 0 && !self.overlaps
    }

    /// The address of one of `samples` evenly spread points of the box. `None` if the access does not
    /// touch it, or if another point stands for it.
    pub(super) fn sample(&self, number: u32, samples: u32) -> Option<i64> {
        let (mut point, mut offset) = (Point::default(), 0i64);
        let step = u32::MAX / samples;
        let mut fraction = step * number + step / 2;
        for (position, axis) in self.axes().iter().enumerate().rev() {
            point[position] = ((u128::from(axis.count as u64) * u128::from(fraction)) >> 32) as i64;
            offset = offset.wrapping_add(axis.stride.wrapping_mul(point[position]));
            let rotation = ROTATIONS.get(self.axis_count - 1 - position);
            fraction = rotation.map_or(0, |turn| turn.wrapping_mul(number).wrapping_add(turn / 2));
        }
        let mut first = Point::default();
        let mut is_first = || self.find(offset, &mut first) && first == point;
        (self.is_uncut(&point) && (!self.overlaps || is_first()))
            .then_some(self.origin.wrapping_add(offset))
    }

    pub(super) fn contains(&self, address: i64) -> bool {
        self.find(address.wrapping_sub(self.origin), &mut Point::default())
    }

    fn find(&self, offset: i64, point: &mut Point) -> bool {
        offset >= 0 && self.search(self.axis_count - 1, offset, point)
    }

    fn is_uncut(&self, point: &Point) -> bool {
        self.cuts[..self.cut_count].iter().all(|cut| {
            let [one, other] = cut.axes.map(|axis| point[usize::from(axis)] as f64);
            cut.weights[0] * one + cut.weights[1] * other <= cut.limit
        })
    }

    /// Finds the indices on the axes up to `position` that add up to `offset`, which is not negative.
    fn search(&self, position: usize, offset: i64, point: &mut Point) -> bool {
        let axis = &self.axes[position];
        if position == 0 {
            point[0] = offset;
            return offset < axis.count && self.is_uncut(point);
        }
        let mut index = (offset / axis.stride).min(axis.count - 1);
        let mut rest = offset - index * axis.stride;
        while index >= 0 && rest < axis.reach {
            point[position] = index;
            if self.search(position - 1, rest, point) {
                return true;
            }
            (index, rest) = (index - 1, rest.saturating_add(axis.stride));
        }
        false
    }
}
