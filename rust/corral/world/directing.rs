// SPDX-License-Identifier: GPL-2.0

//! Has Thread Director on while a plan asks for it.

use super::World;
use corral_policy::{ClassScores, List};
use kernel::prelude::*;

impl World {
    /// The meters must follow, since they have each CPU classify.
    pub(super) fn follow_director(&mut self) -> Result {
        if self.is_asleep() {
            // Other packages are out of reach, which must not pass for a fault of theirs.
            self.platform.chip_mut().director.turn_off();
            return Ok(());
        }
        let wanted = self.tenures.want_thread_classes() && !self.is_going_down;
        let director = &mut self.platform.chip_mut().director;
        director.follow(&self.machine.packages, wanted)
    }

    /// Catches up with `intel_hfi`, which starts and stops its table without a word.
    pub(crate) fn probe_director(&mut self) {
        let was_on = self.platform.chip().director.is_on();
        if self.follow_director().is_err() {
            self.out_of_memory();
        }
        if self.platform.chip().director.is_on() != was_on {
            self.follow_sensors();
        }
    }

    /// Left on across a kexec, it would give the next kernel a table of another layout.
    pub(crate) fn retire_director(&mut self) {
        self.is_going_down = true;
        if self.platform.chip().director.is_on() {
            self.follow_sensors();
            pr_info!("turned Thread Director off\n");
        }
    }

    /// Empty unless Thread Director is on.
    pub(super) fn class_scores(&mut self) -> Result<List<ClassScores>> {
        // A table that is there and unused can wait, which spares other packages an interrupt.
        let director = &self.platform.chip().director;
        if director.is_on() || director.obstacle().is_some() {
            self.probe_director();
        }
        (self.platform.chip_mut()).class_scores(&self.machine.packages, &self.machine.big)
    }
}
