// SPDX-License-Identifier: GPL-2.0

//! The model-specific registers of RDT and PQoS. `EIO` stands for a general-protection fault.

use crate::{
    cache::Cache,
    director, monitor,
    spec::{Abmc, Kind, Spec, Vendor},
};
use kernel::prelude::*;

const QM_EVTSEL: u32 = 0xc8d;
const QM_CTR: u32 = 0xc8e;
const PQR_ASSOC: u32 = 0xc8f;
const FIRST_MASK: u32 = 0xc90;
const RMID_SNC_CONFIG: u32 = 0xca0;
const FIRST_INTEL_THROTTLE: u32 = 0xd50;
const FIRST_AMD_THROTTLE: u32 = 0xc000_0200;
const L3_QOS_EXT_CFG: u32 = 0xc000_03ff;

/// The bits of `QM_EVTSEL` for the event and the RMID; the others are reserved.
fn selector_fields(spec: &Spec) -> u64 {
    match spec.vendor {
        Vendor::Intel => 0x3ff << 32 | 0xff,
        Vendor::Amd => 0xfff << 32 | 0xff,
    }
}

enum Register {
    EventSelect,
    Counter,
    Association,
    Mask(u32),
    Throttle(u32),
    /// One that Linux has set at boot, with its lowest bit. The model takes no write to it.
    Mode(bool),
}

fn decode(spec: &Spec, kind: Kind, number: u32) -> Result<Register> {
    let first_throttle = match spec.vendor {
        Vendor::Intel => FIRST_INTEL_THROTTLE,
        Vendor::Amd => FIRST_AMD_THROTTLE,
    };
    let class = |first, count| number.checked_sub(first).filter(|&class| class < count);
    match number {
        PQR_ASSOC if spec.rmids > 0 || spec.classes() > 0 => Ok(Register::Association),
        _ if kind == Kind::Slow => Err(EIO),
        QM_EVTSEL if spec.rmids > 0 => Ok(Register::EventSelect),
        QM_CTR if spec.rmids > 0 => Ok(Register::Counter),
        RMID_SNC_CONFIG if spec.snc.get() > 1 => Ok(Register::Mode(!spec.snc_sharing)),
        L3_QOS_EXT_CFG if spec.abmc != Abmc::Absent => Ok(Register::Mode(spec.abmc == Abmc::On)),
        _ => class(FIRST_MASK, spec.masks)
            .map(Register::Mask)
            .or(class(first_throttle, spec.throttles).map(Register::Throttle))
            .ok_or(EIO),
    }
}

pub(crate) fn is_thread_director(spec: &Spec, number: u32) -> bool {
    spec.thread_classes > 0 && director::REGISTERS.contains(&number)
}

/// `rdmsr` on one `core` of `cache`.
pub(crate) fn read(cache: &mut Cache, core: usize, number: u32) -> Result<u64> {
    if is_thread_director(&cache.spec, number) {
        return director::read(cache, core, number);
    }
    let core = cache.cores.get(core).ok_or(EIO)?;
    Ok(match decode(&cache.spec, core.kind, number)? {
        Register::EventSelect => core.event_select,
        Register::Counter => {
            let (rmid, event) = (core.event_select >> 32, core.event_select as u8);
            match cache.monitors.get_mut(rmid as usize) {
                Some(monitor) => {
                    monitor.read(&cache.spec, event, cache.now_ns, (core.cpu, rmid as u32))
                }
                None => monitor::ERROR,
            }
        }
        Register::Association => u64::from(core.class) << 32 | u64::from(core.rmid),
        Register::Mask(class) => cache.controls.mask(class).0.into(),
        Register::Throttle(class) => cache.controls.throttle(class).into(),
        Register::Mode(is_set) => is_set.into(),
    })
}

/// `wrmsr` on one `core` of `cache`.
pub(crate) fn write(cache: &mut Cache, index: usize, number: u32, value: u64) -> Result {
    if is_thread_director(&cache.spec, number) {
        return director::write(cache, index, number, value);
    }
    let (spec, core) = (&cache.spec, cache.cores.get_mut(index).ok_or(EIO)?);
    match decode(spec, core.kind, number)? {
        Register::EventSelect if value & !selector_fields(spec) == 0 => {
            core.event_select = value;
            return Ok(());
        }
        Register::EventSelect | Register::Counter | Register::Mode(_) => return Err(EIO),
        Register::Association => {
            let (class, rmid) = ((value >> 32) as u32, value as u32);
            if class >= spec.classes().max(1) || rmid >= spec.rmids.max(1) {
                return Err(EIO);
            }
            let matters = core.class != class && core.progress().is_some();
            (core.class, core.rmid) = (class, rmid);
            if !matters {
                cache.control_emulator(index);
                return Ok(());
            }
        }
        Register::Mask(class) => cache.controls.set_mask(spec, class, value)?,
        Register::Throttle(class) => cache.controls.set_throttle(spec, class, value)?,
    }
    cache.predict();
    Ok(())
}
