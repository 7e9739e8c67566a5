// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Elasticity Manager: lends the cores that rigid applications leave idle to borrowers.
//!
//! After C. Bilbao's thesis on PMCSched, algorithm 1 of chapter 5. Each decision
//!
//! 1. reserves for each rigid application as many cores as its effective thread count, but none
//!    for threads that only run in bursts,
//! 2. divides the rest evenly between the borrowers, which are packed onto their cores and, if they
//!    are malleable, told to run one thread on each, and
//! 3. has the borrowers yield those cores whenever a lender wakes there.
//!
//! The thesis has only malleable borrowers, and no step 3. Beyond it, the steps also respect pinned
//! threads, cache groups, physical cores, quotas and weights. Step 1 covers the load of tasks that
//! are not managed, and an alarm brings a decision as soon as a lender outgrows its reservation.
//!
//! [`Split`] lists the ways in which step 2 can divide the cores.
//!
//! Only the applications that are awake have a claim. A sleeper needs no core, and the default alarm
//! brings a decision when it wakes.
//!
//! # Reserving and lending
//!
//! Each tick adds to an application's *activity vector*: the time that it has spent with each
//! number of runnable threads. Its *effective thread count* is the highest number that it reached
//! for `usage_us` of a period.
//!
//! - A thread that runs only in bursts does get a core under `split=deadline`.
//! - A rigid borrower can use its effective thread count. It also gets the cores that nobody else
//!   can use, so that it can grow at once.
//! - Cores are reserved where pinned threads are. A borrower gets only CPUs that its working
//!   threads may use, whatever an idle launcher or helper is allowed.
//! - Each thread gets a physical core to itself while there is one. The sibling of a reserved CPU
//!   stays idle, unless `lend_siblings` is set or a borrower would have no CPU at all.
//! - An application gets its cores from one group, and draws from others only what would stay idle.
//! - The borrowers that one unprivileged user has made get one share between them.
//! - The thesis holds one core for idle applications. Cores come back at once here, so
//!   `idle_reserve` is 0 by default.
//! - An application with both kinds of process is malleable as a whole. The runnable threads of its
//!   rigid processes are taken off its thread target.
//! - Under `split=scaf`, shares are rounded by largest remainders.
//! - Under `split=drep`, a core prefers a newcomer with a chance of one in the number of borrowers.
//!   The random seed is fixed, so a recording replays.
//! - Under `split=deadline`, compression minimises the sum of the squared losses in utilisation,
//!   each divided by the application's elasticity. It leaves one core to the applications without a
//!   demand, if it can.
//!
//! # Sharing idle cores
//!
//! A borrower keeps to itself one core for each thread that it had runnable for three quarters of
//! the last period, and *opens* its other cores. Another borrower may use those if it had a thread
//! for each of its own, up to the most that it can use. Linux divides an opened core between them.
//!
//! - Borrowers that open none of their own divide the opened cores. Only what they cannot use goes
//!   to the others, which all get the same ones.
//! - An owner that needs its cores again stays runnable on them, which closes them a period later.
//! - A team that keeps its size is placed on opened cores only while their owner runs no more
//!   threads than it has kept cores for.
//!
//! # Weights and quotas
//!
//! - A borrower is not made `SCHED_IDLE` while a thread that it outranks is in or below its cgroup.
//! - While the borrowers divide the cores as Linux would, the split decides only between the most
//!   important ones, if Linux would give those the same.
//! - A throttled rigid application gets only the cores that it needs to use up its quota, which is
//!   often none.
//!
//! # Load that is not managed
//!
//! The tick samples the other tasks on each CPU. A thread counts if it was runnable for three
//! quarters of each 250 ms in the last second, and a CPU is left unlent for it, where it runs if
//! possible. Tasks that a borrower outranks or that a quota throttles do not count. A malleable
//! borrower always avoids busy CPUs while there are idle ones. Borrowers yield to no such task
//! while Linux arbitrates, or while a busy one has a lower `cpu.weight` than a borrower.
//!
//! # Teams of a fixed size
//!
//! Between two barriers, T equal shares on C cores take ceil(T / C) rounds. The length of those
//! *phases* follows from how often the threads sleep.
//!
//! - With short phases, the team leaves to other borrowers the cores that save it no round. With at
//!   least two threads for each core, the threads are dealt to the cores in turn and kept there.
//! - If a thread runs for 3 ms between two sleeps, the team *rotates*: every 4 ms the threads that
//!   have waited least are made to share the crowded cores. The interval grows by 4 ms for each
//!   further 128 threads that are awake on the machine.
//!
//! Under `split=scaf`, a rotating team whose threads sleep within 20 ms also leaves the cores above
//! an even share that save it no round, since rotation would not make up for what others lose.
//!
//! Threads are placed only while the team is all that runs in its application, its CPUs are in one
//! NUMA node, no other task uses them much, and the program has not bound its threads.
//!
//! A borrower's thread counts as spinning if an eighth of its ticks find it at a `pause` or a
//! memory fence, and it hardly sleeps.
//!
//! # Sleepers
//!
//! A thread that has not been runnable since the start of the previous period is a *sleeper*, and a
//! decision does not read it. Two rules need to know about sleepers, and look at a limited number:
//!
//! - A borrower's parked workers are sleepers. If it has more sleepers than its allowed CPUs plus
//!   256, they are not told from idle helpers, and it may be given any CPU that one of its threads
//!   is allowed.
//! - `idle_reserve` is kept only for an idle application that no borrower outranks. A sleeper whose
//!   cgroup has no thread awake keeps the rank that it last had. With more than 64 sleeping
//!   applications the reserve is always kept.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

mod bursts;
mod claim;
mod demand;
mod idle_reserve;
mod lend;
mod quotas;
mod reserve;
mod sharing;
mod split;
mod teams;
mod unmanaged;
mod users;
mod waiting;
mod weights;
mod yielding;

pub use split::Split;

use bursts::Bursts;
use claim::{held, Claim, Holding};
use corral_algorithms::competitors::Competitors;
use corral_policy::{if_affordable, prelude::*, Role};
use idle_reserve::IdleLenders;
use quotas::Quotas;
use split::Splitter;
use teams::Lags;
use unmanaged::Unmanaged;

/// A thread that a burst has displaced moves only to a CPU that is idle. So a team stops spinning
/// once the bursts of others add up to this many CPUs.
const MAX_BURSTS_FOR_SPINNING: Fixed = Fixed::ratio(1, 5);
/// The slice of a borrower that spins, and so the longest that one of its threads keeps a core from
/// another. It costs nothing while each has a core to itself.
const SPINNING_SLICE_NS: u32 = 200_000;

corral_policy::parameters! {
    /// The settings of [`Elastic`].
    pub struct Parameters {
        /// How much of a period `k` threads must be runnable for a rigid application to need
        /// `k` cores.
        usage_us: u64 = 8_000, number(1, 1_000_000);
        /// The most cores a malleable application gets; 0 is no limit.
        max_threads: u32 = 0, number(0, 1024);
        /// The cores a borrower keeps when none is idle.
        min_threads: u32 = 1, number(1, 1024);
        /// The cores that stay unlent while some rigid application is idle.
        idle_reserve: u32 = 0, number(0, 1024);
        /// Whether cores that nobody else can use are lent across groups.
        span_groups: bool = true, flag();
        /// How the lent cores are divided.
        split: Split = Split::Equal, choice(&["equal", "scaf", "deq", "drep", "deadline"]);
        /// Under SCAF, how long a malleable application may be silent before it counts as rigid.
        silence_ms: u64 = 2_000, number(100, 600_000);
        /// Whether the idle hyperthreads of a lender's core are lent, which slows its owner.
        lend_siblings: bool = false, flag();
        /// Whether a borrower may use the cores that another leaves idle, under `equal` and `scaf`.
        share_idle: bool = true, flag();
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
    bursts: Bursts,
    lags: Lags,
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
        // A deadline can be promised only on cores that no burst takes.
        if decision.borrowers.is_empty() || parameters.split == Split::Deadline {
            self.bursts = Bursts::default();
        } else if let Some(time_ns) = self.bursts.limit(view, &mut decision.rigid)? {
            plan.decide_at(time_ns);
        }
        self.reserve(view, &mut decision, budget)?;
        self.lend(view, &mut decision, budget)?;
        if parameters.share_idle && matches!(parameters.split, Split::Equal | Split::Scaf) {
            let (claims, free) = (&mut decision.borrowers, &decision.free);
            // Short of steps, the cores that have not been shared by then stay with their owners.
            if_affordable(budget.with_part(budget.left() / 2, |budget| {
                sharing::share_idle_cores(claims, free, parameters.span_groups, budget)
            }))?;
        }
        self.arrange(view, &mut decision, plan)?;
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
            let claim = Claim::rigid(view, app, threads, before);
            let is_real_time = claim.priority.class == SchedClass::RealTime;
            // Recordings from before there were roles have only the hints.
            let is_borrower = app.role == Role::Borrower || app.is_malleable();
            let borrows = is_borrower && !self.splitter.is_silent(app) && !is_real_time;
            let claims = if borrows {
                &mut decision.borrowers
            } else {
                &mut decision.rigid
            };
            claims.push(claim)?;
            if let Some(claim) = claims.last_mut().filter(|_| borrows) {
                Self::make_borrower(view, claim, threads, parameters)?;
            }
        }
        Ok(())
    }

    /// Not inlined, since a claim is large and the kernel's stack is small.
    #[inline(never)]
    fn make_borrower(
        view: &View,
        claim: &mut Claim<'_>,
        threads: u32,
        parameters: &Parameters,
    ) -> Result {
        let app = claim.app;
        let max_cpus = demand::max_cpus(app, threads, parameters);
        claim.borrow(max_cpus, demand::usable_cpus(app)?);
        claim.steady = sharing::steady_threads(view, app, claim.before.steady);
        (claim.waiting).update(view, app, claim.before.has_short_slice);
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
        for claim in claims.iter_mut() {
            claim.max_cpus = claim.wanted;
        }
        // Short of steps, some of the borrowers divide by the split alone.
        if_affordable(budget.with_part(budget.left() / 4, |budget| {
            weights::limit(view, claims, free, budget)
        }))?;
        let served = splitter.serve_first(view, claims, free, budget)?;
        let promised = held(claims);
        for claim in claims.iter_mut().take(served) {
            claim.has_deadline = true;
        }
        let others = claims.get_mut(served..).unwrap_or_default();
        let avoided = lend::avoidable(others, free, &decision.busy);
        let offered = free.without(avoided);
        users::lend(view, others, offered, splitter, parameters, budget)?;

        // Pins and groups can leave a claim short, and then it gets what was held back too.
        let is_held_back = weights::lift(others);
        let is_trimmed = teams::trim(view, others, offered.count(), parameters);
        if is_held_back || is_trimmed || !avoided.is_empty() {
            let left = free.without(held(others));
            lend::lend(view, others, left, parameters.span_groups, budget)?;
        }
        lend::lend_surplus(view, others, free, parameters.span_groups, budget)?;
        let (pinned, min_threads) = (&decision.pinned, parameters.min_threads);
        lend::share(claims, pinned, &promised, min_threads, budget);
        splitter.answer(claims)
    }

    /// Helps the threads of each borrower to share the cores that it has got.
    #[inline(never)]
    fn arrange(&mut self, view: &View, decision: &mut Decision<'_>, plan: &mut Plan) -> Result {
        let is_quiet = self.bursts.load() + self.unmanaged.scattered < MAX_BURSTS_FOR_SPINNING;
        let (mut given, mut shared) = (held(&decision.rigid), decision.busy);
        for claim in &decision.borrowers {
            shared |= given & claim.occupied();
            given |= claim.occupied();
        }
        for claim in decision.borrowers.iter_mut() {
            let others = shared | given.without(claim.occupied());
            claim.is_alone = is_quiet && !others.overlaps(&claim.cpus);
            if claim.waiting.spins(view) {
                claim.slice_ns = Some(SPINNING_SLICE_NS);
            }
        }
        self.lags.place(view, &mut decision.borrowers, plan)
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
                if !app.hints.is_empty() {
                    // Beside other tasks, half of the cores stay free for the displaced threads.
                    let threads = if claim.is_alone {
                        claim.cpus.count()
                    } else {
                        (claim.cpus.without(decision.busy).count() / 2).max(1)
                    };
                    plan.limit_spinning(app.id, threads)?;
                }
                if app.is_malleable() {
                    let left = claim.cpus.count().saturating_sub(app.runnable_rigid());
                    plan.set_thread_target(app.id, left.max(1))?;
                }
                if !app.hints.is_empty() {
                    self.splitter.publish(app, borrowers.len(), plan)?;
                }
            }
            // More threads than its demand need a core that a borrower may have.
            let has_rival = borrowers.len() > usize::from(claim.borrows);
            let has_target = claim.borrows && app.is_malleable();
            if has_rival && !has_target && claim.demand < app.allowed.count() {
                plan.set_alarm(app.id, alarm(claim.demand))?;
            } else if plan.default_alarm().is_some() {
                // This alarm never goes off. It exempts the application from the default one.
                plan.set_alarm(app.id, alarm(u32::MAX))?;
            }
        }
        if self.parameters.lend_siblings {
            plan.lend_siblings();
        }
        yielding::publish(view, rigid, borrowers, &self.unmanaged, plan)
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
