// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What SCAF makes of the reports of a malleable application.

use corral_algorithms::scaf::{Efficiency, Scaling};
use corral_policy::{Application, Assessment, Fixed, ProcessHints};

/// The unit of [`ProcessHints::efficiency`].
const PERFECT: u64 = 65_536;

#[derive(Clone, Copy, Default)]
pub(super) struct Client {
    pub(super) scaling: Option<Scaling>,
    pub(super) is_silent: bool,
    /// The mean of what its processes report.
    efficiency: Option<Fixed>,
    /// The sum of their heartbeats, and when that last changed.
    heard: Option<(u32, u64)>,
}

fn malleable(app: &Application) -> impl Iterator<Item = &ProcessHints> {
    app.hints.iter().filter(|hints| hints.malleable)
}

impl Client {
    /// Reads the hints of `app`, which had `held` cores.
    pub(super) fn listen(&mut self, app: &Application, held: u32, now_ns: u64, silence_ns: u64) {
        if !app.is_malleable() {
            return *self = Self::default();
        }
        let (mut beats, mut is_vouched_for) = (0u32, false);
        for hints in malleable(app) {
            beats = beats.wrapping_add(hints.heartbeat.unwrap_or(0));
            // A runtime without a heartbeat is taken at its word.
            is_vouched_for |= hints.heartbeat.is_none() && hints.efficiency.is_some();
        }
        let unchanged = self.heard.filter(|it| it.0 == beats && !is_vouched_for);
        let (_, heard_ns) = *self.heard.insert(unchanged.unwrap_or((beats, now_ns)));
        self.is_silent = now_ns.saturating_sub(heard_ns) > silence_ns;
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
            efficiency: self.efficiency.filter(|_| !self.is_silent),
            ..Assessment::of_class(self.is_silent.then_some("silent"))
        }
    }
}
