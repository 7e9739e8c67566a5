// SPDX-License-Identifier: GPL-2.0

//! All that differs between the supported series of Linux, under the names of the newest.
//!
//! Kbuild sets `linux_<version>_<patchlevel>` for this crate alone.

#[cfg(linux_7_2)]
mod linux_7_2;
#[cfg(linux_7_2)]
use linux_7_2 as series;

#[cfg(not(linux_7_2))]
mod series {
    use kernel::module_param::ModuleParamAccess;
    use kernel::sync::{atomic::Full, barrier};

    pub(crate) use crate::bindings::kvfree_rcu_head;
    pub use kernel::error::code::{EDQUOT, ENAMETOOLONG, EOPNOTSUPP};
    pub use kernel::sync::poll::PollCondVarBox;
    pub(crate) use kernel::sync::rcu::rcu_barrier;
    pub(crate) use pin_init::raw_try_init;

    /// A full memory barrier between CPUs.
    #[inline(always)]
    pub fn smp_mb() {
        barrier::smp_mb(Full);
    }

    /// The value of a module parameter. Only integers are parameters on every series.
    pub fn parameter<T: Copy>(parameter: &ModuleParamAccess<T>) -> T {
        parameter.value()
    }
}

pub(crate) use series::{kvfree_rcu_head, raw_try_init, rcu_barrier};
pub use series::{parameter, smp_mb, PollCondVarBox, EDQUOT, ENAMETOOLONG, EOPNOTSUPP};
