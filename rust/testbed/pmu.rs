// SPDX-License-Identifier: GPL-2.0

//! Perf PMUs over the totals of the modelled cores. They count, and never interrupt.

use crate::{
    bindings::{self, perf_event, testbed_counter},
    cpu::Core,
    events,
    machine::Machine,
    spec::{Kind, Spec},
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};

/// Whether the PMU for `small` cores, or else the first one, counts on `cpu`.
fn serves(spec: &Spec, small: bool, cpu: u32) -> bool {
    !spec.has_two_pmus() || small == (spec.kind(cpu) != Kind::Big)
}

/// # Safety
///
/// Only the shim may call this, for a registered PMU.
unsafe extern "C" fn serves_cpu(small: bool, cpu: u32) -> bool {
    // SAFETY: The PMU's data is the machine that its `Registration` keeps.
    let machine = unsafe { &*bindings::testbed_pmu_data().cast::<Machine>() };
    serves(&machine.spec, small, cpu)
}

/// An event, during a call of one of the PMU's methods.
///
/// # Invariants
///
/// `raw` is valid, and nothing else changes its state meanwhile.
struct Event<'a> {
    raw: *mut perf_event,
    machine: &'a Machine,
}

impl Event<'_> {
    fn init(&self) -> Result {
        // SAFETY: The event is valid.
        let request = unsafe { bindings::testbed_event_request(self.raw) };
        let (spec, cpu) = (&self.machine.spec, u32::try_from(request.cpu));
        if cpu.is_ok_and(|cpu| !serves(spec, request.small, cpu)) {
            return Err(ENOENT);
        }
        let counter = testbed_counter {
            previous: 0,
            kind: events::kind(spec, &request)?,
            running: false,
        };
        // SAFETY: The event is valid, and ours to change.
        unsafe { bindings::testbed_event_update(self.raw, counter, 0) };
        self.machine.events_opened.add(1, Relaxed);
        Ok(())
    }

    /// Takes a counter. When there is none, perf rotates the events.
    fn add(&self, start: bool) -> Result {
        self.with_core(|core| {
            if core.counters_in_use >= self.machine.spec.counters_of(core.kind) {
                return Err(EAGAIN);
            }
            core.counters_in_use += 1;
            self.update(core, Some(start));
            Ok(())
        })
        .unwrap_or(Err(EAGAIN))
    }

    fn del(&self) {
        self.with_core(|core| {
            core.counters_in_use = core.counters_in_use.saturating_sub(1);
            self.update(core, Some(false));
        });
    }

    fn read(&self, then_run: Option<bool>) {
        self.with_core(|core| self.update(core, then_run));
    }

    /// Adds what was counted since the last update, and then starts or stops if asked to.
    fn update(&self, core: &Core, then_run: Option<bool>) {
        // SAFETY: The event is valid.
        let mut counter = unsafe { bindings::testbed_event_counter(self.raw) };
        let now = events::total(&self.machine.spec, core, counter.kind);
        let gain = now.wrapping_sub(counter.previous) * u64::from(counter.running);
        counter.previous = now;
        counter.running = then_run.unwrap_or(counter.running);
        // SAFETY: The event is valid, and ours to change.
        unsafe { bindings::testbed_event_update(self.raw, counter, gain) };
    }

    /// Perf calls every method but `event_init` on the event's CPU, with interrupts off.
    fn with_core<R>(&self, work: impl FnOnce(&mut Core) -> R) -> Option<R> {
        let handle = self.machine.local()?;
        handle.with_recent(|cache, core| cache.cores.get_mut(core).map(work))
    }
}

/// Defines the methods of `struct pmu`.
macro_rules! methods {
    ($(fn $name:ident($event:ident $(, $flags:tt)?) $(-> $result:ty)? $body:block)*) => {
        const OPS: bindings::testbed_pmu_ops = bindings::testbed_pmu_ops {
            $($name: Some($name),)*
            serves: Some(serves_cpu),
        };
        $(
        /// # Safety
        ///
        /// Only perf may call this, as the method of the registered PMU.
        unsafe extern "C" fn $name(raw: *mut perf_event $(, $flags: c_int)?) $(-> $result)? {
            // SAFETY: The PMU's data is the machine that its `Registration` keeps.
            let machine = unsafe { &*bindings::testbed_pmu_data().cast::<Machine>() };
            // INVARIANT: Perf passes a valid event, and serialises the calls for it.
            let $event = Event { raw, machine };
            $body
        }
        )*
    };
}

methods! {
    fn event_init(event) -> c_int {
        event.init().map_or_else(Error::to_errno, |()| 0)
    }
    fn add(event, flags) -> c_int {
        // SAFETY: This only tests a bit.
        let start = unsafe { bindings::testbed_flags_start(flags) };
        event.add(start).map_or_else(Error::to_errno, |()| 0)
    }
    fn del(event, _) {
        event.del()
    }
    fn start(event, _) {
        event.read(Some(true))
    }
    fn stop(event, _) {
        event.read(Some(false))
    }
    fn read(event) {
        event.read(None)
    }
}

/// Keeps the PMUs registered. Each of their events pins the module.
pub(crate) struct Registration {
    _machine: Arc<Machine>,
}

impl Registration {
    /// Registers them. The first is the one that gets the generic hardware events.
    ///
    /// # Safety
    ///
    /// There must be no other `Registration`, since the shim has one pair of `struct pmu`.
    pub(crate) unsafe fn new(machine: &Arc<Machine>) -> Result<Self> {
        // SAFETY: It needs only a context that may sleep.
        if to_result(unsafe { bindings::testbed_try_raw_event() }) != Err(ENOENT) {
            pr_err!("this machine has a PMU; hide it from the guest, or pass counters=0\n");
            return Err(EBUSY);
        }
        let (data, hybrid) = (Arc::as_ptr(machine).cast(), machine.spec.has_two_pmus());
        // SAFETY: The PMUs are free by the caller's promise, and the machine is kept until `drop`.
        to_result(unsafe { bindings::testbed_pmu_register(&OPS, data, hybrid) })?;
        Ok(Self {
            _machine: machine.clone(),
        })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: `new` registered it. Perf calls no method after this.
        unsafe { bindings::testbed_pmu_unregister() };
    }
}
