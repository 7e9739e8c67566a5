// SPDX-License-Identifier: GPL-2.0

//! `/sys/kernel/corral/`, as `Documentation/ABI/testing/sysfs-kernel-corral` describes it.
//!
//! A file's mode checks only the uid, which root in a container has too. So each write, and each
//! read of a private file, also checks for [`PRIVILEGE`].

mod features;
mod input;
mod peak;
mod plugins;
mod rules;
mod settings;

pub(crate) use plugins::plugin_files;

use crate::{
    counters::Counter,
    error::{error_msg, MsgResult},
    framework::{Framework, GroupFiles},
    users::PRIVILEGE,
};
use core::fmt::Write;
use kernel::{
    prelude::*,
    static_lock_class,
    sync::{atomic::Relaxed, Arc},
};
use kernel_ext::sysfs::{Access, Directory};

/// The whole tree. The fields are dropped in this order, children first.
pub(crate) struct Files {
    _shared: SharedDirectories,
    _events: Directory,
    _features: Directory,
    _root: Directory,
}

/// Takes back the directories that other parts fill.
struct SharedDirectories(Arc<Framework>);

impl Drop for SharedDirectories {
    fn drop(&mut self) {
        *self.0.plugin_files.lock() = None;
        *self.0.group_files.lock() = None;
    }
}

impl Files {
    pub(crate) fn new(framework: &Arc<Framework>) -> Result<Self> {
        let mut root = Directory::in_kernel(c"corral", static_lock_class!())?;
        let shared = SharedDirectories(framework.clone());
        let plugins = root.child(c"plugins", static_lock_class!())?;
        *framework.plugin_files.lock() = Some(plugins);
        let groups = GroupFiles::new(&root)?;
        *framework.group_files.lock() = Some(groups);
        framework.is_loaded.store(true, Relaxed);
        framework.update_topology()?;
        framework.hardware.perf.probe();

        let mut events = root.child(c"events", static_lock_class!())?;
        for (counter, name) in Counter::ALL {
            let tasks = framework.tasks.clone();
            events.add_read_only(name, move |out| {
                Ok(writeln!(out, "{}", tasks.deferred.counters.read(counter))?)
            })?;
        }
        let features = features::directory(&root, framework)?;
        settings::add_files(&mut root, framework)?;
        peak::add_files(&mut root, framework)?;
        rules::add_file(&mut root, framework)?;
        Ok(Self {
            _shared: shared,
            _events: events,
            _features: features,
            _root: root,
        })
    }
}

/// Makes the text of a file. It runs in the reader's thread, and so takes no mutex; see [`served`].
trait Show: Fn(&Framework, &mut (dyn Write + Send)) -> Result + Send + Sync + 'static {}

impl<F: Fn(&Framework, &mut (dyn Write + Send)) -> Result + Send + Sync + 'static> Show for F {}

/// Lets `show` take any lock, whoever reads the file.
fn served(show: impl Show) -> impl Show {
    move |framework: &Framework, out: &mut (dyn Write + Send)| {
        framework.users.caller()?.serve(|| show(framework, out))
    }
}

/// Adds a file that anyone can read.
fn add_value(
    directory: &mut Directory,
    framework: &Arc<Framework>,
    name: &str,
    show: impl Show,
) -> Result {
    let framework = framework.clone();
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
    show: impl Show,
    store: impl Fn(&Framework, &str) -> MsgResult + Send + Sync + 'static,
) -> Result {
    let store = move |framework: &Framework, bytes: &[u8]| store(framework, input::text(bytes)?);
    add_raw_setting(directory, framework, file, show, store)
}

/// The same for a `store` that takes the bytes as they come.
fn add_raw_setting(
    directory: &mut Directory,
    framework: &Arc<Framework>,
    (name, access): (&'static str, Access),
    show: impl Show,
    store: impl Fn(&Framework, &[u8]) -> MsgResult + Send + Sync + 'static,
) -> Result {
    let (reader, writer) = (framework.clone(), framework.clone());
    let store = move |bytes: &[u8]| {
        PRIVILEGE.require()?;
        store(&writer, bytes).map_err(|reason| {
            let error = Arc::new(error_msg!(reason.errno, "{name}: {reason}"), GFP_KERNEL);
            writer.last_error.replace(error.ok());
            reason.errno
        })
    };
    directory.add(name, access, move |out| show(&reader, out), store)
}
