// SPDX-License-Identifier: GPL-2.0

//! Has a plugin check a text in a watched thread. In the writer's own, a panic or a stall would
//! keep the file busy, and so the module loaded, for good.

use super::{Call, Job, Ward};
use crate::{
    framework::Framework,
    plugin::{Edition, Plugin},
    refusal::{refusal, Outcome},
};
use corral_policy::{Flaw, TextFile};
use kernel::{
    prelude::*,
    sync::{atomic::Acquire, Arc, SetOnce},
};

struct Check {
    file: TextFile,
    text: Edition,
    verdict: SetOnce<Result<(), Flaw>>,
}

impl Job for Check {
    fn run(&self, ward: &Ward) {
        let text = self.text.text().unwrap_or_default();
        if let Ok(verdict) = ward.call(Call::Checking, || Ok((self.file.check)(text))) {
            self.verdict.populate(verdict);
        }
    }
}

/// Whether `plugin` takes `text` for its `file`.
pub(crate) fn check_text(
    framework: &Framework,
    plugin: &Arc<Plugin>,
    file: TextFile,
    text: Edition,
) -> Outcome {
    // Until then, a failure removes the file, and so waits for this writer, with `control` held.
    if !plugin.has_all_files.load(Acquire) {
        return Err(refusal!(EAGAIN, "{} is still being loaded", plugin.name));
    }
    let check = Check {
        file,
        text,
        verdict: SetOnce::new(),
    };
    let check = Arc::new(check, GFP_KERNEL)?;
    let mut control = framework.control.lock();
    let ward = framework.watchdog.spawn(plugin, check.clone())?;
    framework.watchdog.release(&ward);
    match (check.verdict.copy(), ward.cause()) {
        (Some(verdict), _) => verdict.map_err(|flaw| refusal!(EINVAL, "{flaw}")),
        (None, Some(cause)) => {
            control.eject(plugin, cause);
            Err(refusal!(cause.errno(), "{}: {cause}", plugin.name))
        }
        (None, None) => Err(EIO.into()),
    }
}
