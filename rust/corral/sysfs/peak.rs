// SPDX-License-Identifier: GPL-2.0

//! `peak_mbps`, and the files that say what was asked for and where its value came from.

use super::{add_setting, add_value, input};
use crate::{
    error::{error_msg, ErrorMsg, MsgResult},
    framework::Framework,
};
use core::fmt::Write;
use corral_policy::parameters::Kind;
use kernel::{prelude::*, sync::Arc};
use kernel_ext::sysfs::{Access::ReadWrite, Directory};

const MBPS: Kind = Kind::number(1, 10_000_000);

fn show(out: &mut dyn Write, mbps: Option<u32>, otherwise: &str) -> Result {
    Ok(match mbps {
        Some(mbps) => writeln!(out, "{mbps}"),
        None => writeln!(out, "{otherwise}"),
    }?)
}

fn store(framework: &Framework, text: &str) -> MsgResult {
    let machine = &framework.machine;
    match text {
        "auto" => {
            machine.request_peak_mbps(None);
            // The running plugin may have started while a value was set.
            if framework.host.needs_peak() {
                machine.ensure_peak(&|| false);
            }
        }
        "measure" => machine
            .renew_peak()
            .map_err(|reason| error_msg!(EAGAIN, "cannot measure it: {reason}"))?,
        _ => {
            let explain = |error: ErrorMsg| error_msg!(error.errno, "{error}, auto or measure");
            let mbps = input::value(text, MBPS).map_err(explain)?;
            machine.request_peak_mbps(Some(mbps as u32));
        }
    }
    framework.tasks.subscribers.notify_reconfigured();
    Ok(())
}

pub(super) fn add_files(root: &mut Directory, framework: &Arc<Framework>) -> Result {
    let current = |framework: &Framework, out: &mut (dyn Write + Send)| {
        show(out, framework.machine.peak_mbps(), "unknown")
    };
    add_setting(root, framework, ("peak_mbps", ReadWrite), current, store)?;
    add_value(root, framework, "peak_mbps_requested", |framework, out| {
        show(out, framework.machine.requested_peak_mbps(), "auto")
    })?;
    add_value(root, framework, "peak_mbps_source", |framework, out| {
        Ok(writeln!(out, "{}", framework.machine.peak())?)
    })
}
