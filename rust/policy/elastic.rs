// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Elasticity Manager: lends the cores that rigid applications leave idle to malleable ones.
//!
//! After C. Bilbao's thesis on PMCSched, algorithm 1 of chapter 5. Each decision
//!
//! 1. reserves for each rigid application as many cores as its effective thread count, and
//! 2. divides the rest evenly between the malleable applications, which are packed onto their
//!    cores and told to run one thread on each.
//!
//! Beyond the thesis, both steps respect pinned threads and cache groups, and an alarm takes
//! cores back as soon as a rigid application outgrows its reservation.
//!
//! With `split=scaf`, step 2 follows [`crate::scaf`], and step 1 also covers silent clients and
//! the load of tasks that are not managed. The other splits come from [`crate::allocators`].

mod claim;
mod clients;
mod deadlines;
mod lend;
mod lottery;
mod reserve;
mod split;
mod unmanaged;
mod users;

use crate::{
    allocators::Drep, Alarm, Application, Assessment, Budget, CpuSet, List, PerApplication, Plan,
    Policy, Result, Statistic, Subscriptions, View,
};
use claim::{Claim, Holding};
use clients::Client;
use deadlines::{Deadlines, Standing};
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

crate::parameters! {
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
        let usage_ns = parameters.usage_us.saturating_mul(1000);
        self.holdings.refresh(view)?;
        self.observe(view, parameters)?;

        // Whoever has the least choice chooses first.
        let mut apps = List::collect(view.applications.iter().map(|it| (it.allowed.count(), it)))?;
        apps.sort_by_key(|&(choices, app)| (choices, app.id));
        let (mut rigid, mut malleable) = (List::new(), List::new());
        rigid.reserve(apps.len())?;
        for &(_, app) in &apps {
            let before = *self.holdings.entry(app.id)?;
            let client = self.clients.get(app.id).copied().unwrap_or_default();
            if app.is_malleable() && !client.is_silent {
                let mut claim = Claim::borrower(app, appetite(app, parameters), before);
                claim.scaling = client.scaling;
                malleable.push(claim)?;
            } else {
                let wanted = demand(view, app, &before, usage_ns);
                rigid.push(Claim::rigid(app, wanted, before))?;
            }
        }

        let mut free = view.cpus;
        let pinned = reserve::reserve(view, &mut rigid, &mut free, budget)?;
        self.unmanaged.reserve(&mut free);
        if rigid.iter().any(|claim| claim.wanted == 0) {
            free = free.iter().skip(parameters.idle_reserve as usize).collect();
        }
        self.lend(view, &mut malleable, free, pinned, parameters, budget)?;

        // A plan is quick to fill only in order of id.
        let mut claims = List::collect(Iterator::chain(rigid.iter(), &malleable))?;
        claims.sort_by_key(|claim| claim.app.id);
        for &&Claim {
            app,
            borrows,
            wanted,
            cpus,
            ..
        } in &claims
        {
            if !borrows {
                plan.reserve(app.id, cpus)?;
                if !malleable.is_empty() && wanted < app.allowed.count() {
                    let threads = wanted;
                    plan.set_alarm(app.id, Alarm { threads, usage_ns })?;
                }
            } else if !cpus.is_empty() {
                plan.confine(app.id, cpus)?;
                let left = cpus.count().saturating_sub(app.runnable_rigid());
                plan.set_thread_target(app.id, left.max(1))?;
                // A lone borrower gets all there is, whatever it would report.
                if parameters.split == SCAF && malleable.len() > 1 {
                    plan.ask_for_efficiency(app.id)?;
                }
                if let Some(answer) = self.standing(app).and_then(|it| it.answer) {
                    plan.answer(app.id, answer)?;
                }
            }
        }
        self.remember(&rigid, &malleable)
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

    /// Step 2. A claim that has to share a core avoids the `pinned` ones.
    // Keeps its sets of CPUs out of the stack frame of `decide`.
    #[inline(never)]
    fn lend(
        &mut self,
        view: &View,
        claims: &mut List<Claim<'_>>,
        mut free: CpuSet,
        pinned: CpuSet,
        parameters: &Parameters,
        budget: &mut Budget,
    ) -> Result {
        let (mut served, lendable) = (0, free);
        if parameters.split == DEADLINE {
            served = self.deadlines.serve(view, claims, &mut free, budget)?;
        } else {
            self.deadlines = Deadlines::default();
        }
        let (others, dice) = (claims.get_mut(served..).unwrap_or_default(), &mut self.dice);
        users::lend(view, others, free, Split { parameters, dice }, budget)?;
        lend::share(
            claims,
            &pinned,
            &lendable.without(free),
            parameters.min_threads,
            budget,
        );
        match parameters.split {
            DEADLINE => self.deadlines.answer(claims),
            _ => Ok(()),
        }
    }

    /// Gathers what only SCAF goes by.
    fn observe(&mut self, view: &View, parameters: &Parameters) -> Result {
        if parameters.split != SCAF {
            (self.clients, self.unmanaged) = Default::default();
            return Ok(());
        }
        self.unmanaged.observe(view);
        self.clients.refresh(view)?;
        let silence_ns = parameters.silence_ms.saturating_mul(1_000_000);
        for app in &view.applications {
            let held = self.holdings.entry(app.id)?.cpus.count();
            let client = self.clients.entry(app.id)?;
            client.listen(app, held, view.now_ns, silence_ns);
        }
        Ok(())
    }

    fn remember(&mut self, rigid: &[Claim<'_>], malleable: &[Claim<'_>]) -> Result {
        let held = |claims: &[Claim<'_>]| {
            let all = claims.iter().fold(CpuSet::EMPTY, |all, c| all | c.cpus);
            all.count()
        };
        let (reserved, lent) = (held(rigid), held(malleable));
        if reserved > self.reserved && lent < self.lent {
            self.reclaims = self.reclaims.saturating_add(1);
        }
        (self.reserved, self.lent) = (reserved, lent);
        for claim in rigid.iter().chain(malleable) {
            *self.holdings.entry(claim.app.id)? = claim.holding();
        }
        Ok(())
    }
}

/// The most cores that a malleable application should get.
fn appetite(app: &Application, parameters: &Parameters) -> u32 {
    let limit = Some(parameters.max_threads).filter(|&limit| limit != 0);
    let desire = app.desire().filter(|_| parameters.split == DEQ);
    let threads = [desire, app.max_threads()].into_iter().flatten().min();
    let usable = threads.map(|it| it.saturating_add(app.runnable_rigid()));
    limit.unwrap_or(u32::MAX).min(usable.unwrap_or(u32::MAX))
}

/// The cores that a rigid application needs. This may rise at any time, but falls only when a
/// whole window has shown that it can.
fn demand(view: &View, app: &Application, before: &Holding, usage_ns: u64) -> u32 {
    let kept = match before.demand {
        None => app.runnable(),
        Some(demand) if view.window_ends => demand.min(app.runnable()),
        Some(demand) => demand,
    };
    // A threshold longer than the period could never be met.
    let usage_ns = match view.window_ends {
        true => usage_ns.min(view.window_ns / 2),
        false => usage_ns,
    };
    kept.max(app.activity.effective_thread_count(usage_ns))
}
