// SPDX-License-Identifier: GPL-2.0

//! Has a plugin check a text in a watched thread. In the writer's own, a panic or a stall would
//! keep the file busy, and so the module loaded, for good.

use super::{
    watchdog::{Call, Job, PluginThread},
    Host, Plugin, TextSnapshot,
};
use crate::error::{error_msg, MsgResult};
use corral_policy::{Flaw, TextFile};
use kernel::{
    prelude::*,
    sync::{Arc, SetOnce},
};

struct Validation {
    file: TextFile,
    text: TextSnapshot,
    result: SetOnce<Result<(), Flaw>>,
}

impl Job for Validation {
    fn run(&self, thread: &PluginThread) {
        let text = self.text.text().unwrap_or_default();
        if let Ok(result) = thread.call(Call::Checking, || Ok((self.file.check)(text))) {
            self.result.populate(result);
        }
    }
}

impl Host {
    /// Whether `plugin` takes `text` for its `file`.
    pub(crate) fn validate(
        &self,
        plugin: &Arc<Plugin>,
        file: TextFile,
        text: TextSnapshot,
    ) -> MsgResult {
        let result = SetOnce::new();
        let validation = Arc::new(Validation { file, text, result }, GFP_KERNEL)?;
        let mut control = self.control.lock();
        let thread = self.watchdog.spawn(plugin, validation.clone())?;
        self.watchdog.release(&thread);
        match (validation.result.copy(), thread.cause()) {
            (Some(result), _) => result.map_err(|flaw| error_msg!(EINVAL, "{flaw}")),
            (None, Some(cause)) => {
                control.eject(plugin, cause);
                Err(error_msg!(cause.errno(), "{}: {cause}", plugin.name))
            }
            (None, None) => Err(EIO.into()),
        }
    }
}
