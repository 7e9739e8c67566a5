// SPDX-License-Identifier: GPL-2.0

//! The bandwidth at which one socket's memory saturates: as set, as modelled, or as measured.

mod stream;

use super::{Machine, Topology};
use crate::{published::Published, time::now_ns};
use core::fmt;
use corral_policy::CpuSet;
use kernel::{new_mutex, prelude::*, sync::Mutex};

/// After a failure, switching plugins does not disturb the machine again for this long.
const RETRY_NS: u64 = 60_000_000_000;

/// The peak in force, by where it came from. It prints as that source.
#[derive(Clone, Copy)]
pub(crate) enum Peak {
    Set { mbps: u32 },
    Modelled { mbps: u32 },
    Measured { mbps: u32, cpus: u32 },
    Unknown { reason: &'static str },
}

impl fmt::Display for Peak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set { .. } => f.write_str("set"),
            Self::Modelled { .. } => f.write_str("modelled"),
            Self::Measured { .. } => f.write_str("measured"),
            Self::Unknown { reason } => write!(f, "unknown: {reason}"),
        }
    }
}

#[pin_data]
pub(super) struct PeakState {
    #[pin]
    requested: Published<Option<u32>>,
    /// The last measurement that succeeded, or else why there is none.
    #[pin]
    measured: Published<Peak>,
    /// Held during a measurement, since two at once would share the bandwidth. It has the time
    /// before which none is made unasked.
    #[pin]
    measuring: Mutex<u64>,
}

impl PeakState {
    pub(super) fn new() -> impl PinInit<Self> {
        let reason = "it is measured when a plugin that needs it starts";
        pin_init!(Self {
            requested <- Published::new(None),
            measured <- Published::new(Peak::Unknown { reason }),
            measuring <- new_mutex!(0),
        })
    }
}

/// The usable CPUs of the socket that has the most.
fn widest_socket(topology: &Topology) -> CpuSet {
    let sockets = topology.packages.iter().map(|socket| socket.cpus);
    sockets.max_by_key(CpuSet::count).unwrap_or_default()
}

impl Machine {
    pub(crate) fn peak(&self) -> Peak {
        let modelled = self.processor.with(|processor| processor.peak_mbps);
        match (self.requested_peak_mbps(), modelled) {
            (Some(mbps), _) => Peak::Set { mbps },
            (None, Some(mbps)) => Peak::Modelled { mbps },
            (None, None) => self.peak.measured.get(),
        }
    }

    /// In MB/s of reads and write-backs together, as the traffic monitors count.
    pub(crate) fn peak_mbps(&self) -> Option<u32> {
        match self.peak() {
            Peak::Set { mbps } | Peak::Modelled { mbps } | Peak::Measured { mbps, .. } => {
                Some(mbps)
            }
            Peak::Unknown { .. } => None,
        }
    }

    /// What the operator has chosen. `None` is automatic.
    pub(crate) fn requested_peak_mbps(&self) -> Option<u32> {
        self.peak.requested.get()
    }

    pub(crate) fn request_peak_mbps(&self, mbps: Option<u32>) {
        self.peak.requested.replace(mbps);
    }

    /// Measures the peak unless it is known. It is measured anew if a socket has gained usable
    /// CPUs, since the fewer ones may not have saturated its memory. The caller holds no lock.
    pub(crate) fn ensure_peak(&self, is_cancelled: &dyn Fn() -> bool) {
        let mut retry_ns = self.peak.measuring.lock();
        let is_wanted = match self.peak() {
            Peak::Set { .. } | Peak::Modelled { .. } => false,
            Peak::Measured { cpus, .. } => cpus < widest_socket(&self.topology()).count(),
            Peak::Unknown { .. } => true,
        };
        if !is_wanted || now_ns() < *retry_ns {
            return;
        }
        if let (Err(reason), false) = (self.measure_peak(is_cancelled), is_cancelled()) {
            pr_info!("cannot measure peak_mbps: {reason}\n");
            *retry_ns = now_ns() + RETRY_NS;
            if self.peak_mbps().is_none() {
                self.peak.measured.replace(Peak::Unknown { reason });
            }
        }
    }

    /// Makes the peak automatic and measures it again, or else changes nothing and says why. The
    /// caller holds no lock.
    pub(crate) fn renew_peak(&self) -> Result<(), &'static str> {
        let _measuring = self.peak.measuring.lock();
        if self.processor.with(|model| model.peak_mbps.is_none()) {
            self.measure_peak(&|| false)?;
        }
        self.request_peak_mbps(None);
        Ok(())
    }

    fn measure_peak(&self, is_cancelled: &dyn Fn() -> bool) -> Result<(), &'static str> {
        let topology = self.topology();
        let socket = widest_socket(&topology);
        let mbps = stream::measure(&topology, &socket, is_cancelled)?;
        let cpus = socket.count();
        pr_info!("measured a peak_mbps of {mbps} on {cpus} CPUs\n");
        self.peak.measured.replace(Peak::Measured { mbps, cpus });
        Ok(())
    }
}
