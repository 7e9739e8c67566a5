// SPDX-License-Identifier: GPL-2.0

//! Each CPU's access to the cache and bandwidth registers.
//!
//! Every access goes through the open port of the current CPU, under its lock. So once all ports
//! are closed, no register is touched and all are as after a reset.

use super::{Class, Registers};
use corral_policy::CacheId;
use kernel::{
    cpu::{nr_cpu_ids, CpuId},
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Full, Relaxed},
        Arc,
    },
};
use kernel_ext::{cpu, memcg, new_raw_spinlock, percpu::PerCpu, raw_spinlock::RawSpinLock};

/// One L3 cache.
pub(crate) struct Domain {
    pub(crate) id: CacheId,
    /// Below the number of possible CPUs.
    pub(crate) index: usize,
    /// A bit for each class that may differ from the default.
    dirty: Atomic<u64>,
    /// Indexed by RMID.
    pub(crate) monitors: Pin<KVBox<[Monitor]>>,
}

/// One RMID on one cache.
#[pin_data]
pub(crate) struct Monitor {
    #[pin]
    pub(crate) reading: RawSpinLock<Reading>,
}

#[derive(Default)]
pub(crate) struct Reading {
    pub(crate) read_ns: u64,
    pub(crate) occupancy_bytes: Option<u64>,
    traffic: Option<u64>,
}

impl Domain {
    pub(crate) fn new(id: CacheId, index: usize, monitors: u32) -> Result<Arc<Self>> {
        let monitor = |_| try_pin_init!(Monitor { reading <- new_raw_spinlock!(Reading::default(), c"corral::Monitor") });
        let monitors = KVBox::pin_slice(monitor, monitors as usize, GFP_KERNEL)?;
        let domain = Self {
            id,
            index,
            dirty: Atomic::new(0),
            monitors,
        };
        Ok(Arc::new(domain, GFP_KERNEL)?)
    }
}

/// What the threads of one application run with, and what the monitors have seen of them.
pub(crate) struct Ticket {
    /// Indexed by domain.
    pub(crate) shares: KVec<Share>,
    /// Its RMID, or 0.
    pub(crate) monitor: Atomic<u32>,
    pub(crate) traffic_bytes: Atomic<u64>,
    /// The readings of its traffic that worked, less those that did not.
    pub(crate) readings: Atomic<i64>,
    /// Its cache misses, how long they were counted, and how long it ran meanwhile.
    pub(crate) misses: Atomic<u64>,
    pub(crate) counted_ns: Atomic<u64>,
    pub(crate) run_time_ns: Atomic<u64>,
    /// It has run since this was last cleared.
    pub(crate) ran: AtomicFlag,
}

/// A ticket's part for one cache.
pub(crate) struct Share {
    pub(crate) class: Atomic<u32>,
    /// It has run there since this was last cleared.
    pub(crate) ran: AtomicFlag,
}

impl Ticket {
    pub(crate) fn new() -> Result<Self> {
        let mut shares = KVec::with_capacity(nr_cpu_ids() as usize, memcg::flags())?;
        for _ in 0..nr_cpu_ids() {
            let (class, ran) = (Atomic::new(0), AtomicFlag::new(false));
            shares.push(Share { class, ran }, memcg::flags())?;
        }
        Ok(Self {
            shares,
            monitor: Atomic::new(0),
            traffic_bytes: Atomic::new(0),
            readings: Atomic::new(0),
            misses: Atomic::new(0),
            counted_ns: Atomic::new(0),
            run_time_ns: Atomic::new(0),
            ran: AtomicFlag::new(false),
        })
    }
}

struct Port {
    registers: Registers,
    domain: Arc<Domain>,
    is_open: bool,
    /// The class and monitor in the CPU's register.
    association: (u32, u32),
}

impl Port {
    fn close(&mut self) {
        if !core::mem::take(&mut self.is_open) {
            return;
        }
        // Only what Corral wrote, in case a mount of resctrl has been noticed late.
        let (registers, dirty) = (&self.registers, self.domain.dirty.xchg(0, Full));
        let dissociated = match self.association {
            (0, 0) => Ok(()),
            _ => registers.associate(0, 0),
        };
        let classes = (1..registers.classes()).filter(|number| dirty >> number & 1 != 0);
        let reset = classes.map(|number| registers.write_class(number, registers.default_class()));
        if reset.fold(dissociated, Result::and).is_err() {
            kernel::pr_warn_once!("the processor refused to reset a cache register\n");
        }
    }
}

pub(crate) struct Ports {
    ports: PerCpu<RawSpinLock<Option<Port>>>,
    /// The registers are resctrl's, and no port opens.
    pub(crate) yielded: AtomicFlag,
}

impl Ports {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            ports: PerCpu::new(|_| new_raw_spinlock!(None, c"corral::Port"))?,
            yielded: AtomicFlag::new(false),
        })
    }

    /// Opens the port of `cpu`, which must have none. This touches no register.
    pub(crate) fn open(&self, cpu: CpuId, registers: &Registers, domain: &Arc<Domain>) {
        if let Some(port) = self.ports.get(cpu) {
            let mut port = port.lock();
            port.get_or_insert_with(|| Port {
                registers: registers.clone(),
                domain: domain.clone(),
                is_open: !self.yielded.load(Relaxed),
                association: (0, 0),
            });
        }
    }

    /// Closes and removes the port of `cpu`, which resets the classes of its whole cache.
    pub(crate) fn remove(&self, cpu: CpuId) -> Option<Arc<Domain>> {
        self.close(cpu);
        let port = self.ports.get(cpu)?.lock().take();
        port.map(|port| port.domain)
    }

    fn close(&self, cpu: CpuId) {
        let Some(port) = self.ports.get(cpu) else {
            return;
        };
        if port.lock().as_ref().is_some_and(|port| port.is_open) {
            // A CPU's port is removed before it goes offline.
            let _ = cpu::run_on(cpu, || (*port.lock()).as_mut().map(Port::close));
        }
    }

    /// Resets every register and leaves them alone from now on. This does not sleep.
    pub(crate) fn yield_to_resctrl(&self) {
        self.yielded.xchg(true, Full);
        (0..nr_cpu_ids())
            .filter_map(CpuId::from_u32)
            .for_each(|cpu| self.close(cpu));
    }

    /// Runs `work` on `cpu`, with or without a port, unless the registers are resctrl's.
    pub(crate) fn inspect<R: Send>(
        &self,
        cpu: CpuId,
        work: impl FnOnce() -> R + Send,
    ) -> Option<R> {
        let guarded = || {
            let _port = self.ports.local().lock();
            (!self.yielded.load(Relaxed)).then(work)
        };
        cpu::run_on(cpu, guarded).ok()?
    }

    /// Sets a class of the cache of `cpu`. Returns what it holds then, if the port is open.
    pub(crate) fn program(&self, cpu: CpuId, number: u32, class: Class) -> Result<Option<Class>> {
        let written = cpu::run_on(cpu, || {
            self.if_open(|port| {
                let written = port.registers.write_class(number, class);
                let dirty = &port.domain.dirty;
                let mut seen = dirty.load(Relaxed);
                while let Err(now) = dirty.cmpxchg(seen, seen | 1 << number, Full) {
                    seen = now;
                }
                written.and_then(|()| port.registers.read_class(number))
            })
        });
        written?.transpose()
    }

    fn if_open<R>(&self, work: impl FnOnce(&mut Port) -> R) -> Option<R> {
        let mut port = self.ports.local().lock();
        (*port).as_mut().filter(|port| port.is_open).map(work)
    }

    /// Has this CPU run with the class of the first ticket and the monitor of the second, or else
    /// with the defaults. Interrupts are off.
    pub(crate) fn associate(&self, tickets: Option<(&Ticket, &Ticket)>) -> Result {
        let written = self.if_open(|port| {
            let wanted = tickets.map_or((0, 0), |(ticket, monitored)| {
                let share = ticket.shares.get(port.domain.index);
                (
                    share.map_or(0, |it| it.class.load(Relaxed)),
                    monitored.monitor.load(Relaxed),
                )
            });
            match core::mem::replace(&mut port.association, wanted) == wanted {
                true => Ok(()),
                false => port.registers.associate(wanted.0, wanted.1),
            }
        });
        written.unwrap_or(Ok(()))
    }

    /// Reads the monitor of `ticket` on this CPU's cache, if `interval_ns` have passed.
    ///
    /// Doing this on the tick interrupts no other CPU, and sees each wrap of a counter that moves.
    pub(crate) fn monitor(&self, ticket: &Ticket, now_ns: u64, interval_ns: u64) {
        if !ticket.ran.load(Relaxed) {
            ticket.ran.store(true, Relaxed);
        }
        let number = ticket.monitor.load(Relaxed);
        self.if_open(|port| {
            let ran_here = &ticket.shares.get(port.domain.index)?.ran;
            if !ran_here.load(Relaxed) {
                ran_here.store(true, Relaxed);
            }
            let monitor = port.domain.monitors.get(number as usize);
            let mut monitor = monitor.filter(|_| number != 0)?.reading.try_lock()?;
            if now_ns.saturating_sub(monitor.read_ns) < interval_ns {
                return None;
            }
            monitor.read_ns = now_ns;
            monitor.occupancy_bytes = port.registers.occupancy_bytes(number);
            let traffic = port.registers.traffic_bytes(number, &mut monitor.traffic);
            ticket.readings.add(traffic.map_or(-1, |_| 1), Relaxed);
            traffic.map(|bytes| ticket.traffic_bytes.add(bytes, Relaxed))
        });
    }
}
