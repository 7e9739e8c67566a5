// SPDX-License-Identifier: GPL-2.0

//! `/dev/corral`: the page and the ioctls of `corral_uapi.h`.

use crate::{
    counters::Counter,
    framework::Framework,
    page::Page,
    tracker::RuleKind,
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

fn require_owner(page: &Page) -> Result {
    page.belongs_to(current!()).then_some(()).ok_or(EPERM)
}

impl Framework {
    /// Counts a refusal that is due to a limit.
    fn note(&self, error: &Error) {
        if [EDQUOT, EMFILE, ENFILE].contains(error) {
            self.tracker.counters.bump(Counter::QuotaRefusals);
        }
    }

    fn attach(&self, caller: &Caller) -> Result {
        if !caller.is_privileged() && !self.self_attach.load(Relaxed) {
            return Err(EPERM);
        }
        caller.serve(|| {
            let attached = self.manage(|world| {
                world.rules.add_caller(caller)?;
                Ok(world.add_process_rule(RuleKind::Attach, &caller.task)?)
            });
            attached.map_err(|refusal| refusal.errno)
        })
    }

    /// An ordinary user's hints wait for the calm after the last decision, which bounds the time
    /// that a flood of them takes.
    fn announce_hints(&self, is_privileged: bool) {
        let subscribers = &self.tracker.subscribers;
        let reason = match is_privileged {
            true => Subscriptions::HINTS,
            false => Subscriptions::RUNNABLE,
        };
        for seat in subscribers.seats(Subscriptions::HINTS) {
            subscribers.doorbell(seat).ring(reason.0);
        }
    }

    /// Like an arrival, a beacon brings a decision at once, since a core idles until then.
    fn await_admission(&self, page: &Page) -> Result {
        let Some(thread) = self.tracker.threads.find(current!()) else {
            return Ok(());
        };
        let is_held = || thread.state.lock().is_held();
        if is_held() {
            self.tracker.subscribers.notify(Subscriptions::HINTS);
        }
        page.hold_while(is_held)
    }

    fn own_affinity(&self, caller: &Caller, request: &mut corral_own_affinity) -> Result {
        let thread = match request.tid {
            _ if request.reserved != 0 => return Err(EINVAL),
            0 => Some(caller.task.clone()),
            tid => tid.try_into().ok().and_then(task::by_pid),
        };
        let thread = thread.filter(|thread| thread.process() == caller.task.process());
        let thread = thread.ok_or(ESRCH)?;
        request.cpus.words = caller.serve(|| Ok(self.tracker.own_affinity(&thread).0))?;
        Ok(())
    }
}

impl Device for Framework {
    type Open = Page;

    fn open(&self) -> Result<Arc<Page>> {
        let caller = self.users.caller()?;
        let page = Page::new(&caller).inspect_err(|error| self.note(error))?;
        let add = || self.world.lock().add_page(page.clone(), &caller.task);
        // Opens come one at a time, under the lock of all misc devices, so none may wait its turn.
        let added = if caller.is_privileged() {
            add()
        } else {
            worker::run(add)
        };
        added.inspect_err(|error| self.note(error))?;
        Ok(page)
    }

    fn release(&self, page: &Page) {
        // Whoever closes it last may be anyone.
        if worker::run(|| Ok(self.world.lock().remove_page(page))) == Ok(true) {
            self.announce_hints(page.is_privileged());
        }
    }

    fn mmap(&self, page: &Page, vma: &VmaNew) -> Result {
        require_owner(page)?;
        page.map(vma).inspect_err(|error| self.note(error))
    }

    fn read(&self, page: &Page, mut out: UserSliceWriter, may_block: bool) -> Result<usize> {
        require_owner(page)?;
        if out.len() < size_of::<u64>() {
            return Err(EINVAL);
        }
        out.write(&page.read_change(may_block)?)?;
        Ok(size_of::<u64>())
    }

    fn poll(&self, page: &Page, file: &File, table: &PollTable<'_>) -> bool {
        page.belongs_to(current!()) && page.poll(file, table)
    }

    fn ioctl(&self, page: &Page, command: u32, argument: UserPtr) -> Result<isize> {
        let caller = || self.users.caller();
        match command {
            uapi::CORRAL_IOC_ATTACH => {
                (self.attach(&caller()?)).inspect_err(|error| self.note(error))?
            }
            uapi::CORRAL_IOC_NOTIFY => {
                // An observer must not be able to keep the plugins busy.
                let caller = self.tracker.threads.find(current!());
                if caller.is_some_and(|thread| thread.application().is_some()) {
                    self.announce_hints(PRIVILEGE.is_held_by_current());
                }
            }
            uapi::CORRAL_IOC_CLAIM_SLOT => {
                require_owner(page)?;
                let caller = caller()?;
                return Ok(
                    caller.serve(|| self.world.lock().claim_slot(page, &caller.task))? as isize,
                );
            }
            uapi::CORRAL_IOC_OWN_AFFINITY => {
                exchange(argument, |request| self.own_affinity(&caller()?, request))?
            }
            uapi::CORRAL_IOC_NEXT_APPLICATION => exchange(argument, |report| {
                let caller = caller()?;
                caller.serve(|| self.world.lock().next_application(&caller, report))
            })?,
            uapi::CORRAL_IOC_DETAILS => exchange(argument, |report| {
                let caller = caller()?;
                caller.serve(|| self.world.lock().details(&caller, report))
            })?,
            uapi::CORRAL_IOC_NEXT_CACHE => exchange(argument, |report| {
                caller()?.serve(|| self.world.lock().next_cache(report))
            })?,
            uapi::CORRAL_IOC_AWAIT_ADMISSION => {
                require_owner(page)?;
                self.await_admission(page)?
            }
            _ => return Err(ENOTTY),
        }
        Ok(0)
    }
}
