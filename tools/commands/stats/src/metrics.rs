// SPDX-License-Identifier: GPL-2.0

//! Fairness and throughput of programs that ran together.

use crate::mean_of;

/// The figures of one workload.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Metrics {
    /// The highest slowdown over the lowest; 1 is best.
    pub unfairness: f64,
    /// System throughput: the sum of the programs' speeds, where running alone is 1.
    pub stp: f64,
    /// Average normalised turnaround time: the mean slowdown.
    pub antt: f64,
    /// The population standard deviation of the slowdowns over their mean.
    pub cov: f64,
    /// Jain's index of the slowdowns; 1 is best.
    pub jain: f64,
}

impl Metrics {
    /// The figures for `slowdowns`, of which there is at least one.
    pub fn of(slowdowns: &[f64]) -> Self {
        let each = || slowdowns.iter().copied();
        let antt = mean_of(each());
        let cov = mean_of(each().map(|slowdown| (slowdown - antt).powi(2))).sqrt() / antt;
        Self {
            unfairness: each().fold(0.0, f64::max) / each().fold(f64::INFINITY, f64::min),
            stp: each().map(f64::recip).sum(),
            antt,
            cov,
            jain: 1.0 / (1.0 + cov * cov),
        }
    }

    /// The mean of each figure over several workloads.
    pub fn mean(all: impl ExactSizeIterator<Item = Self> + Clone) -> Self {
        let of = |figure: fn(Self) -> f64| mean_of(all.clone().map(figure));
        Self {
            unfairness: of(|metrics| metrics.unfairness),
            stp: of(|metrics| metrics.stp),
            antt: of(|metrics| metrics.antt),
            cov: of(|metrics| metrics.cov),
            jain: of(|metrics| metrics.jain),
        }
    }
}

/// The aggregate speedup, ASP, from each program's speed over its speed alone on small cores.
pub fn aggregate_speedup(speedups: impl Iterator<Item = f64>) -> f64 {
    speedups.map(|speedup| speedup - 1.0).sum()
}

#[cfg(test)]
mod tests {
    use super::Metrics;

    #[test]
    fn the_figures_of_a_worked_example() {
        let expected = Metrics {
            unfairness: 3.0,
            stp: 0.5 + 1.0 / 6.0,
            antt: 4.0,
            cov: 0.5,
            jain: 0.8,
        };
        assert_eq!(Metrics::of(&[2.0, 6.0]), expected);
    }
}
