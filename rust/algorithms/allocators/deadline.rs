// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Elastic parallel real-time tasks, after Orr et al. (LITES 2019).

use corral_policy::{Budget, Deadline, Fixed, Result};

/// A demand that can be met, and its cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    demand: Deadline,
    /// What it needs at its longest period.
    pub min_cores: u32,
    /// What it needs at the period that it asks for, or else all that it can use.
    pub max_cores: u32,
    /// What it has.
    pub cores: u32,
}

impl Task {
    /// `None` if `usable` cores cannot meet `demand` even at its longest period.
    pub fn new(demand: Deadline, usable: u32) -> Option<Self> {
        let longest_ns = demand.longest_period_ns.max(demand.period_ns);
        let min_cores = demand.cores_for(longest_ns)?;
        let wanted = demand.cores_for(demand.period_ns).unwrap_or(usable);
        (min_cores <= usable).then_some(Self {
            demand,
            min_cores,
            max_cores: wanted.min(usable),
            cores: min_cores,
        })
    }

    /// How much one more core lowers its term of the sum in [`compress`].
    fn gain(&self) -> Fixed {
        let demand = &self.demand;
        let shortfall = |cores| {
            let utilisation = |period_ns| Fixed::ratio(demand.work_ns, period_ns);
            utilisation(demand.period_ns) - utilisation(demand.period_on(cores))
        };
        let (now, then) = (
            shortfall(self.cores),
            shortfall(self.cores.saturating_add(1)),
        );
        (now - then) * (now + then) / Fixed::whole(demand.elasticity.max(1))
    }
}

/// Gives each task its minimum, and the rest of `cores` so as to minimise the sum of the squared
/// shortfalls in utilisation, each divided by the task's elasticity. Returns the cores left over.
pub fn compress(tasks: &mut [Task], cores: u32, budget: &mut Budget) -> Result<u32> {
    let mut left = cores;
    for task in tasks.iter_mut() {
        task.cores = task.min_cores;
        left = left.saturating_sub(task.min_cores);
    }
    while left > 0 {
        budget.spend(tasks.len())?;
        // Reversed, so that a tie goes to the earlier task.
        let reversed = tasks.iter_mut().rev();
        let short = reversed.filter(|task| task.cores < task.max_cores);
        let Some(task) = short.max_by_key(|task| task.gain()) else {
            break;
        };
        task.cores = task.cores.saturating_add(1);
        left = left.saturating_sub(1);
    }
    Ok(left)
}
