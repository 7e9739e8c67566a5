// SPDX-License-Identifier: GPL-2.0

//! `/dev/corral`: the page and the ioctls of `corral_uapi.h`.

mod status;

use crate::{
    clients::Client,
    counters::Counter,
    framework::Framework,
    membership::Action,
    users::{Caller, PRIVILEGE},
};
use corral_policy::Subscriptions;
use corral_uapi::{
    self as uapi, corral_application, corral_cache, corral_details, corral_own_affinity,
};
use kernel::{
    fs::File,
    mm::virt::VmaNew,
    prelude::*,
    sync::{atomic::Relaxed, poll::PollTable, Arc},
    transmute::{AsBytes, FromBytes},
    uaccess::{UserSlice, UserSliceWriter},
};
use kernel_ext::{
    chardev::Device,
    compat::EDQUOT,
    task::{self, TaskExt},
    worker,
};

#[repr(transparent)]
struct Argument<T>(T);

// SAFETY: It holds only integers, and the sizes that `corral_uapi` asserts leave no padding.
unsafe impl FromBytes for Argument<corral_application> {}
// SAFETY: As above.
unsafe impl AsBytes for Argument<corral_application> {}
// SAFETY: As above.
unsafe impl FromBytes for Argument<corral_own_affinity> {}
// SAFETY: As above.
unsafe impl AsBytes for Argument<corral_own_affinity> {}
// SAFETY: As above.
unsafe impl FromBytes for Argument<corral_details> {}
// SAFETY: As above.
unsafe impl AsBytes for Argument<corral_details> {}
// SAFETY: As above.
unsafe impl FromBytes for Argument<corral_cache> {}
// SAFETY: As above.
unsafe impl AsBytes for Argument<corral_cache> {}

/// Lets `change` work on a copy of the structure at `pointer`, and copies that back.
// Keeps the copies of all requests from adding up in one stack frame.
#[inline(never)]
fn exchange<T>(pointer: UserPtr, change: impl FnOnce(&mut T) -> Result) -> Result
where
    Argument<T>: FromBytes + AsBytes,
{
    let (mut reader, mut writer) = UserSlice::new(pointer, size_of::<T>()).reader_writer();
    let mut argument: Argument<T> = reader.read()?;
    change(&mut argument.0)?;
    writer.write(&argument)
}

fn require_owner(client: &Client) -> Result {
    client.belongs_to(current!()).then_some(()).ok_or(EPERM)
}

impl Framework {
    /// Counts a refusal that is due to a limit.
    fn count_refusal<T>(&self, result: Result<T>) -> Result<T> {
        if matches!(&result, Err(error) if [EDQUOT, EMFILE, ENFILE].contains(error)) {
            self.tasks.deferred.counters.bump(Counter::QuotaRefusals);
        }
        result
    }

    /// Runs a `request` that takes locks. A plan may starve a managed caller, even with privilege.
    fn serve<R: Send>(
        &self,
        caller: &Caller,
        request: impl FnOnce() -> Result<R> + Send,
    ) -> Result<R> {
        if caller.is_privileged() && self.tasks.threads.find(&caller.task).is_some() {
            return worker::run(request);
        }
        caller.serve(request)
    }

    fn attach(&self, caller: &Caller, action: Action) -> Result {
        if !caller.is_privileged() && !self.self_attach.load(Relaxed) {
            return Err(EPERM);
        }
        let attach = || self.add_process_rule(action, &caller.task, Some(caller));
        let attach = || attach().map_err(|error| error.errno);
        // The caller is managed from halfway through.
        if caller.is_privileged() {
            worker::run(attach)
        } else {
            caller.serve(attach)
        }
    }

    /// Like an arrival, a thread at the gate brings a decision at once: a core idles until then.
    fn await_admission(&self, client: &Client) -> Result {
        let Some(thread) = self.tasks.threads.find(current!()) else {
            return Ok(());
        };
        let is_held = || self.enforcer.is_held_at_gate(&thread);
        if is_held() {
            self.tasks.subscribers.notify(Subscriptions::HINTS);
        }
        client.wait_at_gate(is_held)
    }

    fn own_affinity(&self, caller: &Caller, request: &mut corral_own_affinity) -> Result {
        let thread = match request.tid {
            _ if request.reserved != 0 => return Err(EINVAL),
            0 => Some(caller.task.clone()),
            tid => tid.try_into().ok().and_then(task::by_pid),
        };
        let thread = thread.filter(|thread| thread.process() == caller.task.process());
        let thread = thread.ok_or(ESRCH)?;
        request.cpus.words = caller.serve(|| Ok(self.tasks.own_affinity(&thread).0))?;
        Ok(())
    }
}

impl Device for Framework {
    type Open = Client;

    fn open(&self) -> Result<Arc<Client>> {
        self.count_refusal(self.clients.open(&self.users.caller()?))
    }

    fn release(&self, client: &Client) {
        // Whoever closes it last may be anyone.
        let _ = worker::run(|| {
            self.clients.close(client);
            Ok(())
        });
    }

    fn mmap(&self, client: &Client, vma: &VmaNew) -> Result {
        require_owner(client)?;
        self.count_refusal(client.map(vma))
    }

    fn read(&self, client: &Client, mut out: UserSliceWriter, may_block: bool) -> Result<usize> {
        require_owner(client)?;
        if out.len() < size_of::<u64>() {
            return Err(EINVAL);
        }
        out.write(&client.read_change(may_block)?)?;
        Ok(size_of::<u64>())
    }

    fn poll(&self, client: &Client, file: &File, table: &PollTable<'_>) -> bool {
        client.belongs_to(current!()) && client.poll(file, table)
    }

    fn ioctl(&self, client: &Client, command: u32, argument: UserPtr) -> Result<isize> {
        let caller = || self.users.caller();
        match command {
            uapi::CORRAL_IOC_ATTACH => {
                self.count_refusal(self.attach(&caller()?, Action::Attach))?
            }
            uapi::CORRAL_IOC_BORROW => {
                self.count_refusal(self.attach(&caller()?, Action::Borrow))?
            }
            uapi::CORRAL_IOC_NOTIFY => {
                // An observer must not be able to keep the plugins busy.
                let caller = self.tasks.threads.find(current!());
                if caller.is_some_and(|thread| thread.state.lock().application.is_some()) {
                    let is_privileged = PRIVILEGE.is_held_by_current();
                    self.tasks.subscribers.notify_hints(is_privileged);
                }
            }
            uapi::CORRAL_IOC_CLAIM_SLOT => {
                require_owner(client)?;
                let caller = caller()?;
                let claim = || self.clients.claim_slot(client, &caller.task);
                return Ok(self.serve(&caller, claim)? as isize);
            }
            uapi::CORRAL_IOC_OWN_AFFINITY => {
                exchange(argument, |request| self.own_affinity(&caller()?, request))?
            }
            uapi::CORRAL_IOC_NEXT_APPLICATION => exchange(argument, |report| {
                let caller = caller()?;
                self.serve(&caller, || self.next_application(&caller, report))
            })?,
            uapi::CORRAL_IOC_DETAILS => exchange(argument, |report| {
                let caller = caller()?;
                self.serve(&caller, || self.details(&caller, report))
            })?,
            uapi::CORRAL_IOC_NEXT_CACHE => exchange(argument, |report| {
                self.serve(&caller()?, || self.next_cache(report))
            })?,
            uapi::CORRAL_IOC_AWAIT_ADMISSION => {
                require_owner(client)?;
                self.await_admission(client)?
            }
            _ => return Err(ENOTTY),
        }
        Ok(0)
    }
}
