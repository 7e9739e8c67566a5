// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `split=deadline`: admits periodic demands while they fit, and gives them their cores first.

use crate::claim::{held, Claim};
use crate::lend;
use corral_algorithms::allocators::{compress, Task};
use corral_policy::{prelude::*, Answer, Deadline};

/// What is known of one application's demand.
#[derive(Clone, Copy, Default)]
pub(super) struct Admission {
    /// The last whole demand in its page, and the number of that.
    asked: Option<(Deadline, u32)>,
    /// The demand that is being served. After a refusal, it is the one before.
    admitted: Option<Deadline>,
    /// Lower numbers were admitted earlier, and are the last to lose their cores.
    sequence: u64,
    pub(super) answer: Option<Answer>,
}

impl Admission {
    fn update(&mut self, app: &Application) {
        self.answer = None;
        let mut pages = app.hints.iter();
        match pages.find(|hints| hints.deadline.is_some() || hints.is_changing_demand()) {
            _ if !app.is_malleable() => *self = Self::default(),
            Some(hints) if hints.is_changing_demand() => {}
            Some(hints) => self.asked = hints.deadline.zip(Some(hints.demand_serial)),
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
    admissions: PerApplication<Admission>,
    last_sequence: u64,
}

/// The target is split evenly between pages, so only an application of one page is promised.
fn task(claim: &Claim<'_>, demand: Option<Deadline>, free: &CpuSet) -> Option<Task> {
    let demand = demand?;
    let hints = || claim.app.hints.iter();
    let is_single = hints().filter(|hints| hints.malleable).count() == 1
        && hints().filter(|hints| hints.deadline.is_some()).count() <= 1;
    let usable = claim.wanted.min((claim.allowed & *free).count());
    let rigid = claim.app.runnable_rigid();
    Task::new(is_single.then_some(demand)?, usable.saturating_sub(rigid))
}

/// The fewest cores that serve `demand`, with those for the application's rigid threads.
fn min_cores(claim: &Claim<'_>, demand: Option<Deadline>, free: &CpuSet) -> Option<u32> {
    task(claim, demand, free).map(|task| task.min_cores.saturating_add(claim.app.runnable_rigid()))
}

impl Deadlines {
    pub(super) fn of(&self, app: &Application) -> Admission {
        self.admissions.get(app.id).copied().unwrap_or_default()
    }

    /// Gives the admitted claims their cores out of `free`, and moves them to the front of
    /// `claims`. Returns how many they are.
    pub(super) fn serve(
        &mut self,
        view: &View,
        claims: &mut List<Claim<'_>>,
        free: &mut CpuSet,
        budget: &mut Budget,
    ) -> Result<usize> {
        self.admissions.refresh_awake(view)?;
        for app in view.awake_applications() {
            self.admissions.entry(app.id)?.update(app);
        }
        self.sort(claims);
        self.admit(claims, free, budget)?;
        self.sort(claims);

        let mut tasks = List::new();
        for claim in claims.iter() {
            match task(claim, self.of(claim.app).admitted, free) {
                Some(task) => tasks.push(task)?,
                None => break,
            }
        }
        // The others share a core, which should not be one of these.
        let spared = u32::from(tasks.len() < claims.len());
        let served = claims.get_mut(..tasks.len()).unwrap_or_default();
        let rigid = served.iter().map(|claim| claim.app.runnable_rigid());
        let cores = rigid.fold(free.count().saturating_sub(spared), u32::saturating_sub);
        compress(&mut tasks, cores, budget)?;
        for (claim, task) in served.iter_mut().zip(&tasks) {
            claim.wanted = task.cores.saturating_add(claim.app.runnable_rigid());
        }
        // The others want nothing for now. They are there so that their pins are avoided.
        let others = claims.iter_mut().skip(tasks.len());
        let wants = List::collect(others.map(|claim| core::mem::take(&mut claim.wanted)))?;
        lend::lend(view, claims, *free, true, budget)?;
        for (claim, &wanted) in claims.iter_mut().skip(tasks.len()).zip(&wants) {
            claim.wanted = wanted;
        }
        *free = free.without(held(claims));
        Ok(tasks.len())
    }

    /// Puts the admitted first, oldest first.
    fn sort(&self, claims: &mut List<Claim<'_>>) {
        claims.sort_by_key(|claim| {
            let admission = self.of(claim.app);
            let sequence = admission.admitted.and(Some(admission.sequence));
            let choices = claim.allowed.count();
            (sequence.unwrap_or(u64::MAX), choices, claim.app.id)
        });
    }

    /// What was promised is counted first, so that no new demand pushes it out.
    fn admit(&mut self, claims: &[Claim<'_>], free: &CpuSet, budget: &mut Budget) -> Result {
        let min_cores = |claim: &Claim<'_>, demand| min_cores(claim, demand, free);
        let mut left = free.count();
        for claim in claims {
            let admission = self.admissions.entry(claim.app.id)?;
            match min_cores(claim, admission.admitted).and_then(|needed| left.checked_sub(needed)) {
                Some(rest) => left = rest,
                None => admission.admitted = None,
            }
        }
        for claim in claims {
            let before = self.of(claim.app);
            let asked = before.asked.map(|(demand, _)| demand);
            let room = left.saturating_add(min_cores(claim, before.admitted).unwrap_or(0));
            let Some(needed) = min_cores(claim, asked) else {
                continue;
            };
            let may_change = asked != before.admitted && needed <= room;
            if may_change && needed <= self.room_within_pins(claim, claims, free, budget) {
                let admission = self.admissions.entry(claim.app.id)?;
                if admission.admitted.is_none() {
                    self.last_sequence = self.last_sequence.saturating_add(1);
                    admission.sequence = self.last_sequence;
                }
                (admission.admitted, left) = (asked, room.saturating_sub(needed));
            }
        }
        Ok(())
    }

    /// The CPUs of `claim` that no other admitted demand is bound to use. 0 if steps are short.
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
        for other in claims.iter().filter(|other| other.app.id != claim.app.id) {
            let needed = min_cores(other, self.of(other.app).admitted, free).unwrap_or(0);
            let bound = needed.saturating_sub((other.allowed & elsewhere).count());
            room = room.saturating_sub(bound);
        }
        room
    }

    /// Answers each demand by the cores that its application has to itself in the end. Pins can make
    /// those fewer than planned.
    #[inline(never)]
    pub(super) fn answer(&mut self, claims: &[Claim<'_>]) -> Result {
        let (mut used, mut shared) = (CpuSet::EMPTY, CpuSet::EMPTY);
        for claim in claims {
            shared |= used & claim.cpus;
            used |= claim.cpus;
        }
        for claim in claims {
            let admission = self.admissions.entry(claim.app.id)?;
            admission.answer = admission.asked.map(|(asked, serial)| {
                let own = claim.cpus.without(shared).count();
                let period_ns = asked.period_on(own.saturating_sub(claim.app.runnable_rigid()));
                let is_met = admission.admitted == Some(asked)
                    && period_ns <= asked.longest_period_ns.max(asked.period_ns);
                let period_ns = is_met.then_some(period_ns);
                Answer { serial, period_ns }
            });
        }
        Ok(())
    }
}
