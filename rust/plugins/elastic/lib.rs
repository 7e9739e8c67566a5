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
//! With `split=scaf`, step 2 follows [`corral_algorithms::scaf`], and silent clients count as rigid. The other
//! splits come from [`corral_algorithms::allocators`].

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

mod claim;
mod clients;
mod deadlines;
mod demand;
mod lend;
mod lottery;
mod quotas;
mod reserve;
mod split;
mod unmanaged;
mod users;
mod weights;

use claim::{held, Claim, Holding};
use clients::Client;
use corral_algorithms::{allocators::Drep, competitors::Competitors};
use corral_policy::{
    if_affordable, Alarm, Application, Assessment, Budget, CpuSet, List, PerApplication, Plan,
    Policy, Result, SchedClass, Statistic, Subscriptions, View,
};
use deadlines::{Deadlines, Standing};
use quotas::Quotas;
use split::Split;
use unmanaged::Unmanaged;

/// The value of [`Parameters::split`] that gives all borrowers the same.
pub const EQUAL: usize = 0;
/// The value that gives more to those who scale better.
pub const SCAF: usize = 1;
/// The value that gives none more than it desires, and the others the same.
pub const DEQ: usize = 2;
/// The value that lets each core choose at random.
pub const DREP: usize = 3;
/// The value that serves deadline demands first.
pub const DEADLINE: usize = 4;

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
        /// How the lent cores are divided: [`EQUAL`], [`SCAF`], [`DEQ`], [`DREP`] or [`DEADLINE`].
        split: usize = EQUAL, choice(&["equal", "scaf", "deq", "drep", "deadline"]);
        /// Under [`SCAF`], how long a malleable application may be silent before it counts as rigid.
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
    holdings: PerApplication<Holding>,
    /// Empty unless the split is SCAF's.
    clients: PerApplication<Client>,
    unmanaged: Unmanaged,
    deadlines: Deadlines,
    dice: Drep,
    reserved: u32,
    lent: u32,
    reclaims: u64,
}

struct Claims<'a> {
    rigid: List<Claim<'a>>,
    borrowers: List<Claim<'a>>,
}

/// What step 1 leaves to step 2.
#[derive(Default)]
struct Cpus {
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
        self.holdings.refresh(view)?;
        self.listen_to_clients(view, parameters)?;
        let mut claims = self.claims(view, parameters)?;
        let mut cpus = Cpus {
            free: view.cpus,
            ..Cpus::default()
        };
        self.reserve(view, &mut claims, &mut cpus, parameters, budget)?;
        self.lend(view, &mut claims.borrowers, &mut cpus, parameters, budget)?;
        self.publish(&claims, parameters, plan)?;
        self.remember(&claims)
    }

    fn assess(&self, app: &Application, _: &Parameters) -> Assessment {
        match self.clients.get(app.id) {
            Some(client) => client.assess(),
            None => Assessment::of_class(self.standing(app).and_then(Standing::class)),
        }
    }
}

impl Elastic {
    fn standing(&self, app: &Application) -> Option<&Standing> {
        self.deadlines.standings.get(app.id)
    }

    /// Whoever has the least choice comes first.
    // This and the steps keep their sets of CPUs out of the stack frame of `decide`.
    #[inline(never)]
    fn claims<'a>(&mut self, view: &'a View, parameters: &Parameters) -> Result<Claims<'a>> {
        let apps = view.applications.iter();
        let mut apps = List::collect(apps.map(|app| (app.allowed.count(), app)))?;
        apps.sort_by_key(|&(choices, app)| (choices, app.id));
        let (mut rigid, mut borrowers) = (List::new(), List::new());
        rigid.reserve(apps.len())?;
        for &(_, app) in &apps {
            let before = self.holdings.entry(app.id)?;
            let threads = demand::effective_threads(view, app, before, parameters.usage_ns());
            let mut claim = Claim::rigid(view, app, threads, before);
            let client = self.clients.get(app.id).copied().unwrap_or_default();
            let is_real_time = claim.priority.class == SchedClass::RealTime;
            if app.is_malleable() && !client.is_silent && !is_real_time {
                claim.borrow(demand::appetite(app, parameters), demand::usable_cpus(app)?);
                claim.scaling = client.scaling;
                borrowers.push(claim)?;
            } else {
                rigid.push(claim)?;
            }
        }
        Ok(Claims { rigid, borrowers })
    }

    /// Step 1.
    #[inline(never)]
    fn reserve(
        &mut self,
        view: &View,
        Claims { rigid, borrowers }: &mut Claims<'_>,
        Cpus { free, pinned, busy }: &mut Cpus,
        parameters: &Parameters,
        budget: &mut Budget,
    ) -> Result {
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

        *pinned = reserve::reserve(view, rigid, free, budget)?;
        if !parameters.lend_siblings {
            *free = view.siblings.whole_cores(free);
        }
        self.unmanaged.observe(view, &borrowing)?;
        self.unmanaged.reserve(free, borrowers);
        let may_wake = |claim: &Claim<'_>| claim.demand == 0 && !borrowing.outrank(claim.priority);
        if parameters.idle_reserve > 0 && rigid.iter().any(may_wake) {
            *free = free.iter().skip(parameters.idle_reserve as usize).collect();
        }

        *busy = self.unmanaged.busy;
        for claim in rigid.iter().filter(|claim| claim.wanted < claim.demand) {
            demand::runnable(claim.app).for_each(|thread| busy.insert(thread.cpu));
        }
        Ok(())
    }

    /// Step 2.
    #[inline(never)]
    fn lend(
        &mut self,
        view: &View,
        claims: &mut List<Claim<'_>>,
        Cpus { free, pinned, busy }: &mut Cpus,
        parameters: &Parameters,
        budget: &mut Budget,
    ) -> Result {
        // Short of steps, some of the borrowers divide by the split alone.
        if_affordable(budget.with_part(budget.left() / 4, |budget| {
            weights::limit(view, claims, free, budget)
        }))?;
        let mut served = 0;
        if parameters.split == DEADLINE {
            served = self.deadlines.serve(view, claims, free, budget)?;
        } else {
            self.deadlines = Deadlines::default();
        }
        let promised = held(claims);
        let (others, dice) = (claims.get_mut(served..).unwrap_or_default(), &mut self.dice);
        let avoided = lend::avoidable(others, free, busy);
        let split = Split { parameters, dice };
        users::lend(view, others, free.without(avoided), split, budget)?;

        // Pins and groups can leave a claim short, and then it gets what was held back too.
        let is_held_back = weights::lift(others);
        if is_held_back || !avoided.is_empty() {
            let left = free.without(held(others));
            lend::lend(view, others, left, parameters.span_groups, budget)?;
        }
        lend::share(claims, pinned, &promised, parameters.min_threads, budget);
        match parameters.split {
            DEADLINE => self.deadlines.answer(claims),
            _ => Ok(()),
        }
    }

    #[inline(never)]
    fn publish(&self, claims: &Claims<'_>, parameters: &Parameters, plan: &mut Plan) -> Result {
        let Claims { rigid, borrowers } = claims;
        // A plan is quick to fill only in order of id.
        let mut claims = List::collect(Iterator::chain(rigid.iter(), borrowers))?;
        claims.sort_by_key(|claim| claim.app.id);
        for claim in &claims {
            let app = claim.app;
            if !claim.borrows {
                plan.reserve(app.id, claim.cpus)?;
                if !borrowers.is_empty() && claim.demand < app.allowed.count() {
                    let (threads, usage_ns) = (claim.demand, parameters.usage_ns());
                    plan.set_alarm(app.id, Alarm { threads, usage_ns })?;
                }
            } else if !claim.cpus.is_empty() {
                plan.confine(app.id, claim.cpus)?;
                let left = claim.cpus.count().saturating_sub(app.runnable_rigid());
                plan.set_thread_target(app.id, left.max(1))?;
                // A lone borrower gets all there is, whatever it would report.
                if parameters.split == SCAF && borrowers.len() > 1 {
                    plan.ask_for_efficiency(app.id)?;
                }
                if let Some(answer) = self.standing(app).and_then(|standing| standing.answer) {
                    plan.answer(app.id, answer)?;
                }
            }
        }
        Ok(())
    }

    /// Gathers what only SCAF goes by.
    fn listen_to_clients(&mut self, view: &View, parameters: &Parameters) -> Result {
        if parameters.split != SCAF {
            self.clients = PerApplication::default();
            return Ok(());
        }
        self.clients.refresh(view)?;
        let silence_ns = parameters.silence_ms.saturating_mul(1_000_000);
        for app in &view.applications {
            let held = self.holdings.entry(app.id)?.cpus.count();
            let client = self.clients.entry(app.id)?;
            client.listen(app, held, view.now_ns, silence_ns);
        }
        Ok(())
    }

    fn remember(&mut self, Claims { rigid, borrowers }: &Claims<'_>) -> Result {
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
