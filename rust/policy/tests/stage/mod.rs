// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Threads that announce loops to the beacon policy, in the Cargo tests and under KUnit alike.

#![allow(dead_code)]

use crate::policy::{
    beacon::{Beacons, Mode, Parameters},
    ApplicationId, Beacon, Budget, CpuSet, GroupId, Plan, Policy, Thread,
};
use crate::scene::{Scene, MS};

pub(crate) const MB: u64 = 1 << 20;

/// Each group has a cache of 10 MB, and memory for 1,000 MB/s.
pub(crate) struct Stage {
    pub(crate) scene: Scene,
    pub(crate) parameters: Parameters,
    pub(crate) policy: Beacons,
    pub(crate) plan: Plan,
}

impl Stage {
    pub(crate) fn new(groups: impl IntoIterator<Item = CpuSet>) -> Self {
        let parameters = Parameters {
            cache_kb: 10 << 10,
            peak_mbps: 1000,
            idle_ms: 60_000,
            ..Parameters::default()
        };
        let mut stage = Self {
            scene: Scene::new(groups),
            parameters,
            policy: Beacons::default(),
            plan: Plan::default(),
        };
        stage.decide(0);
        stage
    }

    pub(crate) fn thread(&mut self, id: ApplicationId) -> &mut Thread {
        &mut self.scene.app(id).threads[0]
    }

    /// Adds a job that waits in its beacon.
    pub(crate) fn announce(&mut self, reuses: bool, megabytes: u64, ms: u64) -> ApplicationId {
        let id = self.scene.add([CpuSet::ALL]);
        self.thread(id).hints.beacon = Some(Beacon {
            reuses,
            footprint_bytes: megabytes * MB,
            duration_ns: ms * MS,
            is_expected: false,
            waits: true,
            serial: 1,
        });
        id
    }

    pub(crate) fn complete(&mut self, id: ApplicationId) {
        self.thread(id).hints.beacon = None;
    }

    /// Decides `ms` later, and wakes those who are admitted.
    pub(crate) fn decide(&mut self, ms: u64) {
        let view = &mut self.scene.view;
        view.now_ns += ms * MS;
        self.plan = Plan::default();
        self.policy
            .decide(
                view,
                &self.parameters,
                &mut self.plan,
                &mut Budget::default(),
            )
            .unwrap();
        self.plan.check(view, Beacons::OWNS).unwrap();
        for app in view.applications.iter_mut() {
            app.samples.clear();
            let thread = &mut app.threads[0];
            if let Some(beacon) = &mut thread.hints.beacon {
                beacon.waits &= self.plan.admission(thread.id) != Some(beacon.serial);
                thread.runnable = !beacon.waits;
            }
        }
    }

    pub(crate) fn runs(&mut self, id: ApplicationId) -> bool {
        self.thread(id).hints.beacon.is_some_and(|it| !it.waits)
    }

    pub(crate) fn mode(&self) -> Mode {
        self.policy.mode(GroupId(0))
    }
}
