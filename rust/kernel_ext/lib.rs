// SPDX-License-Identifier: GPL-2.0

//! Safe abstractions that the `kernel` crate lacks. Nothing here knows about Corral.

pub mod affinity;
mod bindings;
pub mod capability;
pub mod cgroup;
pub mod chardev;
pub mod command_line;
pub mod compat;
pub mod cpu;
pub mod doorbell;
pub mod filesystem;
mod ftrace;
pub mod genetlink;
pub mod gfp;
pub mod hotplug;
pub mod inline;
pub mod kthread;
pub mod local_page;
pub mod memcg;
pub mod module_ref;
pub mod msr;
pub mod numa;
pub mod percpu;
pub mod perf;
pub mod physical;
pub mod power;
pub mod priority;
pub mod raw_spinlock;
pub mod rcu_token;
pub mod resume_work;
pub mod runnable_count;
pub mod sched_attr;
pub mod sched_hooks;
pub mod shared_memory;
pub mod spin_loop;
pub mod sysfs;
pub mod sysrq;
pub mod task;
pub mod task_map;
pub mod tick;
mod tracepoint;
pub mod user;
pub mod weak_task;
pub mod worker;

/// For `pr_info!`, as `module!` would define it.
const __LOG_PREFIX: &[u8] = b"corral\0";
