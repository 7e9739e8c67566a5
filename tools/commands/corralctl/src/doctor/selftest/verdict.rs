// SPDX-License-Identifier: GPL-2.0

//! Judges what the self-test found.

use super::cores::Counts;
use crate::doctor::{Figure, Finding, Status};

/// The cure for a processor that is not as Corral assumes.
pub(super) const SEND_THE_REPORT: &str = "if it fails again, send us the report";
/// A smaller difference in speed could be noise.
const MIN_FACTOR: f64 = 1.1;

/// Passes if there are `figures`, and each is within its limits.
pub(super) fn judge(figures: impl IntoIterator<Item = Figure>, cure: &str) -> Finding {
    let figures = Vec::from_iter(figures);
    let detail = Vec::from_iter(figures.iter().map(Figure::to_string)).join("; ");
    let finding = if figures.is_empty() {
        Status::Skipped.with("this process may use no CPU that it could be tried on")
    } else if figures.iter().all(Figure::passes) {
        Status::Ok.with(detail)
    } else {
        let cure = format!("try again on a quiet machine; {cure}");
        Status::Failed.with(detail).cure(cure)
    };
    Finding { figures, ..finding }
}

pub(super) fn counters(counts: &[(u32, Counts)]) -> Finding {
    let figures = counts.iter().flat_map(|(cpu, counts)| {
        [
            Figure::new(format!("GHz on CPU {cpu}"), counts.cycles / 1e9).between(0.2, 10.0),
            Figure::new(format!("IPC on CPU {cpu}"), counts.ipc()).between(0.1, 16.0),
        ]
    });
    let cure = "stop what else uses the counters, such as perf; until then use elastic or aarr";
    judge(figures, cure)
}

/// Judges whether `what` ran faster by `factor` in the first of the `compared` conditions.
pub(super) fn speedup(what: &str, factor: f64, compared: &str, cure: &str) -> Finding {
    let figure = Figure {
        min: Some(MIN_FACTOR),
        ..Figure::new(
            format!("how many times as fast {what} ran {compared}"),
            factor,
        )
    };
    let detail = if factor.is_finite() {
        format!("{what} ran {factor:.2} times as fast {compared}")
    } else {
        format!("{what} ran at an unknown speed {compared}")
    };
    Finding {
        detail,
        ..judge([figure], cure)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_not_counted_does_not_pass() {
        let counted = Counts::of_windows("0 0 0 7 big 100000000 600000000 - - 300000000");
        assert_eq!((counted.ipc(), counted.cycles), (2.0, 3e9));
        let counts = [(0, counted), (1, Counts::of_windows(""))];
        assert_eq!(counters(&counts[..1]).status, Status::Ok);
        assert_eq!(counters(&counts).status, Status::Failed);
        for factor in [1.05, f64::NAN, f64::INFINITY] {
            assert_eq!(speedup("it", factor, "", "").status, Status::Failed);
        }
    }

    #[test]
    fn one_figure_out_of_its_limits_fails_a_check() {
        let traffic = |mbps| Figure::new("MB/s", mbps).near(1000.0, 0.25);
        let unjudged = || Figure::new("share", f64::NAN);
        assert_eq!(judge([traffic(1200.0), unjudged()], "").status, Status::Ok);
        // What the second node of a socket reads if Sub-NUMA clustering is ignored.
        let failed = judge([traffic(1000.0), traffic(0.0), unjudged()], "");
        let detail = "MB/s: 1000 (expected 1000); MB/s: 0.00 (expected 1000, from 750 to 1250); \
                      share: unknown";
        assert_eq!((failed.status, &*failed.detail), (Status::Failed, detail));
        assert_eq!(judge([], "").status, Status::Skipped);
    }
}
