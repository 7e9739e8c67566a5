// SPDX-License-Identifier: GPL-2.0

//! Callbacks for CPUs that come and go.

use crate::bindings;
use kernel::{container_of, cpu::CpuId, error::to_result, prelude::*, sync::Arc, types::Opaque};

/// Hears of each change. The callbacks may sleep, and run with the CPU hotplug lock held.
pub trait Handler: Send + Sync + 'static {
    /// `cpu` is online, though perhaps not yet active.
    fn online(&self, cpu: CpuId);

    /// `cpu` is inactive and about to go.
    fn offline(&self, cpu: CpuId);
}

/// Keeps a [`Handler`] registered. Dropping it calls no callback.
///
/// # Invariants
///
/// `state` is a hotplug state of our own. While `added`, `instance.node` is its only instance.
pub struct Registration<T: Handler> {
    state: c_int,
    added: bool,
    instance: Pin<KBox<Instance<T>>>,
}

struct Instance<T> {
    node: Opaque<bindings::hlist_node>,
    handler: Arc<T>,
}

// SAFETY: Only the hotplug core touches the node, under its own lock, and `T` is `Send + Sync`.
unsafe impl<T: Handler> Send for Registration<T> {}
// SAFETY: There is no `&self` method.
unsafe impl<T: Handler> Sync for Registration<T> {}

impl<T: Handler> Registration<T> {
    /// Registers `handler`, and calls its `online` for each CPU that is online already.
    pub fn new(name: &'static CStr, handler: Arc<T>) -> Result<Self> {
        let node = Opaque::zeroed();
        let instance = KBox::pin(Instance { node, handler }, GFP_KERNEL)?;
        // SAFETY: `name` is static, and the state is removed before the callbacks' module goes.
        let state = unsafe {
            let (online, offline) = (Self::callback::<true>, Self::callback::<false>);
            bindings::shim_cpuhp_setup(name.as_char_ptr(), Some(online), Some(offline))
        };
        to_result(state)?;
        // INVARIANT: The state was just set up, and has no instance yet.
        let mut this = Self {
            state,
            added: false,
            instance,
        };
        // SAFETY: The node is pinned, and `drop` removes it before it is freed.
        to_result(unsafe { bindings::shim_cpuhp_add(state, this.instance.node.get()) })?;
        this.added = true;
        Ok(this)
    }

    /// # Safety
    ///
    /// `node` must be the node of a live `Instance<T>`.
    unsafe extern "C" fn callback<const ONLINE: bool>(
        cpu: c_uint,
        node: *mut bindings::hlist_node,
    ) -> c_int {
        // SAFETY: The caller promises it.
        let instance = unsafe { &*container_of!(Opaque::cast_from(node), Instance<T>, node) };
        match CpuId::from_u32(cpu) {
            Some(cpu) if ONLINE => instance.handler.online(cpu),
            Some(cpu) => instance.handler.offline(cpu),
            None => {}
        }
        0
    }
}

impl<T: Handler> Drop for Registration<T> {
    fn drop(&mut self) {
        if self.added {
            // SAFETY: By the invariant, the node is an instance of the state.
            unsafe { bindings::shim_cpuhp_remove_instance(self.state, self.instance.node.get()) };
        }
        // SAFETY: The state is ours, and has no instance left.
        unsafe { bindings::shim_cpuhp_remove(self.state) };
    }
}
