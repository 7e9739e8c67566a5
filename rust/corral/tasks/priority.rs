// SPDX-License-Identifier: GPL-2.0

//! Which of a thread's scheduling attributes are its own, and which Corral has imposed.
//!
//! As with a mask, whatever anyone else sets becomes the thread's own. The kernel has no single
//! place for that, so there are two hooks. One sees `set_user_nice` before the change. The other
//! runs after `sched_setattr` or `sched_setscheduler`, and takes each attribute that Corral has not
//! written for the user's.

use corral_policy::{SchedAttr, SchedClass};
use kernel::task::Task;
use kernel_ext::{
    priority::Class,
    sched_attr::{Attributes, HAS_CLAMPS, NO_CLAMP},
};

#[derive(Clone, Copy)]
pub(crate) struct Priority {
    /// What the thread would have without Corral.
    pub(crate) own: Attributes,
    /// What it has. The two differ only during a write, when each attribute may be either.
    known: [Attributes; 2],
    pub(crate) is_imposed: bool,
    /// The address of the task that is writing for Corral, or 0.
    writer: usize,
}

impl Priority {
    pub(crate) fn new(actual: Attributes) -> Self {
        Self {
            own: actual,
            known: [actual; 2],
            is_imposed: false,
            writer: 0,
        }
    }

    /// The record of a child that was born with `actual`.
    pub(super) fn for_child(&self, actual: Attributes) -> Self {
        let mut own = self.own;
        // This is what `sched_fork` would have done to them.
        if core::mem::take(&mut own.reset_on_fork) {
            if own.class() == Class::RealTime {
                (own.policy, own.rt_priority, own.nice) = (actual.policy, 0, 0);
            }
            (own.nice, own.slice_ns) = (own.nice.max(0), 0);
            (own.util_min, own.util_max) = (NO_CLAMP, NO_CLAMP);
        }
        // Corral sets no real-time policy, so the parent has changed its own during the fork.
        if own.class() == Class::RealTime || actual.class() == Class::RealTime {
            (own.policy, own.rt_priority) = (actual.policy, actual.rt_priority);
        }
        Self {
            own,
            is_imposed: own != actual,
            ..Self::new(actual)
        }
    }

    pub(super) fn is_written_by(&self, task: &Task) -> bool {
        self.writer == task.as_ptr().addr()
    }

    /// Takes each attribute of `actual` that Corral did not know of for the thread's own.
    fn observe(&mut self, actual: &Attributes) {
        macro_rules! adopt {
            ($($field:ident),*) => {$(
                if self.known.iter().all(|known| known.$field != actual.$field) {
                    self.own.$field = actual.$field;
                    self.known.iter_mut().for_each(|known| known.$field = actual.$field);
                }
            )*};
        }
        adopt!(
            policy,
            rt_priority,
            nice,
            slice_ns,
            util_min,
            util_max,
            reset_on_fork
        );
    }

    /// Follows a change by the thread's user. One that ends a real-time policy can bring back a
    /// slice of Corral's, which the kernel would not restore until then.
    pub(super) fn observe_user(&mut self, actual: &Attributes) {
        self.observe(actual);
        self.is_imposed |= self.own != *actual;
    }

    /// Decides what `writer` is to set on a thread that has `actual` and is planned to have `attr`.
    pub(crate) fn begin(
        &mut self,
        actual: &Attributes,
        attr: &SchedAttr,
        writer: &Task,
    ) -> Attributes {
        self.observe(actual);
        let mut wanted = self.own;
        if wanted.class() != Class::RealTime {
            if let Some(class) = attr.class {
                wanted = wanted.with_idle(class == SchedClass::Idle);
            }
            wanted.nice = attr.nice.unwrap_or(wanted.nice);
            wanted.slice_ns = attr.slice_ns.unwrap_or(wanted.slice_ns);
            if HAS_CLAMPS {
                clamp(&mut wanted, attr);
            }
        }
        self.is_imposed |= wanted != self.own;
        // A fork can see the policy in between, and must not take it for the user's.
        let policy = actual.policy_on_way_to(&wanted).unwrap_or(actual.policy);
        let before = Attributes { policy, ..*actual };
        (self.known, self.writer) = ([before, wanted], writer.as_ptr().addr());
        wanted
    }

    /// Records that the thread has `actual` after a write of `wanted`, which `succeeded` or not.
    pub(crate) fn finish(&mut self, actual: &Attributes, wanted: &Attributes, succeeded: bool) {
        self.observe(actual);
        (self.known, self.writer) = ([*actual; 2], 0);
        if succeeded && *wanted == self.own {
            self.is_imposed = false;
        }
    }
}

/// The kernel refuses a minimum above the maximum, so a clamp of the thread's own gives way.
fn clamp(wanted: &mut Attributes, attr: &SchedAttr) {
    if let Some(min) = attr.util_min {
        (wanted.util_min, wanted.util_max) = (min, wanted.util_max.max(min));
    }
    if let Some(max) = attr.util_max {
        wanted.util_max = max;
        if wanted.util_min != NO_CLAMP {
            wanted.util_min = wanted.util_min.min(max);
        }
    }
}
