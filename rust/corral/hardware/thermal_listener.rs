// SPDX-License-Identifier: GPL-2.0

//! Has `intel_hfi` run Thread Director's table, which it does only for a listener to thermal events.
//!
//! Corral listens only while a plan asks for classes, and a plugin asks only for a facility that is
//! available. So a stopped table counts as available until listening has failed to start it.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Mutex,
    },
};
use kernel_ext::genetlink::Socket;

#[pin_data]
pub(super) struct ThermalListener {
    #[pin]
    socket: Mutex<Option<Socket>>,
    /// For those who may not wait for `socket`, such as a hotplug callback.
    is_listening: AtomicFlag,
    has_failed: AtomicFlag,
}

fn subscribe() -> Result<Socket> {
    // Otherwise the kernel would look for a module with that family.
    if !cfg!(CONFIG_THERMAL_NETLINK) {
        return Err(ENOENT);
    }
    let mut socket = Socket::open()?;
    let group = socket.group_id(c"thermal", c"event")?;
    socket.join(group)?;
    Ok(socket)
}

impl ThermalListener {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            socket <- new_mutex!(None),
            is_listening: AtomicFlag::new(false),
            has_failed: AtomicFlag::new(false),
        })
    }

    /// Listens if `is_wanted`, and otherwise stops. The caller holds no lock.
    ///
    /// `look` must look at the table and call [`ThermalListener::note_table`]. It is called after
    /// `intel_hfi` has started the table, and before that stops it.
    pub(super) fn update(&self, is_wanted: impl FnOnce() -> bool, look: impl FnOnce()) -> Result {
        let mut socket = self.socket.lock();
        let is_wanted = is_wanted();
        if is_wanted == socket.is_some() {
            return Ok(());
        } else if is_wanted {
            let failed = |&error: &Error| self.has_failed.store(error != ENOMEM, Relaxed);
            *socket = Some(subscribe().inspect_err(failed)?);
        }
        self.is_listening.store(is_wanted, Relaxed);
        look();
        if !is_wanted {
            *socket = None;
        }
        Ok(())
    }

    pub(super) fn is_listening(&self) -> bool {
        self.is_listening.load(Relaxed)
    }

    /// Notes what a look at the table has found. `was_listening` is from before that look.
    pub(super) fn note_table(&self, is_running: bool, was_listening: bool) {
        if is_running || was_listening {
            self.has_failed.store(!is_running, Relaxed);
        }
    }

    /// The machine has changed, so listening is worth another try.
    pub(super) fn forget_failure(&self) {
        self.has_failed.store(false, Relaxed);
    }

    /// Whether listening can be expected to start a stopped table.
    pub(super) fn can_start_table(&self, is_modelled: bool) -> bool {
        (is_modelled || cfg!(CONFIG_INTEL_HFI_THERMAL)) && !self.has_failed.load(Relaxed)
    }
}
