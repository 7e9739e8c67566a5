// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The policy that runs the job with the least work left first, as far as that can be told.

use super::{Board, Job, JobId, Policy};
use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

/// Sizes are learnt from this many of the latest jobs.
const HISTORY: usize = 1024;
/// A job that has not run for this long gets a core for a quantum.
const MAX_WAIT: Duration = Duration::from_millis(500);
/// More jobs than this for each core are a backlog.
const BACKLOG_PER_CORE: usize = 2;

/// The job with the least work left gets all the cores that it can use, then the next, and so on.
/// That gives the lowest mean flow time. Nobody has to state a job's size:
///
/// - A new job has an even share, until something is known about it.
/// - In a parallel loop that is most of the job, the loop's progress tells what is left.
/// - Otherwise the job is ranked by its Gittins index, from its work so far and the sizes of
///   earlier jobs. So equal jobs run in order of arrival, and a job that outlasts most gives way.
///
/// Spreading a job over cores costs a thread switch on each, which lowers the load that the server
/// can sustain. So while there is a backlog, no job gets more than an even share, or one core.
#[derive(Default)]
pub struct Shortest {
    sizes: Sizes,
    /// Each job's work at the last quantum, and since when it has been that.
    progress: BTreeMap<JobId, (Duration, Instant)>,
    starving: Vec<JobId>,
}

impl Shortest {
    fn rank(&self, job: &Job) -> Duration {
        match (job.remaining, job.usable) {
            (Some(remaining), _) => remaining,
            (None, Some(_)) => self.sizes.gittins_rank(job.working),
            (None, None) => Duration::ZERO,
        }
    }
}

impl Policy for Shortest {
    fn on_request(&mut self, board: &mut Board<'_>) {
        let (mut left, count) = (board.cores, board.jobs.len());
        let even_share = (board.cores / count.max(1)).max(1);
        let has_backlog = board.is_full || count > BACKLOG_PER_CORE * board.cores;
        let most = if has_backlog { even_share } else { board.cores };
        let mut ranked = Vec::from_iter(board.jobs.iter_mut());
        ranked.sort_by_cached_key(|job| self.rank(job));
        for job in &mut ranked {
            job.cores = usize::from(self.starving.contains(&job.id)).min(left);
            left -= job.cores;
        }
        for job in &mut ranked {
            let wanted = job.usable.unwrap_or(even_share).min(most);
            let more = wanted.saturating_sub(job.cores).min(left);
            job.cores += more;
            left -= more;
        }
        // Any job may come to use the cores that nobody is known to need.
        for (place, job) in ranked.into_iter().enumerate() {
            job.precedence = Some(place);
            job.cores += left / count + usize::from(place < left % count);
        }
    }

    fn on_exit(&mut self, board: &mut Board<'_>, job: &Job) {
        self.sizes.add(job.working);
        self.progress.remove(&job.id);
        self.on_request(board);
    }

    fn on_timer(&mut self, board: &mut Board<'_>) {
        let now = Instant::now();
        self.starving.clear();
        for job in board.jobs.iter() {
            let last = self.progress.entry(job.id).or_insert((job.working, now));
            if last.0 != job.working {
                *last = (job.working, now);
            } else if now - last.1 >= MAX_WAIT {
                self.starving.push(job.id);
            }
        }
        self.on_request(board);
    }

    fn on_forecast(&mut self, board: &mut Board<'_>) {
        self.on_request(board);
    }
}

/// The work of the latest jobs, in microseconds.
#[derive(Default)]
struct Sizes {
    latest: VecDeque<u64>,
    counts: BTreeMap<u64, u64>,
}

impl Sizes {
    fn add(&mut self, work: Duration) {
        // Three significant bits keep the sizes few, and make those of similar jobs equal.
        let micros = work.as_micros().clamp(1, 1 << 48) as u64;
        let size = micros.next_multiple_of(1 << micros.ilog2().saturating_sub(2));
        self.latest.push_back(size);
        *self.counts.entry(size).or_default() += 1;
        if self.latest.len() > HISTORY {
            let oldest = self.latest.pop_front().unwrap_or_default();
            self.counts.entry(oldest).and_modify(|count| *count -= 1);
            self.counts.retain(|_, count| *count > 0);
        }
    }

    /// The least work that must be spent for each job that ends, among jobs that have had `work`.
    /// A job that has outlasted all others is expected to take as long again.
    fn gittins_rank(&self, work: Duration) -> Duration {
        let had = work.as_micros().min(1 << 48) as u64;
        let larger = self.counts.range(had + 1..);
        let all: u64 = larger.clone().map(|(_, count)| count).sum();
        let (mut ended, mut spent_on_ended) = (0, 0);
        let ranks = larger.map(|(size, count)| {
            ended += count;
            spent_on_ended += count * (size - had);
            (spent_on_ended + (all - ended) * (size - had)) / ended
        });
        ranks.min().map_or(work, Duration::from_micros)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::Needs;

    const MS: Duration = Duration::from_millis(1);

    /// A job that has had `working_ms`, and has `remaining_ms` if that is known.
    fn job(working_ms: u32, remaining_ms: Option<u32>, usable: Option<usize>) -> Job {
        Job {
            working: MS * working_ms,
            remaining: remaining_ms.map(|ms| MS * ms),
            usable,
            ..Job::new(working_ms.into(), Needs::default())
        }
    }

    fn divide(policy: &mut Shortest, jobs: &mut [Job]) -> Vec<usize> {
        let (cores, is_full) = (8, false);
        policy.on_timer(&mut Board {
            jobs,
            cores,
            is_full,
        });
        jobs.iter().map(|job| job.cores).collect()
    }

    fn after(sizes_ms: &[u32]) -> Shortest {
        let mut policy = Shortest::default();
        sizes_ms.iter().for_each(|&ms| policy.sizes.add(MS * ms));
        policy
    }

    #[test]
    fn the_least_work_left_goes_first_with_the_cores_that_it_can_use() {
        let (long, serial) = (job(1, Some(90), Some(900)), job(2, Some(5), Some(1)));
        let mut jobs = [
            long,
            job(3, Some(20), Some(200)),
            serial,
            job(0, None, None),
        ];
        assert_eq!(divide(&mut after(&[]), &mut jobs), [0, 5, 1, 2]);
    }

    #[test]
    fn earlier_sizes_rank_the_jobs_that_have_no_forecast() {
        let jobs = &mut [job(50, None, Some(8)), job(2, None, Some(8))];
        assert_eq!(divide(&mut after(&[80; 10]), jobs), [8, 0]);
        assert_eq!(divide(&mut after(&[10, 10, 10, 900]), jobs), [0, 8]);
        assert_eq!(divide(&mut after(&[]), jobs), [0, 8]);
    }

    #[test]
    fn old_sizes_are_forgotten() {
        let policy = after(&[[10; HISTORY], [80; HISTORY]].concat());
        assert_eq!(Vec::from_iter(policy.sizes.counts), [(81_920, 1024)]);
    }

    #[test]
    fn a_job_that_has_waited_long_gets_a_core_until_it_has_run() {
        let jobs = &mut [job(1, Some(900), Some(8)), job(2, Some(5), Some(8))];
        let mut policy = after(&[]);
        policy.progress.insert(1, (MS, Instant::now() - MAX_WAIT));
        assert_eq!(divide(&mut policy, jobs), [1, 7]);
        jobs[0].working += MS;
        assert_eq!(divide(&mut policy, jobs), [0, 8]);
    }

    #[test]
    fn under_a_backlog_the_shortest_jobs_get_one_core_each() {
        for (count, first) in [(16, [8, 0, 0]), (17, [1, 1, 1])] {
            let mut jobs = Vec::from_iter((1..=count).map(|ms| job(ms, Some(ms), Some(8))));
            let cores = divide(&mut Shortest::default(), &mut jobs);
            assert_eq!((&cores[..3], cores[8..].iter().sum()), (&first[..], 0usize));
        }
    }
}
