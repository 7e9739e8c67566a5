// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The policies that come with the server. The kernel plugin divides cores with the same code.

use super::{Board, Job, Needs, Policy};
use corral_algorithms::allocators::{self, compress, equipartition, Task};
use corral_policy::Budget;

/// Every job gets the same.
#[derive(Default)]
pub struct Equal;

impl Policy for Equal {
    fn on_request(&mut self, board: &mut Board<'_>) {
        board.divide(|_| usize::MAX, equipartition);
    }
}

/// Every job gets the same, but none more than it desires.
#[derive(Default)]
pub struct Deq;

impl Policy for Deq {
    fn on_request(&mut self, board: &mut Board<'_>) {
        board.divide(|job| job.desire, equipartition);
    }

    fn on_timer(&mut self, board: &mut Board<'_>) {
        self.on_request(board);
    }
}

/// Each core chooses its job at random, which keeps the mean flow time low with few moves.
#[derive(Default)]
pub struct Drep(allocators::Drep);

impl Policy for Drep {
    fn on_start(&mut self, board: &mut Board<'_>) {
        board.divide(
            |_| usize::MAX,
            |shares, cores| {
                self.0.admit(shares, 1);
                self.0.fit(shares, cores)
            },
        );
    }

    fn on_request(&mut self, board: &mut Board<'_>) {
        board.divide(|_| usize::MAX, |shares, cores| self.0.fit(shares, cores));
    }

    fn on_timer(&mut self, board: &mut Board<'_>) {
        board.feed_starving();
    }
}

/// Jobs with a deadline get the cores that it takes, and are refused if those cannot be found.
/// What is left is divided evenly between the others.
#[derive(Default)]
pub struct Deadlines;

fn task(needs: &Needs, cores: usize) -> Option<Task> {
    Task::new(needs.demand()?, cores as u32)
}

impl Policy for Deadlines {
    fn objection(&mut self, board: &Board<'_>, needs: &Needs) -> Option<String> {
        needs.deadline?;
        let task_of = |job: &Job| task(&job.needs, board.cores);
        let reserved = board
            .jobs
            .iter()
            .filter_map(task_of)
            .map(|task| task.min_cores);
        let free = (board.cores as u32).saturating_sub(reserved.sum());
        match task(needs, board.cores).map(|task| task.min_cores) {
            None => Some(format!("{} cores cannot meet the deadline", board.cores)),
            Some(needed) if needed > free => Some(format!(
                "the deadline takes {needed} cores, and {free} are left"
            )),
            Some(_) if board.is_full => {
                Some("a job with a deadline cannot wait for a container".into())
            }
            Some(_) => None,
        }
    }

    fn on_request(&mut self, board: &mut Board<'_>) {
        let cores = board.cores;
        let task_of = |job: &Job| task(&job.needs, cores);
        let mut tasks = Vec::from_iter(board.jobs.iter().filter_map(task_of));
        let left = compress(&mut tasks, cores as u32, &mut Budget::default()).unwrap_or(0);
        let others = |job: &Job| task_of(job).map_or(usize::MAX, |_| 0);
        board.divide(others, |shares, _| equipartition(shares, left));
        let with_deadline = board.jobs.iter_mut().filter(|job| task_of(job).is_some());
        for (job, task) in with_deadline.zip(tasks) {
            job.cores = task.cores as usize;
        }
    }
}
