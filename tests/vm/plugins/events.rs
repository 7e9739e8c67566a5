// SPDX-License-Identifier: GPL-2.0

//! A plugin for tests: it publishes what it hears and sees. It owns memory and plans nothing.

#![forbid(unsafe_code)]

use corral::{
    policy::{ProcessHints, ThreadHints},
    prelude::*,
};

plugin! {
    policy: Listener,
    name: "corral_test_events",
    description: "Corral plugin for tests that counts events",
}

#[derive(Default)]
struct Listener {
    heard: [u64; 8],
    new_applications: u64,
    last_threads: u64,
    dropped: u64,
    /// Events of a thread that had left, by the order in which they came.
    out_of_order: u64,
    has_left: PerThread<bool>,
    process: ProcessHints,
    thread: ThreadHints,
}

impl Policy for Listener {
    type Parameters = ();

    const OWNS: Resources = Resources::MEMORY;
    const PERIOD_MS: u32 = 20;
    const SUBSCRIPTIONS: Subscriptions = Subscriptions::EVENTS.and(Subscriptions::HINTS);
    const STATISTICS: &'static [Statistic<Self>] = &[
        ("fork", |plugin| plugin.heard[0]),
        ("exec", |plugin| plugin.heard[1]),
        ("active", |plugin| plugin.heard[2]),
        ("inactive", |plugin| plugin.heard[3]),
        ("migrate", |plugin| plugin.heard[4]),
        ("tick", |plugin| plugin.heard[5]),
        ("exit", |plugin| plugin.heard[6]),
        ("free", |plugin| plugin.heard[7]),
        ("new_applications", |plugin| plugin.new_applications),
        ("last_threads", |plugin| plugin.last_threads),
        ("dropped", |plugin| plugin.dropped),
        ("out_of_order", |plugin| plugin.out_of_order),
        ("thread_states", |plugin| {
            plugin.has_left.iter().count() as u64
        }),
        ("desire", |plugin| plugin.process.desire.unwrap_or(0).into()),
        ("efficiency", |plugin| {
            plugin.process.efficiency.unwrap_or(0).into()
        }),
        ("span_ns", |plugin| {
            plugin
                .process
                .deadline
                .map_or(0, |deadline| deadline.span_ns)
        }),
        ("priority", |plugin| plugin.thread.big_core_priority.into()),
        ("ways", |plugin| {
            plugin.thread.cache_ways_limit.unwrap_or(0).into()
        }),
    ];

    fn on_event(&mut self, event: &Event) -> Result {
        self.heard[event.kind.subscription().0.trailing_zeros() as usize] += 1;
        let has_left = self.has_left.entry(event.thread)?;
        match event.kind {
            EventKind::Fork { new_application } => {
                self.new_applications += u64::from(new_application);
                *has_left = false;
            }
            EventKind::Free { last_thread } => {
                self.last_threads += u64::from(last_thread);
                *has_left = true;
            }
            _ => self.out_of_order += u64::from(*has_left),
        }
        Ok(())
    }

    fn on_events_dropped(&mut self, count: u64) {
        self.dropped += count;
    }

    fn decide(&mut self, view: &View, (): &(), _: &mut Plan, _: &mut Budget) -> Result {
        let mut pages = view.applications.iter().flat_map(|app| &app.hints);
        self.process = pages.next().copied().unwrap_or_default();
        let threads = view.threads().map(|thread| thread.hints);
        self.thread = (threads.max_by_key(|hints| hints.big_core_priority)).unwrap_or_default();
        self.has_left.refresh(view)
    }
}
