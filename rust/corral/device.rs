// SPDX-License-Identifier: GPL-2.0

//! `/dev/corral`: the page and the ioctls of `corral_uapi.h`.

use crate::{framework::Framework, page::Page, tracker::RuleKind};
use corral_policy::Subscriptions;
use corral_uapi::{self as uapi, corral_application, corral_own_affinity};
use kernel::{
    fs::File,
    mm::virt::VmaNew,
    prelude::*,
    sync::{aref::ARef, atomic::Relaxed, poll::PollTable, Arc},
    task::Task,
    transmute::{AsBytes, FromBytes},
    uaccess::{UserSlice, UserSliceWriter},
};
use kernel_ext::{
    chardev::Device,
    task::{self, caller_is_root, TaskExt},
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

/// Lets `change` work on a copy of the structure at `pointer`, and copies that back.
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
    fn attach_caller(&self) -> Result {
        if !caller_is_root() && !self.self_attach.load(Relaxed) {
            return Err(EPERM);
        }
        self.manage(|world| Ok(world.add_process_rule(RuleKind::Attach, current!())?))
            .map_err(|refusal| refusal.errno)
    }

    fn own_affinity(&self, request: &mut corral_own_affinity) -> Result {
        let caller: &Task = current!();
        let thread = match request.tid {
            _ if request.reserved != 0 => return Err(EINVAL),
            0 => Some(ARef::from(caller)),
            tid => tid.try_into().ok().and_then(task::by_pid),
        };
        let thread = thread.filter(|thread| thread.process() == caller.process());
        request.cpus.words = self.world.lock().own_affinity(&*thread.ok_or(ESRCH)?).0;
        Ok(())
    }
}

impl Device for Framework {
    type Open = Page;

    fn open(&self) -> Result<Arc<Page>> {
        let page = Page::new(current!())?;
        self.world.lock().add_page(page.clone())?;
        Ok(page)
    }

    fn release(&self, page: &Page) {
        if self.world.lock().remove_page(page) {
            self.tracker.subscribers.notify(Subscriptions::HINTS);
        }
    }

    fn mmap(&self, page: &Page, vma: &VmaNew) -> Result {
        require_owner(page)?;
        page.map(vma)
    }

    fn read(&self, page: &Page, mut out: UserSliceWriter, may_block: bool) -> Result<usize> {
        if out.len() < size_of::<u64>() {
            return Err(EINVAL);
        }
        out.write(&page.read_change(may_block)?)?;
        Ok(size_of::<u64>())
    }

    fn poll(&self, page: &Page, file: &File, table: &PollTable<'_>) -> bool {
        page.poll(file, table)
    }

    fn ioctl(&self, page: &Page, command: u32, argument: UserPtr) -> Result<isize> {
        match command {
            uapi::CORRAL_IOC_ATTACH => self.attach_caller()?,
            uapi::CORRAL_IOC_NOTIFY => {
                // An observer must not be able to keep the plugins busy.
                let caller = self.tracker.threads.find(current!());
                if caller.is_some_and(|thread| thread.application().is_some()) {
                    self.tracker.subscribers.notify(Subscriptions::HINTS);
                }
            }
            uapi::CORRAL_IOC_CLAIM_SLOT => {
                require_owner(page)?;
                return Ok(self.world.lock().claim_slot(page, current!())? as isize);
            }
            uapi::CORRAL_IOC_OWN_AFFINITY => exchange(argument, |it| self.own_affinity(it))?,
            uapi::CORRAL_IOC_NEXT_APPLICATION => exchange(argument, |report| {
                self.world.lock().next_application(report)
            })?,
            _ => return Err(ENOTTY),
        }
        Ok(0)
    }
}
