// SPDX-License-Identifier: GPL-2.0

//! Simulates a mix of phased jobs with a runtime that knows its parallelism, and cores that move at
//! no cost. That bounds what feedback can gain.

use anyhow::Result;
use corral_algorithms::allocators::{equipartition, Share};

/// The work in ms, and the parallelism.
pub type Phase = (f64, usize);

#[derive(Clone)]
pub struct Job {
    pub arrival_ms: f64,
    pub phases: Vec<Phase>,
}

/// The mean response time in ms of `jobs`, which are in order of arrival, on `cpus`. They are split
/// by DEQ if there `is_feedback`, and otherwise evenly.
pub fn mean_response_ms(jobs: &[Job], cpus: usize, is_feedback: bool) -> Result<f64> {
    let (mut now, mut total, mut left) = (0.0, 0.0, jobs.to_vec());
    while !left.is_empty() {
        let arrived = left.partition_point(|job| job.arrival_ms <= now);
        let (running, coming) = left.split_at_mut(arrived);
        let cores = busy_cores(running, cpus, is_feedback)?;
        let ends = Vec::from_iter(
            (running.iter().zip(&cores)).map(|(job, cores)| now + job.phases[0].0 / cores),
        );
        let next_arrival = coming.first().map_or(f64::INFINITY, |job| job.arrival_ms);
        let next = ends.iter().copied().fold(next_arrival, f64::min);
        for ((job, cores), end) in running.iter_mut().zip(cores).zip(ends) {
            job.phases[0].0 -= cores * (next - now);
            if end <= next {
                job.phases.remove(0);
            }
        }
        total += arrived as f64 * (next - now);
        now = next;
        left.retain(|job| !job.phases.is_empty());
    }
    Ok(total / jobs.len() as f64)
}

/// How many cores each of the `running` jobs keeps busy.
fn busy_cores(running: &[Job], cpus: usize, is_feedback: bool) -> Result<Vec<f64>> {
    if running.len() > cpus {
        return Ok(vec![cpus as f64 / running.len() as f64; running.len()]);
    }
    let widths = running.iter().map(|job| job.phases[0].1.min(cpus) as u32);
    let mut shares = Vec::from_iter(widths.clone().map(|width| Share {
        max: if is_feedback { width } else { cpus as u32 },
        cores: 0,
    }));
    equipartition(&mut shares, cpus as u32).map_err(|error| anyhow::anyhow!("{error}"))?;
    let busy = |(share, width): (&Share, u32)| f64::from(share.cores.min(width));
    Ok(shares.iter().zip(widths).map(busy).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn feedback_gives_a_wide_job_what_a_serial_one_leaves() {
        let job = |arrival_ms, phase| Job {
            arrival_ms,
            phases: vec![phase],
        };
        let jobs = [job(0.0, (100.0, 1)), job(10.0, (280.0, 256))];
        let mean = |is_feedback| mean_response_ms(&jobs, 8, is_feedback).unwrap();
        assert_eq!((mean(false), mean(true)), (85.0, 70.0));
    }
}
