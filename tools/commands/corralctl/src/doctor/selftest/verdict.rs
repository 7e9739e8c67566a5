// SPDX-License-Identifier: GPL-2.0

//! Judges what the self-test found.

use super::{runner::Counts, Finding, Status};
use std::ops::RangeInclusive;

/// A smaller difference in speed could be noise.
const MIN_FACTOR: f64 = 1.1;
const PLAUSIBLE_GHZ: RangeInclusive<f64> = 0.2..=10.0;
const PLAUSIBLE_IPC: RangeInclusive<f64> = 0.1..=16.0;

fn judge(has_passed: bool, detail: String, cure: &str) -> Finding {
    if has_passed {
        return Status::Ok.with(detail);
    }
    let cure = format!("try again on a quiet machine; {cure}");
    Status::Failed.with(detail).cure(cure)
}

pub(super) fn counters(counts: &[(u32, Counts)]) -> Finding {
    let (mut has_passed, mut details) = (true, Vec::new());
    for (cpu, counts) in counts {
        let (ghz, ipc) = (counts.cycles / counts.run_time_ns, counts.ipc());
        let is_plausible = PLAUSIBLE_GHZ.contains(&ghz) && PLAUSIBLE_IPC.contains(&ipc);
        has_passed &= is_plausible;
        details.push(if counts.cycles == 0.0 || counts.instructions == 0.0 {
            format!("CPU {cpu} counted no cycles or no instructions")
        } else if is_plausible {
            format!("CPU {cpu} counted {ghz:.2} GHz and an IPC of {ipc:.2}")
        } else {
            format!("CPU {cpu} counted an implausible {ghz:.2} GHz and IPC of {ipc:.2}")
        });
    }
    let cure = "stop what else uses the counters, such as perf; until then use elastic or aarr";
    judge(has_passed, details.join("; "), cure)
}

/// Judges whether `what` ran faster by `factor` in the first of the `compared` conditions.
pub(super) fn speedup(what: &str, factor: f64, compared: &str, cure: &str) -> Finding {
    let detail = if factor.is_finite() {
        format!("{what} ran {factor:.2} times as fast {compared}")
    } else {
        format!("{what} ran at an unknown speed {compared}")
    };
    judge(factor.is_finite() && factor >= MIN_FACTOR, detail, cure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_not_counted_does_not_pass() {
        let counted = Counts {
            run_time_ns: 1e8,
            instructions: 6e8,
            cycles: 3e8,
        };
        let counts = [(0, counted), (1, Counts::default())];
        assert_eq!(counters(&counts[..1]).status, Status::Ok);
        assert_eq!(counters(&counts).status, Status::Failed);
        for factor in [1.05, f64::NAN, f64::INFINITY] {
            assert_eq!(speedup("it", factor, "", "").status, Status::Failed);
        }
    }
}
