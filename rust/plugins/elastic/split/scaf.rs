// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `split=scaf`: fits a speedup curve to the reports of each borrower, and divides by those curves.

use crate::claim::Claim;
use corral_algorithms::scaf::{apportion, Efficiency, ScaledShare, Scaling};
use corral_policy::{prelude::*, ProcessHints};

/// The unit of [`ProcessHints::efficiency`].
const PERFECT: u64 = 65_536;

/// What the runtimes of an application have reported.
#[derive(Clone, Copy, Default)]
pub(super) struct Client {
    scaling: Option<Scaling>,
    pub(super) is_silent: bool,
    /// The mean of what its processes report.
    efficiency: Option<Fixed>,
    /// The sum of their heartbeats, and when that last changed.
    heartbeat: Option<(u32, u64)>,
}

fn malleable(app: &Application) -> impl Iterator<Item = &ProcessHints> {
    app.hints.iter().filter(|hints| hints.malleable)
}

/// The pages of the processes that follow the thread target, or else of the teams that do not.
fn reporters(app: &Application) -> impl Iterator<Item = &ProcessHints> {
    let is_malleable = app.is_malleable();
    app.hints
        .iter()
        .filter(move |hints| hints.malleable || (!is_malleable && hints.max_threads.is_some()))
}

impl Client {
    /// Reads the hints of `app`, which had `held` cores.
    pub(super) fn update(&mut self, app: &Application, held: u32, now_ns: u64, silence_ns: u64) {
        self.fit(app, held);
        if !app.is_malleable() {
            return (self.is_silent, self.heartbeat) = (false, None);
        }
        let (mut beats, mut is_exempt) = (0u32, false);
        for hints in malleable(app) {
            beats = beats.wrapping_add(hints.heartbeat.unwrap_or(0));
            // A runtime that states an efficiency and has no heartbeat is never silent.
            is_exempt |= hints.heartbeat.is_none() && hints.efficiency.is_some();
        }
        let (_, changed_ns) = *self.heartbeat.insert(match self.heartbeat {
            Some(before) if before.0 == beats && !is_exempt => before,
            _ => (beats, now_ns),
        });
        self.is_silent = now_ns.saturating_sub(changed_ns) > silence_ns;
    }

    /// Processes split the target evenly, so their gains from one more core add up.
    fn fit(&mut self, app: &Application, held: u32) {
        let each = held.checked_div(reporters(app).count() as u32).unwrap_or(0);
        let (mut reports, mut efficiencies, mut sum) = (Fixed::ZERO, Fixed::ZERO, None);
        for hints in reporters(app) {
            let Some(efficiency) = hints.efficiency else {
                continue;
            };
            let value = Fixed::ratio(efficiency.into(), PERFECT);
            let threads = hints.efficiency_threads.unwrap_or(each);
            if let Some(scaling) = Scaling::fit(Efficiency { value, threads }) {
                *sum.get_or_insert(Fixed::ZERO) += scaling.0;
            }
            reports += Fixed::ONE;
            efficiencies += value;
        }
        self.efficiency = (reports > Fixed::ZERO).then(|| efficiencies / reports);
        // No report is worth more than using every allowed core perfectly.
        let fitted = sum.map(|sum| Scaling(sum).min(Scaling::perfect(app.allowed.count())));
        // On one core nothing can be fitted, and the last curve stands.
        self.scaling = self.efficiency.and(fitted.or(self.scaling));
    }

    pub(super) fn assess(&self) -> Assessment {
        Assessment {
            efficiency: if self.is_silent {
                None
            } else {
                self.efficiency
            },
            ..Assessment::of_class(self.is_silent.then_some("silent"))
        }
    }
}

/// Holds those of `claims` that desire a single core to that. It begins with one at a time, and
/// only if another can use the rest.
///
/// A runtime asks for this to learn how fast it is on one core. That then leaves no core idle.
pub(super) fn grant_probe(claims: &mut [Claim<'_>]) {
    let asks = |claim: &Claim<'_>| {
        let mut desires = reporters(claim.app).map(|hints| hints.desire);
        (desires.next(), desires.next()) == (Some(Some(1)), None)
    };
    let is_taker = |claim: &Claim<'_>| {
        let own = claim.before.cpus.count();
        claim.max_cpus > own && claim.steady >= Some(own.max(2))
    };
    let takers = claims.iter().filter(|claim| is_taker(claim)).count();
    let is_held = |claim: &Claim<'_>| claim.before.cpus.count() == 1;
    let mut may_add = !claims.iter().any(|claim| asks(claim) && is_held(claim));
    for claim in claims.iter_mut().filter(|claim| asks(claim)) {
        let has_taker = takers > usize::from(is_taker(claim));
        if is_held(claim) || (has_taker && core::mem::take(&mut may_add)) {
            (claim.wanted, claim.max_cpus) = (claim.wanted.min(1), 1);
        }
    }
}

/// The cores of each of `claims`, in their order. Empty if no borrower has a curve yet.
pub(super) fn shares(
    clients: &PerApplication<Client>,
    claims: &[Claim<'_>],
    cores: u32,
    budget: &mut Budget,
) -> Result<List<u32>> {
    let scaling = |claim: &Claim<'_>| clients.get(claim.app.id)?.scaling;
    let known = List::collect(claims.iter().filter_map(|claim| Some(scaling(claim)?.0)))?;
    if known.is_empty() {
        return Ok(List::new());
    }
    // A newcomer counts as the mean, which gives it an even share to be measured on.
    let mean = known.iter().copied().sum::<Fixed>() / Fixed::whole(known.len() as u32);
    let mut shares = List::collect(claims.iter().map(|claim| ScaledShare {
        scaling: scaling(claim).unwrap_or(Scaling(mean)),
        max: claim.wanted,
        cores: 0,
    }))?;
    apportion(&mut shares, cores, budget)?;
    List::collect(shares.iter().map(|share| share.cores))
}
