// SPDX-License-Identifier: GPL-2.0

//! A perf PMU over the totals of the modelled cores. It counts, and never interrupts.

use crate::{
    bindings::{self, perf_event, testbed_counter, testbed_request},
    cpu::Core,
    machine::Machine,
    spec::Vendor,
};
use kernel::{error::to_result, prelude::*, sync::Arc};

// Events go by their numbers in `enum perf_hw_id`.
const CYCLES: u32 = 0;
const INSTRUCTIONS: u32 = 1;
const REFERENCES: u32 = 2;
const MISSES: u32 = 3;
const BRANCHES: u32 = 4;

/// The raw codes of the same events, in that order, and then of mispredicted branches.
const INTEL_CODES: [u64; 6] = [0x003c, 0x00c0, 0x4f2e, 0x412e, 0x00c4, 0x00c5];
const AMD_CODES: [u64; 6] = [0x0076, 0x00c0, 0x5e44, 0x4844, 0x00c2, 0x00c3];

const INSTRUCTIONS_PER_BRANCH: u64 = 5;
const INSTRUCTIONS_PER_MISPREDICTION: u64 = 250;

fn total(core: &Core, kind: u32) -> u64 {
    let instructions = core.totals.instructions.count();
    match kind {
        CYCLES => core.totals.cycles.count(),
        INSTRUCTIONS => instructions,
        REFERENCES => core.totals.references.count(),
        MISSES => core.totals.misses.count(),
        BRANCHES => instructions / INSTRUCTIONS_PER_BRANCH,
        _ => instructions / INSTRUCTIONS_PER_MISPREDICTION,
    }
}

/// The event that `request` asks for. `ENOENT` lets perf try its other PMUs.
fn kind(vendor: Vendor, request: &testbed_request) -> Result<u32> {
    let codes = match vendor {
        Vendor::Intel => &INTEL_CODES,
        Vendor::Amd => &AMD_CODES,
    };
    let is_asked_for = |&(kind, &code): &(u32, &u64)| {
        (request.generic && request.config == kind.into())
            || (request.raw && request.config == code)
    };
    let (kind, _) = (0..).zip(codes).find(is_asked_for).ok_or(ENOENT)?;
    if vendor == Vendor::Amd && request.generic && kind == MISSES {
        // These are the L2's misses.
        return Ok(REFERENCES);
    }
    // The model knows no privilege levels, and counts everything as the user's.
    match request.sampling || request.exclude_user {
        true => Err(EOPNOTSUPP),
        false => Ok(kind),
    }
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
        let counter = testbed_counter {
            previous: 0,
            kind: kind(self.machine.spec.vendor, &request)?,
            running: false,
        };
        // SAFETY: The event is valid, and ours to change.
        unsafe { bindings::testbed_event_update(self.raw, counter, 0) };
        Ok(())
    }

    /// Takes a counter. When there is none, perf rotates the events.
    fn add(&self, start: bool) -> Result {
        self.with_core(|core| {
            if core.counters_in_use >= self.machine.spec.counters {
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
        let now = total(core, counter.kind);
        let gain = now.wrapping_sub(counter.previous) * u64::from(counter.running);
        counter.previous = now;
        counter.running = then_run.unwrap_or(counter.running);
        // SAFETY: The event is valid, and ours to change.
        unsafe { bindings::testbed_event_update(self.raw, counter, gain) };
    }

    /// Perf calls every method but `event_init` on the event's CPU, with interrupts off.
    fn with_core<R>(&self, work: impl FnOnce(&mut Core) -> R) -> Option<R> {
        let seat = self.machine.local()?;
        seat.with(|cache, core| cache.cores.get_mut(core).map(work))
    }
}

/// Defines the methods of `struct pmu`.
macro_rules! methods {
    ($(fn $name:ident($event:ident $(, $flags:tt)?) $(-> $result:ty)? $body:block)*) => {
        const OPS: bindings::testbed_pmu_ops = bindings::testbed_pmu_ops {
            $($name: Some($name),)*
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

/// Keeps the PMU registered. Each of its events pins the module.
pub(crate) struct Registration {
    _machine: Arc<Machine>,
}

impl Registration {
    /// Registers the PMU as the one that gets the generic hardware events.
    ///
    /// # Safety
    ///
    /// There must be no other `Registration`, since the shim has one `struct pmu`.
    pub(crate) unsafe fn new(machine: &Arc<Machine>) -> Result<Self> {
        // SAFETY: It needs only a context that may sleep.
        if to_result(unsafe { bindings::testbed_try_raw_event() }) != Err(ENOENT) {
            pr_err!("this machine has a PMU; hide it from the guest, or pass counters=0\n");
            return Err(EBUSY);
        }
        // SAFETY: The PMU is free by the caller's promise, and the machine is kept until `drop`.
        to_result(unsafe { bindings::testbed_pmu_register(&OPS, Arc::as_ptr(machine).cast()) })?;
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
