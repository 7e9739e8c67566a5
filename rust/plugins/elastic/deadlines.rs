// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `split=deadline`: admits periodic demands while they fit, and gives them their cores first.

use super::{
    claim::{held, Claim},
    lend,
};
use corral_algorithms::allocators::{compress, Task};
use corral_policy::{
    Answer, Application, Budget, CpuSet, Deadline, List, PerApplication, Result, View,
};

/// What is known of one application's demand.
#[derive(Clone, Copy, Default)]
pub(super) struct Standing {
    /// The last whole demand in its page, and the number of that.
    asked: Option<(Deadline, u32)>,
    /// The demand that is being served. After a refusal, it is the one before.
    admitted: Option<Deadline>,
    /// Lower numbers were admitted earlier, and are the last to lose their cores.
    seniority: u64,
    pub(super) answer: Option<Answer>,
}

impl Standing {
    fn listen(&mut self, app: &Application) {
        let stated = (app.hints.iter()).find(|it| it.deadline.is_some() || it.is_changing_demand());
        match stated {
            Some(hints) if hints.is_changing_demand() => {}
            Some(hints) => self.asked = hints.deadline.map(|it| (it, hints.demand_serial)),
            None => *self = Self::default(),
        }
    }

    pub(super) fn class(&self) -> Option<&'static str> {
        let (asked, _) = self.asked?;
        Some(match self.answer?.period_ns {
            None => "refused",
            Some(period_ns) if period_ns > asked.period_ns => "compressed",
            Some(_) => "admitted",
        })
    }
}

#[derive(Default)]
pub(super) struct Deadlines {
    pub(super) standings: PerApplication<Standing>,
    admissions: u64,
}

/// The target is split evenly between pages, so only an application of one page is promised.
fn task(claim: &Claim<'_>, demand: Option<Deadline>, free: &CpuSet) -> Option<Task> {
    let hints = || claim.app.hints.iter();
    let is_single = hints().filter(|it| it.malleable).count() == 1
        && hints().filter(|it| it.deadline.is_some()).count() <= 1;
    let usable = claim.wanted.min((claim.allowed & *free).count());
    let rigid = claim.app.runnable_rigid();
    Task::new(demand.filter(|_| is_single)?, usable.saturating_sub(rigid))
}

/// The fewest cores that serve `demand`, with those for the application's rigid threads.
fn least(claim: &Claim<'_>, demand: Option<Deadline>, free: &CpuSet) -> Option<u32> {
    task(claim, demand, free).map(|it| it.least.saturating_add(claim.app.runnable_rigid()))
}

impl Deadlines {
    /// Gives the admitted claims their cores out of `free`, and moves them to the front of
    /// `claims`. Returns how many they are.
    pub(super) fn serve(
        &mut self,
        view: &View,
        claims: &mut List<Claim<'_>>,
        free: &mut CpuSet,
        budget: &mut Budget,
    ) -> Result<usize> {
        self.standings.refresh(view)?;
        for app in &view.applications {
            let standing = self.standings.entry(app.id)?;
            standing.answer = None;
            standing.listen(app);
            if !app.is_malleable() {
                *standing = Standing::default();
            }
        }
        self.rank(claims);
        self.admit(claims, free, budget)?;
        self.rank(claims);

        let mut tasks = List::new();
        for claim in claims.iter() {
            match task(claim, self.standings.entry(claim.app.id)?.admitted, free) {
                Some(task) => tasks.push(task)?,
                None => break,
            }
        }
        // The others share a core, which should not be one of these.
        let spared = u32::from(tasks.len() < claims.len());
        let served = claims.get_mut(..tasks.len()).unwrap_or_default();
        let rigid = served.iter().map(|it| it.app.runnable_rigid());
        let cores = rigid.fold(free.count().saturating_sub(spared), u32::saturating_sub);
        compress(&mut tasks, cores, budget)?;
        for (claim, task) in served.iter_mut().zip(&tasks) {
            claim.wanted = task.cores.saturating_add(claim.app.runnable_rigid());
        }
        // The others want nothing for now. They are there so that their pins are avoided.
        let others = claims.iter_mut().skip(tasks.len());
        let wants = List::collect(others.map(|it| core::mem::take(&mut it.wanted)))?;
        lend::lend(view, claims, *free, true, budget)?;
        for (claim, &wanted) in claims.iter_mut().skip(tasks.len()).zip(&wants) {
            claim.wanted = wanted;
        }
        *free = free.without(held(claims));
        Ok(tasks.len())
    }

    /// Puts the admitted first, oldest first.
    fn rank(&self, claims: &mut List<Claim<'_>>) {
        claims.sort_by_key(|claim| {
            let standing = self.standings.get(claim.app.id);
            let seniority = standing.and_then(|it| it.admitted.and(Some(it.seniority)));
            let choices = claim.allowed.count();
            (seniority.unwrap_or(u64::MAX), choices, claim.app.id)
        });
    }

    /// What was promised is counted first, so that no new demand pushes it out.
    fn admit(&mut self, claims: &[Claim<'_>], free: &CpuSet, budget: &mut Budget) -> Result {
        let least = |claim: &Claim<'_>, demand| least(claim, demand, free);
        let mut left = free.count();
        for claim in claims {
            let standing = self.standings.entry(claim.app.id)?;
            match least(claim, standing.admitted).and_then(|it| left.checked_sub(it)) {
                Some(rest) => left = rest,
                None => standing.admitted = None,
            }
        }
        for claim in claims {
            let before = *self.standings.entry(claim.app.id)?;
            let asked = before.asked.map(|(demand, _)| demand);
            let room = left.saturating_add(least(claim, before.admitted).unwrap_or(0));
            let Some(needed) = least(claim, asked).filter(|_| asked != before.admitted) else {
                continue;
            };
            let fits = |_: &u32| self.room_within_pins(claim, claims, free, budget) >= needed;
            if let Some(rest) = room.checked_sub(needed).filter(fits) {
                let standing = self.standings.entry(claim.app.id)?;
                if standing.admitted.is_none() {
                    self.admissions = self.admissions.saturating_add(1);
                    standing.seniority = self.admissions;
                }
                (standing.admitted, left) = (asked, rest);
            }
        }
        Ok(())
    }

    /// The CPUs of `claim` that no other admitted demand is bound to use. None if steps are short.
    fn room_within_pins(
        &self,
        claim: &Claim<'_>,
        claims: &[Claim<'_>],
        free: &CpuSet,
        budget: &mut Budget,
    ) -> u32 {
        let mut room = (claim.allowed & *free).count();
        let elsewhere = free.without(claim.allowed);
        if elsewhere.is_empty() {
            return room;
        } else if budget.spend(claims.len()).is_err() {
            return 0;
        }
        for other in claims.iter().filter(|it| it.app.id != claim.app.id) {
            let admitted = self.standings.get(other.app.id).and_then(|it| it.admitted);
            let needed = least(other, admitted, free).unwrap_or(0);
            let bound = needed.saturating_sub((other.allowed & elsewhere).count());
            room = room.saturating_sub(bound);
        }
        room
    }

    /// Goes by the cores that each has to itself in the end, which pins can make fewer than planned.
    #[inline(never)]
    pub(super) fn answer(&mut self, claims: &[Claim<'_>]) -> Result {
        let (mut used, mut shared) = (CpuSet::EMPTY, CpuSet::EMPTY);
        for claim in claims {
            shared |= used & claim.cpus;
            used |= claim.cpus;
        }
        for claim in claims {
            let standing = self.standings.entry(claim.app.id)?;
            standing.answer = standing.asked.map(|(asked, serial)| {
                let cores = claim
                    .cpus
                    .without(shared)
                    .count()
                    .saturating_sub(claim.app.runnable_rigid());
                let period_ns = asked.period_on(cores);
                let is_met = standing.admitted == Some(asked)
                    && period_ns <= asked.longest_period_ns.max(asked.period_ns);
                let period_ns = is_met.then_some(period_ns);
                Answer { serial, period_ns }
            });
        }
        Ok(())
    }
}
