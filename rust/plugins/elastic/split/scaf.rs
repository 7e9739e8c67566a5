// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `split=scaf`: fits a speedup curve to the reports of each borrower, and divides by those curves.

use crate::claim::Claim;
use corral_algorithms::scaf::{apportion, Efficiency, ScaledShare, Scaling};
use corral_policy::{prelude::*, ProcessHints};

/// The unit of [`ProcessHints::efficiency`].
const PERFECT: u64 = 65_536;

/// What a malleable application has reported.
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

impl Client {
    /// Reads the hints of `app`, which had `held` cores.
    pub(super) fn update(&mut self, app: &Application, held: u32, now_ns: u64, silence_ns: u64) {
        if !app.is_malleable() {
            return *self = Self::default();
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
        self.fit(app, held);
    }

    /// Processes split the target evenly, so their gains from one more core add up.
    fn fit(&mut self, app: &Application, held: u32) {
        let each = held.checked_div(malleable(app).count() as u32).unwrap_or(0);
        let (mut reports, mut efficiencies, mut sum) = (Fixed::ZERO, Fixed::ZERO, None);
        for hints in malleable(app) {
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
