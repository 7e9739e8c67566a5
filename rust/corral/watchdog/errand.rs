// SPDX-License-Identifier: GPL-2.0

//! Has a plugin check a text in a watched thread. In the writer's own, a panic or a stall would
//! keep the file busy, and so the module loaded, for good.

use super::{Call, Job, Ward, Watchdog};
use crate::{
    control::Control,
    plugin::{Edition, Plugin},
    refusal::{refusal, Outcome},
};
use corral_policy::{Flaw, TextFile};
use kernel::{
    prelude::*,
    sync::{Arc, SetOnce},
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

impl Watchdog {
    /// Whether `plugin` takes `text` for its `file`.
    pub(crate) fn check_text(
        &self,
        _locked: &Control,
        plugin: &Arc<Plugin>,
        file: TextFile,
        text: Edition,
    ) -> Outcome {
        let check = Check {
            file,
            text,
            verdict: SetOnce::new(),
        };
        let check = Arc::new(check, GFP_KERNEL)?;
        let ward = self.spawn(plugin, check.clone())?;
        self.release(&ward);
        match (check.verdict.copy(), ward.cause()) {
            (Some(verdict), _) => verdict.map_err(|flaw| refusal!(EINVAL, "{flaw}")),
            (None, Some(cause)) => Err(refusal!(cause.errno(), "{}: {cause}", plugin.name)),
            (None, None) => Err(EIO.into()),
        }
    }
}
