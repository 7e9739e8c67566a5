// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Elasticity Manager: lends the cores that rigid applications leave idle to malleable ones.
//!
//! After C. Bilbao's thesis on PMCSched, algorithm 1 of chapter 5. Each decision
//!
//! 1. reserves for each rigid application as many cores as its effective thread count, and
//! 2. divides the rest evenly between the malleable applications, which are packed onto their
//!    cores and told to run one thread on each.
//!
//! Beyond the thesis, both steps respect pinned threads, cache groups, physical cores, quotas and
//! weights. Step 1 also covers the load of tasks that are not managed, and an alarm takes cores
//! back as soon as a rigid application outgrows its reservation.
//!
//! [`Split`] lists the ways in which step 2 can divide the cores.
//!
//! Only the applications that are awake have a claim. A sleeper needs no core, and the default alarm
//! brings a decision when it wakes.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

mod claim;
mod demand;
mod idle_reserve;
mod lend;
mod quotas;
mod reserve;
mod split;
mod unmanaged;
mod users;
mod weights;

pub use split::Split;

use claim::{held, Claim, Holding};
use corral_algorithms::competitors::Competitors;
use corral_policy::{if_affordable, prelude::*};
use idle_reserve::IdleLenders;
use quotas::Quotas;
use split::Splitter;
use unmanaged::Unmanaged;

corral_policy::parameters! {
    /// The settings of [`Elastic`].
    pub struct Parameters {
        /// How much of a period `k` threads must be runnable for a rigid application to need
        /// `k` cores.
        usage_us: u64 = 8_000, number(1, 1_000_000);
        /// The most cores a malleable application gets; 0 is no limit.
        max_threads: u32 = 0, number(0, 1024);
        /// The cores a malleable application keeps when none is idle.
        min_threads: u32 = 1, number(1, 1024);
        /// The cores that stay unlent while some rigid application is idle.
        idle_reserve: u32 = 0, number(0, 1024);
        /// Whether cores that nobody else can use are lent across groups.
        span_groups: bool = true, flag();
        /// How the lent cores are divided.
        split: Split = Split::Equal, choice(&["equal", "scaf", "deq", "drep", "deadline"]);
        /// Under SCAF, how long a malleable application may be silent before it counts as rigid.
        silence_ms: u64 = 2_000, number(100, 600_000);
        /// Whether the idle hyperthreads of a reserved core are lent, which slows its owner.
        lend_siblings: bool = false, flag();
    }
}

impl Parameters {
    fn usage_ns(&self) -> u64 {
        self.usage_us.saturating_mul(1000)
    }
}

/// The policy of `corral_elastic`.
#[derive(Default)]
pub struct Elastic {
    /// Those of the current decision.
    parameters: Parameters,
    holdings: PerApplication<Holding>,
    splitter: Splitter,
    unmanaged: Unmanaged,
    idle_lenders: IdleLenders,
    reserved: u32,
    lent: u32,
    reclaims: u64,
}

/// What the steps of one decision hand on to each other.
#[derive(Default)]
struct Decision<'a> {
    rigid: List<Claim<'a>>,
    borrowers: List<Claim<'a>>,
    /// The CPUs that have not been given out yet.
    free: CpuSet,
    /// The reserved ones whose threads have nowhere else to go.
    pinned: CpuSet,
    /// Those that run work for which nothing is reserved.
    busy: CpuSet,
}

impl Policy for Elastic {
    type Parameters = Parameters;

    const PERIOD_MS: u32 = 50;
    const SUBSCRIPTIONS: Subscriptions = Subscriptions::ACTIVITY
        .and(Subscriptions::APPLICATIONS)
        .and(Subscriptions::HINTS);
    const STATISTICS: &'static [Statistic<Self>] = &[
        ("reserved_cpus", |this| this.reserved.into()),
        ("lent_cpus", |this| this.lent.into()),
        ("reclaims", |this| this.reclaims),
        ("unmanaged_cpus", |this| this.unmanaged.held().into()),
    ];

    fn decide(
        &mut self,
        view: &View,
        parameters: &Parameters,
        plan: &mut Plan,
        budget: &mut Budget,
    ) -> Result {
        self.parameters = *parameters;
        self.holdings.refresh_awake(view)?;
        self.splitter.observe(view, &self.holdings, parameters)?;
        let mut decision = Decision::default();
        self.claim(view, &mut decision)?;
        self.reserve(view, &mut decision, budget)?;
        self.lend(view, &mut decision, budget)?;
        self.publish(view, &decision, plan)?;
        self.remember(&decision)
    }

    fn assess(&self, app: &Application, _: &Parameters) -> Assessment {
        self.splitter.assess(app)
    }
}

impl Elastic {
    /// Makes a claim for each awake application. Those with the fewest allowed CPUs come first.
    // This and the steps keep their sets of CPUs out of the stack frame of `decide`.
    #[inline(never)]
    fn claim<'a>(&mut self, view: &'a View, decision: &mut Decision<'a>) -> Result {
        let parameters = &self.parameters;
        let apps = view.awake_applications();
        let mut apps = List::collect(apps.map(|app| (app.allowed.count(), app)))?;
        apps.sort_by_key(|&(choices, app)| (choices, app.id));
        decision.rigid.reserve(apps.len())?;
        for &(_, app) in &apps {
            let before = self.holdings.entry(app.id)?;
            let threads = demand::effective_threads(view, app, before, parameters.usage_ns());
            let mut claim = Claim::rigid(view, app, threads, before);
            let is_real_time = claim.priority.class == SchedClass::RealTime;
            if app.is_malleable() && !self.splitter.is_silent(app) && !is_real_time {
                claim.borrow(demand::max_cpus(app, parameters), demand::usable_cpus(app)?);
                decision.borrowers.push(claim)?;
            } else {
                decision.rigid.push(claim)?;
            }
        }
        Ok(())
    }

    /// Step 1: reserves cores for the rigid applications and the unmanaged load.
    #[inline(never)]
    fn reserve(&mut self, view: &View, decision: &mut Decision<'_>, budget: &mut Budget) -> Result {
        let (rigid, borrowers) = (&mut decision.rigid, &mut decision.borrowers);
        let (parameters, free) = (&self.parameters, &mut decision.free);
        let mut borrowing = Competitors::new(view)?;
        for claim in borrowers.iter() {
            borrowing.add(claim.priority);
        }
        let mut quotas = Quotas::new(view)?;
        demand::limit_reservations(view, rigid, &borrowing, &mut quotas)?;
        // Steps run short only with so many borrowers that each gets a core or two.
        if_affordable(budget.with_part(budget.left() / 8, |budget| {
            demand::limit_loans(view, borrowers, &mut quotas, budget)
        }))?;

        *free = view.cpus;
        decision.pinned = reserve::reserve(view, rigid, free, budget)?;
        if !parameters.lend_siblings {
            *free = view.siblings.whole_cores(free);
        }
        self.unmanaged.observe(view, &borrowing)?;
        self.unmanaged.reserve(free, borrowers);
        if parameters.idle_reserve > 0 && self.idle_lenders.exist(view, rigid, &borrowing)? {
            *free = free.iter().skip(parameters.idle_reserve as usize).collect();
        }

        decision.busy = self.unmanaged.busy;
        for claim in rigid.iter().filter(|claim| claim.wanted < claim.demand) {
            demand::runnable(claim.app).for_each(|thread| decision.busy.insert(thread.cpu));
        }
        Ok(())
    }

    /// Step 2: divides the other cores between the borrowers.
    #[inline(never)]
    fn lend(&mut self, view: &View, decision: &mut Decision<'_>, budget: &mut Budget) -> Result {
        let (claims, free) = (&mut decision.borrowers, &mut decision.free);
        let (parameters, splitter) = (&self.parameters, &mut self.splitter);
        // Short of steps, some of the borrowers divide by the split alone.
        if_affordable(budget.with_part(budget.left() / 4, |budget| {
            weights::limit(view, claims, free, budget)
        }))?;
        let served = splitter.serve_first(view, claims, free, budget)?;
        let promised = held(claims);
        let others = claims.get_mut(served..).unwrap_or_default();
        let avoided = lend::avoidable(others, free, &decision.busy);
        let offered = free.without(avoided);
        users::lend(view, others, offered, splitter, parameters, budget)?;

        // Pins and groups can leave a claim short, and then it gets what was held back too.
        let is_held_back = weights::lift(others);
        if is_held_back || !avoided.is_empty() {
            let left = free.without(held(others));
            lend::lend(view, others, left, parameters.span_groups, budget)?;
        }
        let (pinned, min_threads) = (&decision.pinned, parameters.min_threads);
        lend::share(claims, pinned, &promised, min_threads, budget);
        splitter.answer(claims)
    }

    #[inline(never)]
    fn publish(&self, view: &View, decision: &Decision<'_>, plan: &mut Plan) -> Result {
        let (rigid, borrowers) = (&decision.rigid, &decision.borrowers);
        let usage_ns = self.parameters.usage_ns();
        let alarm = |threads| Alarm { threads, usage_ns };
        // A sleeper has no reservation, so its first runnable thread exceeds it.
        if !borrowers.is_empty() && sleeping_applications(view) > 0 {
            plan.set_default_alarm(alarm(0));
        }
        // A plan is quick to fill only in order of id.
        let mut claims = List::collect(Iterator::chain(rigid.iter(), borrowers))?;
        claims.sort_by_key(|claim| claim.app.id);
        for claim in &claims {
            let app = claim.app;
            if !claim.borrows {
                plan.reserve(app.id, claim.cpus)?;
            } else if !claim.cpus.is_empty() {
                plan.confine(app.id, claim.cpus)?;
                let left = claim.cpus.count().saturating_sub(app.runnable_rigid());
                plan.set_thread_target(app.id, left.max(1))?;
                self.splitter.publish(app, borrowers.len(), plan)?;
            }
            if !claim.borrows && !borrowers.is_empty() && claim.demand < app.allowed.count() {
                plan.set_alarm(app.id, alarm(claim.demand))?;
            } else if plan.default_alarm().is_some() {
                // This alarm never goes off. It exempts the application from the default one.
                plan.set_alarm(app.id, alarm(u32::MAX))?;
            }
        }
        Ok(())
    }

    fn remember(&mut self, decision: &Decision<'_>) -> Result {
        let (rigid, borrowers) = (&decision.rigid, &decision.borrowers);
        let (reserved, lent) = (held(rigid).count(), held(borrowers).count());
        if reserved > self.reserved && lent < self.lent {
            self.reclaims = self.reclaims.saturating_add(1);
        }
        (self.reserved, self.lent) = (reserved, lent);
        for claim in rigid.iter().chain(borrowers) {
            *self.holdings.entry(claim.app.id)? = claim.holding();
        }
        Ok(())
    }
}

fn sleeping_applications(view: &View) -> usize {
    let awake = view.awake_applications().len();
    view.applications.len().saturating_sub(awake)
}
