// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Tasks that may borrow from the stack.

use crate::{
    cancel::Postponement,
    group::Group,
    host::{self, HostedGroup},
    lock,
    task::{catch, discard, resume, SharedPtr},
    worker::Worker,
    Pool,
};
use std::{any::Any, marker::PhantomData, panic, sync::Mutex, thread};

enum Tasks<'a> {
    Own(Group<'a>),
    Hosted(HostedGroup),
}

/// Spawns tasks that [`scope`] waits for.
pub struct Scope<'scope> {
    tasks: Tasks<'scope>,
    first_panic: Mutex<Option<Box<dyn Any + Send>>>,
    invariant: PhantomData<fn(&'scope ()) -> &'scope ()>,
}

/// Runs `body`, and waits for every task that it or those tasks spawn.
///
/// ```
/// let mut halves = [0, 0];
/// corral_steal::scope(|scope| {
///     for (index, half) in halves.iter_mut().enumerate() {
///         scope.spawn(move |_| *half = index + 1);
///     }
/// });
/// assert_eq!(halves, [1, 2]);
/// ```
///
/// Every task runs, unless the job is cancelled. The panic of `body`, or else the first of a task,
/// resumes here afterwards.
pub fn scope<'scope, R: Send>(body: impl FnOnce(&Scope<'scope>) -> R + Send) -> R {
    // SAFETY: The scope that holds the reference ends with this call.
    match (unsafe { Worker::current() }, host::adopted()) {
        (Some(worker), _) => {
            let _postponement = thread::panicking().then(|| Postponement::new(worker));
            run(Tasks::Own(Group::new(Some(worker))), body)
        }
        (None, Some(host)) => run(Tasks::Hosted(host.open()), body),
        (None, None) => Pool::global().install(|| {
            // SAFETY: As above.
            run(Tasks::Own(Group::new(unsafe { Worker::current() })), body)
        }),
    }
}

fn run<'scope, R>(tasks: Tasks<'scope>, body: impl FnOnce(&Scope<'scope>) -> R) -> R {
    let scope = Scope {
        tasks,
        first_panic: Mutex::new(None),
        invariant: PhantomData,
    };
    let result = catch(|| body(&scope));
    match &scope.tasks {
        Tasks::Own(group) => group.wait(),
        // SAFETY: This is the thread that opened it, and the scope is not used again.
        Tasks::Hosted(group) => unsafe { group.close() },
    }
    let first_panic = lock(&scope.first_panic).take();
    match first_panic {
        Some(payload) if result.is_ok() => panic::resume_unwind(payload),
        other => {
            discard(other);
            resume(result)
        }
    }
}

impl<'scope> Scope<'scope> {
    /// Spawns `task`, which runs before the scope ends.
    pub fn spawn(&self, task: impl FnOnce(&Scope<'scope>) + Send + 'scope) {
        let scope = SharedPtr(self);
        let work = move || {
            let scope = scope;
            // SAFETY: The scope waits for this task.
            let scope = unsafe { &*scope.0 };
            let run = || {
                // A cancelled job unwinds here, and so does not work off its queued tasks.
                crate::boundary();
                task(scope)
            };
            if let Err(payload) = catch(run) {
                let mut first = lock(&scope.first_panic);
                let earlier = first.replace(payload);
                let later = earlier.and_then(|earlier| first.replace(earlier));
                drop(first);
                discard(later);
            }
        };
        // SAFETY: `run` waits while the scope is in place and `'scope` lasts. Only the body and
        // the tasks have a reference to it, and `work` catches panics.
        unsafe {
            match &self.tasks {
                Tasks::Own(group) => group.spawn(work),
                Tasks::Hosted(group) => group.spawn(work),
            }
        }
    }
}
