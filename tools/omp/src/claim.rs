// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Decides when to lower the *claim*: the threads that the process tells the kernel it can use.
//!
//! A loop that can adapt raises the claim at once. Lowering it takes several samples, so that a
//! program that alternates between regions does not keep the plugin busy.

/// The samples before a claim is lowered. Only those taken during a parallel region count.
const WINDOW_SAMPLES: u32 = 8;

/// Sums up what a process has been doing in parallel.
#[derive(Default)]
pub(crate) struct ClaimWindow {
    samples: u32,
    rigid_samples: u32,
    max_threads: u32,
}

impl ClaimWindow {
    /// Takes the threads now in teams, and whether a loop could adapt since the last sample.
    ///
    /// Returns the most threads that the process should now claim; 0 if it is rigid.
    pub(crate) fn sample(&mut self, threads: u32, adapted: bool) -> Option<u32> {
        if adapted {
            self.rigid_samples = 0;
        }
        if threads == 0 {
            return None;
        }
        self.samples += 1;
        self.rigid_samples += u32::from(!adapted);
        self.max_threads = self.max_threads.max(threads);
        if self.rigid_samples >= WINDOW_SAMPLES {
            *self = Self::default();
            return Some(0);
        }
        (self.samples % WINDOW_SAMPLES == 0).then(|| std::mem::take(&mut self.max_threads))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claims(runs: &[(u32, u32, bool)]) -> Vec<u32> {
        let mut window = ClaimWindow::default();
        runs.iter()
            .flat_map(|&(count, threads, adapted)| (0..count).map(move |_| (threads, adapted)))
            .filter_map(|(threads, adapted)| window.sample(threads, adapted))
            .collect()
    }

    #[test]
    fn static_regions_end_the_claim() {
        assert_eq!(claims(&[(1, 8, true), (8, 8, false)]), [8, 0]);
    }

    #[test]
    fn a_loop_now_and_then_keeps_it() {
        let runs = [(7, 8, false), (1, 0, true), (7, 8, false)];
        assert_eq!(claims(&runs), [8]);
    }

    #[test]
    fn serial_phases_say_nothing() {
        assert_eq!(claims(&[(1, 8, true), (100, 0, false)]), []);
    }

    #[test]
    fn smaller_teams_lower_it_after_a_whole_window() {
        assert_eq!(claims(&[(1, 8, true), (15, 2, true)]), [8, 2]);
    }
}
