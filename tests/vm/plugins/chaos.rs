// SPDX-License-Identifier: GPL-2.0

//! A plugin for tests: it places at random, or as told, or misbehaves on request.

#![forbid(unsafe_code)]

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use corral::prelude::*;

plugin! {
    policy: Chaos,
    name: "corral_test_chaos",
    description: "Corral plugin for tests that places at random",
}

const MODES: &[&str] = &["random", "threads", "fixed", "fail", "nonsense", "spin"];

parameters! {
    struct Settings {
        mode: usize = 0, choice(MODES);
        /// In `fixed` mode: CPUs 0 to 63 as a bit mask, and the thread target.
        mask: u64 = 1, number(1, u64::MAX);
        target: u32 = 1, number(1, 1024);
        /// Makes later activations refuse to start.
        refuse: bool = false, flag();
    }
}

static REFUSE: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct Chaos {
    seed: u64,
}

impl Chaos {
    fn below(&mut self, limit: u32) -> u32 {
        self.seed = self.seed.wrapping_mul(6364136223846793005).wrapping_add(1);
        (self.seed >> 33) as u32 % limit.max(1)
    }

    fn some_of(&mut self, cpus: &CpuSet) -> CpuSet {
        let some: CpuSet = cpus.iter().filter(|_| self.below(2) == 0).collect();
        some.non_empty().unwrap_or(*cpus)
    }
}

impl Policy for Chaos {
    type Parameters = Settings;

    const PERIOD_MS: u32 = 10;
    const SUBSCRIPTIONS: Subscriptions = Subscriptions::APPLICATIONS.and(Subscriptions::HINTS);

    fn start(&mut self, _view: &View) -> Result {
        match REFUSE.load(Relaxed) {
            true => Err(Error::Other("it was told to refuse")),
            false => Ok(()),
        }
    }

    fn decide(
        &mut self,
        view: &View,
        settings: &Settings,
        plan: &mut Plan,
        budget: &mut Budget,
    ) -> Result {
        REFUSE.store(settings.refuse, Relaxed);
        let mut fixed = CpuSet::EMPTY;
        fixed.0[0] = settings.mask;
        for app in &view.applications {
            match MODES[settings.mode] {
                "random" => {
                    plan.confine(app.id, self.some_of(&view.cpus))?;
                    plan.set_thread_target(app.id, 1 + self.below(view.cpus.count()))?;
                }
                "threads" => {
                    for thread in &app.threads {
                        plan.confine_thread(thread.id, self.some_of(&view.cpus))?;
                    }
                }
                "fixed" => {
                    plan.confine(app.id, (fixed & view.cpus).non_empty().unwrap_or(view.cpus))?;
                    plan.set_thread_target(app.id, settings.target)?;
                }
                "fail" => return Err(Error::Other("it was told to fail")),
                "nonsense" => plan.confine(app.id, CpuSet::ALL)?,
                _ => loop {
                    budget.spend(1)?;
                },
            }
        }
        Ok(())
    }
}
