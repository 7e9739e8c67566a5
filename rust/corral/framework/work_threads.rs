// SPDX-License-Identifier: GPL-2.0

//! The housekeeper and the setup thread, and what each does in a round.

use super::{Framework, GroupFiles};
use crate::{
    counters::Counter,
    deferred::{COUNTERS, NICE, NOW, PROBE_COUNTERS, RETRY, REVIEW_ALL, SCAN, TOPOLOGY},
};
use kernel::{prelude::*, sync::Arc};
use kernel_ext::kthread::{Body, KThread};

impl Framework {
    fn housekeeper_round(&self, work: u32) {
        if work & TOPOLOGY != 0 && self.machine.has_isolation_changed() {
            self.tasks.deferred.counters.bump(Counter::CpuChanges);
            let _ = self.update_topology();
        }
        // A new topology makes every view look at every thread, so there is none without need.
        if work & RETRY != 0 && self.machine.is_stale() {
            let _ = self.update_topology();
        } else if work & RETRY != 0 {
            self.topology_changed();
        }
        self.enforcer.review_queued();
        if work & (SCAN | RETRY) != 0 {
            self.enforcer.scan_all();
        } else if work & REVIEW_ALL != 0 {
            self.enforcer.review_all();
        }
        if work & REVIEW_ALL != 0 {
            self.enforcer.drop_unwanted_changes();
        }
        self.tasks.refill_spare_records();
    }

    fn setup_round(&self, work: u32) {
        if work & (COUNTERS | RETRY) != 0 {
            self.hardware.update_counters();
            // Not in hotplug or the housekeeper, since removing a file waits for its readers.
            let topology = self.machine.topology();
            let fails = |files: &mut GroupFiles| files.show(&topology.groups).is_err();
            if self.group_files.lock().iter_mut().any(fails) {
                self.tasks.deferred.setup_out_of_memory();
            }
        }
        if work & (PROBE_COUNTERS | RETRY) != 0 {
            self.hardware.perf.ask_perf(work & PROBE_COUNTERS != 0);
        }
        self.host.maintain();
    }
}

struct Housekeeper(Arc<Framework>);

impl Body for Housekeeper {
    fn run(&self) {
        let thread = &self.0.tasks.deferred.housekeeper;
        thread.run(&|work| self.0.housekeeper_round(work));
    }
}

struct Setup(Arc<Framework>);

impl Body for Setup {
    fn run(&self) {
        let thread = &self.0.tasks.deferred.setup;
        thread.run(&|work| self.0.setup_round(work));
    }
}

/// Keeps the threads of [`crate::deferred`] running.
pub(crate) struct WorkThreads {
    framework: Arc<Framework>,
    housekeeper: Option<KThread<Housekeeper>>,
    setup: Option<KThread<Setup>>,
}

impl WorkThreads {
    pub(crate) fn start(framework: &Arc<Framework>) -> Result<Self> {
        let mut this = Self {
            framework: framework.clone(),
            housekeeper: None,
            setup: None,
        };
        let body = Arc::new(Housekeeper(framework.clone()), GFP_KERNEL)?;
        let housekeeper = KThread::spawn(c"corral", NICE, body)?;
        framework.host.set_test_subject(housekeeper.task());
        this.housekeeper = Some(housekeeper);
        let body = Arc::new(Setup(framework.clone()), GFP_KERNEL)?;
        this.setup = Some(KThread::spawn(c"corral_setup", NICE, body)?);
        framework.tasks.deferred.setup.request(NOW);
        Ok(this)
    }
}

impl Drop for WorkThreads {
    fn drop(&mut self) {
        // In this order, since each of them may wait for the next.
        let deferred = &self.framework.tasks.deferred;
        deferred.setup.stop();
        self.setup = None;
        deferred.housekeeper.stop();
        self.housekeeper = None;
        self.framework.enforcer.stop_migrations();
    }
}
