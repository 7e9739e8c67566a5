// SPDX-License-Identifier: GPL-2.0

//! A loaded plugin: a [`Policy`] without its type, and what sysfs shows of it.

use super::text::{Text, TextSnapshot};
use crate::tasks::{COUNTING, OWNS_MEMORY};
use corral_policy::{
    self as policy,
    parameters::{Field, Parameters},
    Budget, Counting, Event, Facilities, Plan, Policy, Resources, Sample, Subscriptions, Survey,
    TextFile, View,
};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

/// A [`Policy`] without its type.
pub(crate) trait Instance {
    fn start(&mut self, view: &View) -> policy::Result;
    fn on_file(&mut self, name: &str, text: Option<&str>) -> policy::Result;
    fn on_event(&mut self, event: &Event) -> policy::Result;
    fn on_events_dropped(&mut self, count: u64);
    fn decide(&mut self, view: &View, values: &[u64], plan: &mut Plan) -> policy::Result;
    fn grant_limits(&self, view: &View, plan: &mut Plan) -> policy::Result;
    fn survey(&self, view: &View, values: &[u64], plan: &Plan) -> policy::Result<Survey>;
    fn publish(&self, plugin: &Plugin) -> Result;
}

impl<P: Policy> Instance for P {
    fn start(&mut self, view: &View) -> policy::Result {
        Policy::start(self, view)
    }

    fn on_file(&mut self, name: &str, text: Option<&str>) -> policy::Result {
        Policy::on_file(self, name, text)
    }

    fn on_event(&mut self, event: &Event) -> policy::Result {
        Policy::on_event(self, event)
    }

    fn on_events_dropped(&mut self, count: u64) {
        Policy::on_events_dropped(self, count);
    }

    fn decide(&mut self, view: &View, values: &[u64], plan: &mut Plan) -> policy::Result {
        let parameters = P::Parameters::from_values(values);
        Policy::decide(self, view, &parameters, plan, &mut Budget::default())
    }

    fn grant_limits(&self, view: &View, plan: &mut Plan) -> policy::Result {
        Policy::grant_limits(self, view, plan)
    }

    fn survey(&self, view: &View, values: &[u64], plan: &Plan) -> policy::Result<Survey> {
        let parameters = P::Parameters::from_values(values);
        Survey::take(view, plan, &|app| Policy::assess(self, app, &parameters))
    }

    fn publish(&self, plugin: &Plugin) -> Result {
        for ((_, read), (_, published)) in P::STATISTICS.iter().zip(&plugin.statistics) {
            published.store(read(self), Relaxed);
        }
        for ((_, write), (_, published)) in P::REPORTS.iter().zip(&plugin.reports) {
            published.set(TextSnapshot::new(&|out| write(self, out))?);
        }
        Ok(())
    }
}

/// A loaded plugin. It points into the plugin's module, so every reference to it is gone by the
/// time its registration has been dropped.
pub(crate) struct Plugin {
    pub(crate) module: &'static ThisModule,
    pub(crate) name: &'static str,
    pub(crate) owns: Resources,
    pub(crate) subscriptions: Subscriptions,
    pub(crate) needs: Facilities,
    pub(crate) counting: Counting,
    pub(crate) create: fn() -> Result<KBox<dyn Instance>>,
    /// `period_ms`, then the policy's own.
    pub(crate) parameters: KVec<(Field, Atomic<u64>)>,
    pub(crate) statistics: KVec<(&'static str, Atomic<u64>)>,
    pub(crate) files: KVec<(TextFile, Text)>,
    pub(crate) reports: KVec<(&'static str, Text)>,
    pub(crate) decisions: Atomic<u64>,
}

impl Plugin {
    pub(crate) fn new<P: Policy>(module: &'static ThisModule, name: &'static str) -> Result<Self> {
        let period = const {
            let period = Field::period_ms(P::PERIOD_MS);
            let is_allowed = period.kind.allows(period.default);
            assert!(is_allowed, "PERIOD_MS is out of range");
            period
        };
        let subscriptions = const {
            let Counting { big, small, .. } = P::COUNTING;
            let fits = big.len() <= Sample::MOST_EVENTS && small.len() <= Sample::MOST_EVENTS;
            assert!(fits, "COUNTING has too many events");
            let mut all = Subscriptions(P::SUBSCRIPTIONS.0 & !COUNTING.and(OWNS_MEMORY).0);
            if !P::COUNTING.is_none() {
                all = all.and(COUNTING);
            }
            if P::OWNS.overlaps(Resources::MEMORY) {
                all = all.and(OWNS_MEMORY);
            }
            all
        };
        let mut parameters = KVec::new();
        for field in Iterator::chain([period].iter(), P::Parameters::FIELDS) {
            parameters.push((*field, Atomic::new(field.default)), GFP_KERNEL)?;
        }
        let mut statistics = KVec::new();
        for (name, _) in P::STATISTICS {
            statistics.push((*name, Atomic::new(0)), GFP_KERNEL)?;
        }
        let mut files = KVec::new();
        for file in P::FILES {
            files.push((*file, Text::new()?), GFP_KERNEL)?;
        }
        let mut reports = KVec::new();
        for (name, _) in P::REPORTS {
            reports.push((*name, Text::new()?), GFP_KERNEL)?;
        }
        Ok(Self {
            module,
            name,
            owns: P::OWNS,
            subscriptions,
            needs: P::NEEDS,
            counting: P::COUNTING,
            create: || Ok(KBox::new(P::default(), GFP_KERNEL)?),
            parameters,
            statistics,
            files,
            reports,
            decisions: Atomic::new(0),
        })
    }

    /// Whether the peak bandwidth is measured for it: it owns memory, or can override the peak.
    pub(crate) fn needs_peak(&self) -> bool {
        let mut fields = self.parameters.iter().map(|(field, _)| field);
        self.owns.overlaps(Resources::MEMORY) || fields.any(|field| field.name == "peak_mbps")
    }

    pub(crate) fn period_ns(&self) -> u64 {
        let period = self.parameters.first();
        period.map_or(0, |(_, ms)| ms.load(Relaxed)) * 1_000_000
    }

    /// The current values of the policy's own parameters.
    pub(crate) fn values(&self) -> impl Iterator<Item = u64> + '_ {
        let own = self.parameters.iter().skip(1);
        own.map(|(_, value)| value.load(Relaxed))
    }

    /// Checks that every name makes a file of its own in sysfs.
    pub(crate) fn has_usable_names(&self) -> bool {
        fn usable<'a>(names: impl Iterator<Item = &'a str> + Clone) -> bool {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
            names.clone().all(|name| {
                (1..=64).contains(&name.len())
                    && name.bytes().all(is_allowed)
                    && names.clone().filter(|other| *other == name).count() == 1
            })
        }
        let parameters = self.parameters.iter().map(|(field, _)| field.name);
        let statistics = self.statistics.iter().map(|(name, _)| *name);
        let parameters = Iterator::chain(parameters, self.files.iter().map(|(file, _)| file.name));
        let statistics = Iterator::chain(statistics, self.reports.iter().map(|(name, _)| *name));
        usable([self.name, "none"].into_iter())
            && usable(Iterator::chain(parameters, ["stats"]))
            && usable(Iterator::chain(statistics, ["decisions"]))
    }
}
