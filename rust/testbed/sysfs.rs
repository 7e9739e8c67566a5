// SPDX-License-Identifier: GPL-2.0

//! `/sys/kernel/corral_testbed`: what tests put into the model and read from it.

use crate::{bindings, cache::Cache, machine::Machine, msr, program::ErrorMsg};
use core::{arch::asm, fmt::Write};
use corral::{processor::RdtOptions, MockRegistration};
use kernel::{
    cpu::CpuId,
    new_mutex,
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
};
use kernel_ext::{
    cpu,
    sysfs::{Access, Directory, MAX_BYTES},
};

#[pin_data]
struct Files {
    machine: Arc<Machine>,
    /// The file and the reason.
    #[pin]
    last_error: Mutex<Option<(&'static str, &'static str)>>,
    last_msr: Atomic<u64>,
    #[pin]
    stand_in: Mutex<Option<MockRegistration>>,
}

impl Files {
    /// Puts the machine in the place of Corral's processor, and so has Corral examine it afresh.
    fn plug_in(&self) -> Result {
        let mut stand_in = self.stand_in.lock();
        *stand_in = None;
        *stand_in = Some(MockRegistration::new(self.machine.clone())?);
        Ok(())
    }
}

type Show = fn(&Files, &mut dyn Write) -> Result;
type Store = fn(&Files, &str) -> Result<(), ErrorMsg>;

const READABLE: [(&str, Show); 14] = [
    ("associations", associations),
    ("events_opened", |files, out| {
        count(&files.machine.events_opened, out)
    }),
    ("last_error", |files, out| match *files.last_error.lock() {
        Some((file, reason)) => Ok(writeln!(out, "{file}: {reason}")?),
        None => Ok(()),
    }),
    ("masks", |files, out| {
        each_class(files, out, files.machine.spec.masks, |cache, class, out| {
            write!(out, " {}", cache.controls.mask(class))
        })
    }),
    ("migrations", |files, out| {
        count(&files.machine.migrations, out)
    }),
    ("msr_racy", |files, out| count(&files.machine.msr_racy, out)),
    ("msr_reads", |files, out| {
        count(&files.machine.msr_reads, out)
    }),
    ("msr_refused", |files, out| {
        count(&files.machine.msr_refused, out)
    }),
    ("msr_value", |files, out| count(&files.last_msr, out)),
    ("msr_while_mounted", |files, out| {
        count(&files.machine.msr_while_mounted, out)
    }),
    ("msr_writes", |files, out| {
        count(&files.machine.msr_writes, out)
    }),
    ("pristine", |files, out| {
        let mut caches = files.machine.caches();
        let pristine = caches.all(|handle| handle.with(|cache, _| cache.is_pristine()));
        Ok(writeln!(out, "{}", u8::from(pristine))?)
    }),
    ("running", running),
    ("throttles", |files, out| {
        let classes = files.machine.spec.throttles;
        each_class(files, out, classes, |cache, class, out| {
            write!(out, " {}", cache.controls.throttle(class))
        })
    }),
];

const WRITABLE: [(&str, Store); 7] = [
    ("bind", |files, text| files.machine.bind_caller(text)),
    ("cmdline", |files, text| {
        *files.machine.rdt_options.lock() = RdtOptions::booted()?.with(text.as_bytes());
        Ok(files.plug_in()?)
    }),
    ("cpuid", |files, text| {
        files.machine.dump.add(text)?;
        if files.machine.dump.is_complete() {
            files.plug_in()?;
        }
        Ok(())
    }),
    ("halt", halt),
    ("msr", access_msr),
    ("profile", |files, text| {
        files.machine.library.lock().define(text)
    }),
    ("trace", |files, text| {
        files.machine.library.lock().trace(text)
    }),
];

/// Corral uses `machine` for as long as the directory exists.
pub(crate) fn directory(machine: &Arc<Machine>) -> Result<Directory> {
    let files = pin_init!(Files {
        machine: machine.clone(),
        last_error <- new_mutex!(None),
        last_msr: Atomic::new(0),
        stand_in <- new_mutex!(None),
    });
    let files = Arc::pin_init(files, GFP_KERNEL)?;
    let mut directory = Directory::in_kernel(c"corral_testbed", static_lock_class!())?;
    for (name, show) in READABLE {
        let files = files.clone();
        directory.add_read_only(name, move |out| show(&files, out))?;
    }
    for (name, store) in WRITABLE {
        let files = files.clone();
        let store = move |bytes: &[u8]| {
            let result = text(bytes).and_then(|text| store(&files, text));
            result.map_err(|ErrorMsg(error, reason)| {
                *files.last_error.lock() = Some((name, reason));
                error
            })
        };
        directory.add(name, Access::Write, |_| Err(EPERM), store)?;
    }
    files.plug_in()?;
    Ok(directory)
}

fn text(bytes: &[u8]) -> Result<&str, ErrorMsg> {
    if bytes.len() > MAX_BYTES {
        return Err(ErrorMsg(E2BIG, "the value is longer than a page"));
    }
    core::str::from_utf8(bytes).map_err(|_| ErrorMsg(EINVAL, "the value is not UTF-8 text"))
}

fn count(count: &Atomic<u64>, out: &mut dyn Write) -> Result {
    Ok(writeln!(out, "{}", count.load(Relaxed))?)
}

fn each_class(
    files: &Files,
    out: &mut dyn Write,
    classes: u32,
    show: fn(&Cache, u32, &mut dyn Write) -> core::fmt::Result,
) -> Result {
    for handle in files.machine.caches() {
        handle.with(|cache, _| {
            write!(out, "{}", cache.id)?;
            (0..classes).try_for_each(|class| show(cache, class, out))?;
            writeln!(out)
        })?;
    }
    Ok(())
}

fn associations(files: &Files, out: &mut dyn Write) -> Result {
    for (cpu, handle) in files.machine.handles() {
        let (class, rmid) =
            handle.with(|cache, core| (cache.cores[core].class, cache.cores[core].rmid));
        writeln!(out, "{cpu} {class} {rmid}")?;
    }
    Ok(())
}

fn running(files: &Files, out: &mut dyn Write) -> Result {
    for (cpu, handle) in files.machine.handles() {
        let tenant = handle.with(|cache, core| {
            let core = cache.cores.get(core)?;
            let tenant = cache.tenants.get(core.tenant?)?;
            Some((core.progress()?.thread, cache.id, tenant.clone()))
        });
        if let Some((thread, cache, tenant)) = tenant {
            let (mask, ways, mbps) = (
                tenant.allotment.ways,
                tenant.occupied_ways,
                tenant.bandwidth_mbps,
            );
            let (slowdown, mbps) = (tenant.slowdown, mbps.round());
            writeln!(
                out,
                "{thread} {cpu} {cache} {mask} {ways:?} {slowdown:?} {mbps}"
            )?;
        }
    }
    Ok(())
}

/// Waits for an interrupt. To the guest's scheduler and to the model the caller runs on, but the
/// emulator has no instructions to execute for it.
fn halt(_: &Files, _: &str) -> Result<(), ErrorMsg> {
    // An isolated CPU may have no tick to wake it.
    if !cpu::is_isolated(CpuId::current()) {
        // SAFETY: This touches no state, and a write to sysfs runs with interrupts on.
        unsafe { asm!("hlt", options(nomem, nostack, preserves_flags)) };
    }
    // Every tick finds the caller here and not in user mode, and RCU-tasks would wait for ever.
    // SAFETY: A write to sysfs may sleep, and runs in no trampoline.
    unsafe { bindings::testbed_quiesce() };
    Ok(())
}

/// Reads `CPU REGISTER [VALUE]`. These accesses are not counted.
fn access_msr(files: &Files, text: &str) -> Result<(), ErrorMsg> {
    const USAGE: ErrorMsg = ErrorMsg(EINVAL, "write CPU REGISTER to read, and add VALUE to write");
    let number = |word: &str| match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).map_err(|_| USAGE),
        None => word.parse().map_err(|_| USAGE),
    };
    let mut numbers = text.split_ascii_whitespace().map(number);
    let mut next_u32 = || u32::try_from(numbers.next().ok_or(USAGE)??).map_err(|_| USAGE);
    let (cpu, register) = (next_u32()?, next_u32()?);
    let (value, None) = (numbers.next().transpose()?, numbers.next()) else {
        return Err(USAGE);
    };
    let handle = files
        .machine
        .handle(cpu)
        .ok_or(ErrorMsg(ENXIO, "there is no such CPU"))?;
    let result = handle.with(|cache, core| match value {
        Some(value) => msr::write(cache, core, register, value),
        None => msr::read(cache, core, register).map(|value| files.last_msr.store(value, Relaxed)),
    });
    result.map_err(|error| ErrorMsg(error, "the processor refuses that access"))
}
