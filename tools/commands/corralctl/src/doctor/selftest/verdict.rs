// SPDX-License-Identifier: GPL-2.0

//! Judges what the self-test found.

use super::{bench::Counts, Finding, Status};
use std::ops::RangeInclusive;

/// A smaller difference in speed could be noise.
const MIN_FACTOR: f64 = 1.1;
const PLAUSIBLE_GHZ: RangeInclusive<f64> = 0.2..=10.0;
const PLAUSIBLE_IPC: RangeInclusive<f64> = 0.1..=16.0;
const RETRY: &str = "try again on a quiet machine";

fn judge(name: &'static str, has_passed: bool, detail: String, cure: &str) -> Finding {
    match has_passed {
        true => Status::Ok.of(name, detail),
        false => Status::Failed
            .of(name, detail)
            .cure(format!("{RETRY}; {cure}")),
    }
}

pub(super) fn counters(name: &'static str, counts: &[(u32, Counts)]) -> Finding {
    let (mut has_passed, mut details) = (true, Vec::new());
    for (cpu, counts) in counts {
        let (ghz, ipc) = (counts.cycles / counts.run_time_ns, counts.ipc());
        let is_plausible = PLAUSIBLE_GHZ.contains(&ghz) && PLAUSIBLE_IPC.contains(&ipc);
        has_passed &= is_plausible;
        details.push(match counts.cycles == 0.0 || counts.instructions == 0.0 {
            true => format!("CPU {cpu} counted no cycles or no instructions"),
            false if is_plausible => {
                format!("CPU {cpu} counted {ghz:.2} GHz and an IPC of {ipc:.2}")
            }
            false => format!("CPU {cpu} counted an implausible {ghz:.2} GHz and IPC of {ipc:.2}"),
        });
    }
    let cure = "stop what else uses the counters, such as perf; until then use elastic or aarr";
    judge(name, has_passed, details.join("; "), cure)
}

fn speed(factor: f64) -> String {
    match factor.is_finite() {
        true => format!("{factor:.2} times as fast"),
        false => "at an unknown speed".into(),
    }
}

fn is_faster(factor: f64) -> bool {
    factor.is_finite() && factor >= MIN_FACTOR
}

pub(super) fn cache_mask(name: &'static str, ways: u32, factor: f64) -> Finding {
    let detail = format!(
        "a cache-bound loop ran {} with {ways} ways as with 1",
        speed(factor)
    );
    let cure = "if masks have no effect (see events/altered_masks), use neither lfoc, dc nor fair";
    judge(name, is_faster(factor), detail, cure)
}

pub(super) fn big_cores(name: &'static str, [big, small]: [u32; 2], factor: f64) -> Finding {
    let detail = format!(
        "arithmetic ran {} on big CPU {big} as on small CPU {small}",
        speed(factor)
    );
    let cure =
        "see that big_cpus names the faster cores, and that no frequency limit holds them back";
    judge(name, is_faster(factor), detail, cure)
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
        assert_eq!(counters("", &counts[..1]).status, Status::Ok);
        assert_eq!(counters("", &counts).status, Status::Failed);
        for factor in [1.05, f64::NAN, f64::INFINITY] {
            assert_eq!(cache_mask("", 4, factor).status, Status::Failed);
        }
    }
}
