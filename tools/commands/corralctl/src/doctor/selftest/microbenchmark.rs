// SPDX-License-Identifier: GPL-2.0

//! The loops of the self-test.

use std::hint::black_box;

/// The steps of one call of [`Loop::run_batch`].
pub(super) const BATCH_STEPS: usize = 1024;
/// The operations in a step of [`Microbenchmark::Chain`].
pub(super) const CHAIN_OPERATIONS: f64 = 128.0;
pub(super) const LINE_BYTES: usize = size_of::<Line>();
/// `malloc` maps new pages for so large a block. For a smaller one it may reuse pages that an
/// earlier loop has put on another node. Pages that are not touched cost nothing.
const FRESH_BYTES: usize = 64 << 20;

/// The loops over memory take a step for each cache line.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Microbenchmark {
    /// Arithmetic that a wider or faster core does faster.
    Compute,
    /// Operations that take a cycle on any core, each of which waits for the one before.
    Chain,
    /// Follows pointers in random order, so each step waits for a load.
    Chase,
    /// Reads the lines in order.
    Read,
    /// Changes them, so each is read and written back.
    Modify,
    /// Changes every second batch and reads the others, as the kernel does to measure the peak.
    Mix,
}

/// A cache line that names the next.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(usize);

/// A microbenchmark with its memory.
pub(super) struct Loop {
    pub(super) benchmark: Microbenchmark,
    /// Where it runs. `None` leaves that to the plugin.
    pub(super) cpu: Option<u32>,
    lines: Vec<Line>,
    at: usize,
}

/// Unlike a loop, this is sure to be unrolled.
macro_rules! four_times {
    ($statement:expr) => {{
        $statement;
        $statement;
        $statement;
        $statement;
    }};
}

impl Loop {
    /// Its `bytes` of memory come from the node of the calling thread.
    pub(super) fn new(benchmark: Microbenchmark, cpu: Option<u32>, bytes: usize) -> Self {
        let count = (bytes / LINE_BYTES).next_multiple_of(BATCH_STEPS);
        let mut lines = Vec::with_capacity(count.max(FRESH_BYTES / LINE_BYTES));
        lines.extend((0..count).map(Line));
        if benchmark == Microbenchmark::Chase {
            // Sattolo's algorithm, which makes one cycle of all lines.
            let mut random = fastrand::Rng::with_seed(1);
            for last in (1..count).rev() {
                lines.swap(last, random.usize(..last));
            }
        }
        Self {
            benchmark,
            cpu,
            lines,
            at: 0,
        }
    }

    /// The steps of one pass over its memory.
    pub(super) fn lines(&self) -> usize {
        self.lines.len()
    }

    pub(super) fn run_batch(&mut self) {
        let steps = 0..BATCH_STEPS;
        match self.benchmark {
            Microbenchmark::Compute => {
                let step = |word: u64| word.rotate_left(7).wrapping_add(word);
                let chains: [u64; 6] = black_box([1, 2, 3, 4, 5, 6]);
                black_box(steps.fold(chains, |chains, _| chains.map(step)));
            }
            Microbenchmark::Chain => {
                let [mut word, mask, addend]: [u64; 3] = black_box([1, 2, 3]);
                for _ in steps {
                    four_times!(four_times!(four_times!(
                        word = (word ^ mask).wrapping_add(addend)
                    )));
                }
                black_box(word);
            }
            Microbenchmark::Chase => self.at = steps.fold(self.at, |at, _| self.lines[at].0),
            Microbenchmark::Read => self.stream(false),
            Microbenchmark::Modify => self.stream(true),
            Microbenchmark::Mix => self.stream(self.at / BATCH_STEPS % 2 == 0),
        }
    }

    fn stream(&mut self, modifies: bool) {
        let batch = &mut self.lines[self.at..][..BATCH_STEPS];
        if modifies {
            batch.iter_mut().for_each(|line| line.0 = !line.0);
            black_box(batch);
        } else {
            black_box(batch.iter().fold(0, |sum, line| sum ^ line.0));
        }
        self.at = (self.at + BATCH_STEPS) % self.lines.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chase_visits_every_line() {
        let lines = Loop::new(Microbenchmark::Chase, None, 2048 * LINE_BYTES).lines;
        let visits = std::iter::successors(Some(lines[0].0), |&at| (at != 0).then(|| lines[at].0));
        assert_eq!(visits.count(), 2048);
    }

    #[test]
    fn the_mix_changes_half_of_its_lines() {
        let mut mix = Loop::new(Microbenchmark::Mix, None, 4 * BATCH_STEPS * LINE_BYTES);
        (0..4).for_each(|_| mix.run_batch());
        let lines = mix.lines.iter().enumerate();
        let changed = lines.filter(|(index, line)| line.0 != *index);
        assert_eq!((changed.count(), mix.at), (2 * BATCH_STEPS, 0));
    }
}
