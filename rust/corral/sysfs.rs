// SPDX-License-Identifier: GPL-2.0

//! `/sys/kernel/corral/`, as `Documentation/ABI/testing/sysfs-kernel-corral` describes it.
//!
//! A file's mode checks only the uid, which root in a container has too. So each write, and each
//! read of a private file, also checks for [`PRIVILEGE`].

mod features;
mod groups;
mod input;
mod plugins;
mod recording;
mod rules;
mod settings;

pub(crate) use groups::GroupFiles;
pub(crate) use plugins::plugin_files;

use crate::{
    counters::Counter,
    framework::Framework,
    refusal::{refusal, Outcome},
    users::PRIVILEGE,
};
use core::fmt::Write;
use kernel::{prelude::*, static_lock_class, sync::Arc};
use kernel_ext::sysfs::{Access, Directory};

/// The whole tree. The fields are dropped in this order, children first.
pub(crate) struct Files {
    _lent: Lent,
    _events: Directory,
    _features: Directory,
    _root: Directory,
}

/// Takes back the directories that other parts fill.
struct Lent(Arc<Framework>);

impl Drop for Lent {
    fn drop(&mut self) {
        self.0.control.lock().plugin_files = None;
        self.0.world.lock().machine.files = None;
    }
}

impl Files {
    pub(crate) fn new(framework: &Arc<Framework>) -> Result<Self> {
        let mut root = Directory::in_kernel(c"corral", static_lock_class!())?;
        let lent = Lent(framework.clone());
        let plugins = root.child(c"plugins", static_lock_class!())?;
        framework.control.lock().plugin_files = Some(plugins);
        {
            let mut world = framework.world.lock();
            world.machine.files = Some(GroupFiles::new(&root)?);
            world.machine_changed()?;
            world.probe_counters();
        }

        let mut events = root.child(c"events", static_lock_class!())?;
        for (counter, name) in Counter::ALL {
            let tracker = framework.tracker.clone();
            events.add_read_only(name, move |out| {
                Ok(writeln!(out, "{}", tracker.counters.read(counter))?)
            })?;
        }
        let features = features::directory(&root, framework)?;
        settings::add_files(&mut root, framework)?;
        recording::add_files(&mut root, framework)?;
        rules::add_file(&mut root, framework)?;
        Ok(Self {
            _lent: lent,
            _events: events,
            _features: features,
            _root: root,
        })
    }
}

/// Lets `show` take any lock, whoever reads the file.
fn served(
    show: impl Fn(&Framework, &mut dyn Write) -> Result + Send + Sync,
) -> impl Fn(&Framework, &mut (dyn Write + Send)) -> Result + Send + Sync {
    move |framework, out| framework.users.caller()?.serve(|| show(framework, out))
}

/// Adds a file that anyone can read.
fn add_value(
    directory: &mut Directory,
    framework: &Arc<Framework>,
    name: &str,
    show: impl Fn(&Framework, &mut dyn Write) -> Result + Send + Sync + 'static,
) -> Result {
    let (framework, show) = (framework.clone(), served(show));
    directory.add_read_only(name, move |out| show(&framework, out))
}

/// Adds a file that takes privilege to read, because it may tell of anyone's processes.
fn add_private(
    directory: &mut Directory,
    name: &str,
    show: impl Fn(&mut dyn Write) -> Result + Send + Sync + 'static,
) -> Result {
    let show = move |out: &mut (dyn Write + Send)| PRIVILEGE.require().and_then(|()| show(out));
    directory.add(name, Access::Private, show, |_| Err(EPERM))
}

/// Adds a file that takes privilege to write. `store` gets trimmed, printable text, and its reason
/// for a refusal goes to `last_error`.
fn add_setting(
    directory: &mut Directory,
    framework: &Arc<Framework>,
    file: (&'static str, Access),
    show: impl Fn(&Framework, &mut dyn Write) -> Result + Send + Sync + 'static,
    store: impl Fn(&Arc<Framework>, &str) -> Outcome + Send + Sync + 'static,
) -> Result {
    let store =
        move |framework: &Arc<Framework>, bytes: &[u8]| store(framework, input::text(bytes)?);
    add_raw_setting(directory, framework, file, served(show), store)
}

/// The same for a `store` that takes the bytes as they come, and a `show` that takes no mutex.
fn add_raw_setting(
    directory: &mut Directory,
    framework: &Arc<Framework>,
    (name, access): (&'static str, Access),
    show: impl Fn(&Framework, &mut (dyn Write + Send)) -> Result + Send + Sync + 'static,
    store: impl Fn(&Arc<Framework>, &[u8]) -> Outcome + Send + Sync + 'static,
) -> Result {
    let (reader, writer) = (framework.clone(), framework.clone());
    let store = move |bytes: &[u8]| {
        PRIVILEGE.require()?;
        store(&writer, bytes).map_err(|reason| {
            *writer.last_error.lock() = Some(refusal!(reason.errno, "{name}: {reason}"));
            reason.errno
        })
    };
    directory.add(name, access, move |out| show(&reader, out), store)
}
