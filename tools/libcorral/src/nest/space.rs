// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The iterations of a nest. Each loop counts from 0, and its variable is named by its depth.

/// `tools/commands/cc/Nest.h` has the same limits.
pub(super) const MAX_DEPTH: usize = 6;
pub(super) const MAX_LOOPS: usize = 32;
pub(super) const MAX_ACCESSES: usize = 64;

/// A constant plus a multiple of each variable.
#[derive(Clone, Copy, Default)]
pub(super) struct Affine {
    pub(super) constant: i64,
    pub(super) steps: [i64; MAX_DEPTH],
}

impl Affine {
    pub(super) fn new(values: &[i64]) -> Self {
        let (constant, mut steps) = (values[0], [0; MAX_DEPTH]);
        steps[..values.len() - 1].copy_from_slice(&values[1..]);
        Self { constant, steps }
    }

    /// The multiples alone.
    pub(super) fn linear(&self) -> [f64; MAX_DEPTH] {
        self.steps.map(|step| step as f64)
    }

    fn at(&self, point: &[f64; MAX_DEPTH]) -> f64 {
        let terms = self.steps.iter().zip(point);
        self.constant as f64 + terms.map(|(&step, x)| step as f64 * x).sum::<f64>()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Loop {
    pub(super) parent: usize,
    pub(super) depth: usize,
    pub(super) trips: Affine,
}

#[derive(Clone, Copy)]
pub(super) struct Access {
    /// The index of the innermost loop around the access.
    pub(super) within: usize,
    pub(super) bytes: i64,
    pub(super) address: Affine,
}

pub(super) struct Nest<'a> {
    pub(super) loops: &'a [Loop],
    pub(super) accesses: &'a [Access],
}

/// The trip counts of a loop and of those around it, outermost first.
#[derive(Clone, Copy, Default)]
pub(super) struct Chain {
    trips: [Affine; MAX_DEPTH],
    length: usize,
}

impl Chain {
    pub(super) fn trips(&self) -> &[Affine] {
        &self.trips[..self.length]
    }

    /// Whether some trip count depends on the variable at `depth`.
    fn depends_on(&self, depth: usize) -> bool {
        self.trips().iter().any(|trips| trips.steps[depth] != 0)
    }

    fn count(&self, depth: usize, mut point: [f64; MAX_DEPTH]) -> f64 {
        let Some(trips) = self.trips().get(depth) else {
            return 1.0;
        };
        let trips = trips.at(&point).max(0.0);
        if !self.depends_on(depth) {
            return trips * self.count(depth + 1, point);
        }
        // Gauss's rule for a sum: two points are exact up to the third power of the variable.
        let spread = ((trips * trips - 1.0).max(0.0) / 12.0).sqrt();
        let inner = [-spread, spread].map(|offset| {
            point[depth] = (trips - 1.0) / 2.0 + offset;
            self.count(depth + 1, point)
        });
        trips * (inner[0] + inner[1]) / 2.0
    }
}

impl Nest<'_> {
    pub(super) fn chain(&self, innermost: usize) -> Chain {
        let mut current = self.loops[innermost];
        let mut chain = Chain {
            length: current.depth + 1,
            ..Chain::default()
        };
        for _ in 0..chain.length {
            chain.trips[current.depth] = current.trips;
            current = self.loops[current.parent];
        }
        chain
    }

    /// How often the body of a loop runs in one `pass` of the outermost.
    pub(super) fn iterations_in_pass(&self, index: usize, pass: f64) -> f64 {
        let mut point = [0.0; MAX_DEPTH];
        point[0] = pass;
        self.chain(index).count(1, point)
    }

    /// How often the body of a loop runs in all.
    pub(super) fn iterations(&self, index: usize) -> f64 {
        self.chain(index).count(0, [0.0; MAX_DEPTH])
    }
}
