// SPDX-License-Identifier: GPL-2.0

//! The names and process ids behind the ids of a view, by which people know their programs.

use super::items::Subject;
use corral_io::escape::printable_name;
use corral_policy::{Name, View};
use serde::Serialize;
use std::{cell::OnceCell, collections::HashMap, fmt};

/// A recording may have names of any length, and a report repeats them for each item.
const MAX_NAME_BYTES: usize = 4096;

/// An application or a thread, as reports show it.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Identity {
    /// The names are escaped. Recordings before version 5 have none.
    Application {
        #[serde(rename = "application")]
        id: u64,
        pid: Option<u32>,
        name: Option<String>,
        cgroup: Option<String>,
    },
    Thread {
        thread: u64,
        pid: Option<u32>,
    },
}

impl fmt::Display for Identity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (kind, id, name, pid) = match self {
            Self::Application { id, pid, name, .. } => ("application", id, name, pid),
            Self::Thread { thread, pid } => ("thread", thread, &None, pid),
        };
        match (name, pid) {
            (Some(name), Some(pid)) => write!(out, "{kind} {id} ({name}, pid {pid})"),
            (Some(name), None) => write!(out, "{kind} {id} ({name})"),
            (None, Some(pid)) => write!(out, "{kind} {id} (pid {pid})"),
            (None, None) => write!(out, "{kind} {id}"),
        }
    }
}

pub(super) struct Names<'a> {
    view: &'a View,
    /// The lowest pid of each application.
    application_pids: HashMap<u64, u32>,
    /// Most plans name no thread, so these are collected only when one does.
    pids: OnceCell<HashMap<u64, u32>>,
}

impl<'a> Names<'a> {
    pub(super) fn of(view: &'a View) -> Self {
        let lowest = view.applications.iter().filter_map(|app| {
            let pids = app.threads.iter().map(|thread| thread.pid);
            Some((app.id.0, pids.min()?))
        });
        Self {
            view,
            application_pids: lowest.collect(),
            pids: OnceCell::new(),
        }
    }

    pub(super) fn identify(&self, subject: Subject) -> Option<Identity> {
        match subject {
            Subject::Plan => None,
            Subject::Application(id) => {
                let app = self.view.application(id);
                Some(Identity::Application {
                    id: id.0,
                    pid: self.application_pids.get(&id.0).copied(),
                    name: app.and_then(|app| escape(&app.name)),
                    cgroup: app.and_then(|app| escape(&app.cgroup)),
                })
            }
            Subject::Thread(id) => {
                let pids = self.view.threads().map(|thread| (thread.id.0, thread.pid));
                let pid = self.pids.get_or_init(|| pids.collect()).get(&id.0).copied();
                Some(Identity::Thread { thread: id.0, pid })
            }
        }
    }
}

fn escape(name: &Name) -> Option<String> {
    let start = name.bytes().chunks(MAX_NAME_BYTES).next();
    start.map(printable_name)
}
