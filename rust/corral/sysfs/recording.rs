// SPDX-License-Identifier: GPL-2.0

//! The setting of `corralctl record`.

use super::{add_setting, input, settings::show_value};
use crate::framework::Framework;
use core::fmt::Write;
use corral_policy::parameters::Kind;
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};
use kernel_ext::sysfs::{Access, Directory};

const BUFFER_KB: Kind = Kind::number(4, 1 << 20);

pub(super) fn add_files(root: &mut Directory, framework: &Arc<Framework>) -> Result {
    let show = |framework: &Framework, out: &mut dyn Write| {
        show_value(out, BUFFER_KB, framework.recorder.buffer_kb.load(Relaxed))
    };
    let file = ("record_buffer_kb", Access::ReadWrite);
    add_setting(root, framework, file, show, |framework, text| {
        let kb = input::value(text, BUFFER_KB)?;
        framework.recorder.buffer_kb.store(kb, Relaxed);
        Ok(())
    })
}
