// SPDX-License-Identifier: GPL-2.0

//! Tells what the plugins think of an application and have done to it, as for `corralctl top`.

use super::Application;
use crate::{tracker::now_ns, users::Caller, world::World};
use corral_policy::ApplicationId;
use corral_uapi::{self as uapi, corral_allotment, corral_cache, corral_details};
use kernel::prelude::*;

/// How often Corral has taken a runnable thread off its CPU, and the last time that it did.
#[derive(Default)]
pub(in crate::world) struct Moves {
    count: u64,
    at_ns: u64,
    from: u32,
    to: u32,
}

impl Moves {
    pub(in crate::world) fn add(&mut self, from: u32, to: u32) {
        *self = Self {
            count: self.count.saturating_add(1),
            at_ns: now_ns(),
            from,
            to,
        };
    }
}

impl World {
    /// Fills in `report` for the application `report.id`. One that `caller` may not see is as
    /// good as missing.
    pub(crate) fn details(&self, caller: &Caller, report: &mut corral_details) -> Result {
        let id = ApplicationId(report.id);
        let application = self.applications.by_id.get(&id).ok_or(ENOENT)?;
        self.viewer(caller)?.pid_of(application).ok_or(ENOENT)?;
        *report = corral_details {
            id: id.0,
            first_cache: report.first_cache,
            ..Default::default()
        };
        report_accounts(application, report);
        self.report_findings(id, report);
        self.report_allotments(id, report);
        Ok(())
    }

    /// Where two plugins have an opinion, that of the one which owns only memory is given.
    fn report_findings(&self, id: ApplicationId, report: &mut corral_details) {
        let mut findings = (self.tenures.0.iter()).filter_map(|it| it.survey.finding(id));
        for finding in findings.clone() {
            if let Some(class) = finding.assessment.class {
                report.class_name = class.bytes();
            }
            if let Some(speedup) = finding.assessment.speedup {
                report.speedup = as_fraction(speedup);
            }
            if let Some(efficiency) = finding.assessment.efficiency {
                report.efficiency = as_fraction(efficiency);
            }
        }
        if let Some(finding) = findings.next() {
            report.thread_cpus.words = finding.thread_cpus.0;
            report.running_cpus.words = finding.running_cpus.0;
        }
    }

    fn report_allotments(&self, id: ApplicationId, report: &mut corral_details) {
        let Some(plan) = self.tenures.memory().filter(|_| self.partitions.is_some()) else {
            return;
        };
        let first = report.first_cache;
        let mut wanted = plan.allotments_of(id).filter(|(on, _)| on.0 >= first);
        for (slot, (cache, allotment)) in report.allotments.iter_mut().zip(&mut wanted) {
            *slot = corral_allotment {
                cache: cache.0,
                mask: allotment.ways.0,
                cap_mbps: allotment.cap_mbps.unwrap_or(0),
                reserved: 0,
            };
        }
        if wanted.next().is_some() {
            report.flags |= uapi::CORRAL_DETAILS_MORE;
        }
    }

    /// Describes the first of the caches that Corral partitions whose id is at least `report.id`.
    pub(crate) fn next_cache(&self, report: &mut corral_cache) -> Result {
        self.partitions.as_ref().ok_or(ENOENT)?;
        let caches = self.describe_caches()?;
        let cache = caches.iter().find(|it| it.id.0 >= report.id);
        let cache = cache.ok_or(ENOENT)?;
        *report = corral_cache {
            id: cache.id.0,
            ways: cache.ways,
            way_bytes: cache.way_bytes.unwrap_or(0),
            ..Default::default()
        };
        report.cpus.words = cache.cpus.0;
        Ok(())
    }
}

fn report_accounts(Application { moves, usage, .. }: &Application, report: &mut corral_details) {
    if moves.count > 0 {
        report.moves = moves.count;
        report.last_move_age_ns = now_ns().saturating_sub(moves.at_ns);
        (report.last_move_from, report.last_move_to) = (moves.from, moves.to);
    }
    if let Some(bytes) = usage.occupancy_bytes {
        report.flags |= uapi::CORRAL_DETAILS_OCCUPANCY;
        report.occupancy_bytes = bytes;
    }
    if let Some(mbps) = usage.bandwidth_mbps {
        report.flags |= uapi::CORRAL_DETAILS_BANDWIDTH;
        report.bandwidth_mbps = mbps;
    }
}

fn as_fraction(number: corral_policy::Fixed) -> u32 {
    let fraction = number.of(uapi::CORRAL_FRACTION_ONE.into());
    fraction.try_into().unwrap_or(u32::MAX)
}
