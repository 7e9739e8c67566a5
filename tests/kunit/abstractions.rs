// SPDX-License-Identifier: GPL-2.0

//! The abstractions of `kernel_ext` that need no other task.

use kernel::prelude::*;

#[kunit_tests(corral_abstractions)]
mod tests {
    use super::*;
    use kernel::{
        cpu::{nr_cpu_ids, CpuId},
        sync::{atomic::Relaxed, Arc},
    };
    use kernel_ext::{
        cpu::run_on,
        doorbell::Doorbell,
        msr::{Msr, WritableMsr},
        new_raw_spinlock,
        percpu::PerCpu,
        resume_work::{Callback, Registry},
        shared_memory::SharedMemory,
    };

    #[test]
    fn per_cpu_values_are_separate_and_dropped() -> Result {
        let token = Arc::new((), GFP_KERNEL)?;
        let values = PerCpu::new(|cpu| new_raw_spinlock!((cpu.as_u32(), token.clone()), c"test"))?;
        values
            .get(CpuId::from_u32(1).ok_or(ENODEV)?)
            .ok_or(ENODEV)?
            .lock()
            .0 += 100;
        let sum: u32 = values.iter().map(|value| value.lock().0).sum();
        assert_eq!(sum, (0..nr_cpu_ids()).sum::<u32>() + 100);
        drop(values);
        assert!(Arc::into_unique_or_drop(token).is_some());
        Ok(())
    }

    #[test]
    fn raw_spinlocks_exclude() -> Result {
        let lock = KBox::pin_init(new_raw_spinlock!(0, c"test"), GFP_KERNEL)?;
        let held = lock.lock();
        let taken_twice = lock.try_lock().is_some();
        drop(held);
        assert!(!taken_twice);
        assert!(lock.try_lock().is_some());
        Ok(())
    }

    #[test]
    fn interrupts_stay_off_until_the_last_guard_is_dropped() -> Result {
        fn interrupts_are_on() -> bool {
            const INTERRUPT_FLAG: u64 = 1 << 9;
            let flags: u64;
            // SAFETY: This only reads the flags, and leaves the stack as it was.
            unsafe { core::arch::asm!("pushfq", "pop {}", out(reg) flags) };
            flags & INTERRUPT_FLAG != 0
        }

        let outer = KBox::pin_init(new_raw_spinlock!((), c"outer"), GFP_KERNEL)?;
        let inner = KBox::pin_init(new_raw_spinlock!((), c"inner"), GFP_KERNEL)?;
        let outer_guard = outer.lock();
        let inner_guard = inner.try_lock();
        // A failed attempt must not be counted.
        drop(outer.try_lock());
        drop(outer_guard);
        let were_on_under_lock = interrupts_are_on();
        drop(inner_guard);
        assert!(!were_on_under_lock);
        assert!(interrupts_are_on());
        Ok(())
    }

    #[test]
    fn registers_are_per_cpu() -> Result {
        const APIC_BASE: Msr = Msr(0x1b);
        const BOOT_PROCESSOR: u64 = 1 << 8;
        const MC0_CTL: Msr = Msr(0x400);
        // SAFETY: The register only selects which machine checks are reported.
        const REPORTING: WritableMsr = unsafe { WritableMsr::new(MC0_CTL) };

        let first = CpuId::from_u32(0).ok_or(ENODEV)?;
        let second = CpuId::from_u32(1).ok_or(ENODEV)?;
        let read = |register: Msr, cpu| run_on(cpu, move || register.read())?;
        let report = |cpu, value| run_on(cpu, move || REPORTING.write(value))?;
        assert_eq!(read(APIC_BASE, first)? & BOOT_PROCESSOR, BOOT_PROCESSOR);
        assert_eq!(read(APIC_BASE, second)? & BOOT_PROCESSOR, 0);
        report(first, 0)?;
        report(second, u64::MAX)?;
        assert_eq!(
            (read(MC0_CTL, first)?, read(MC0_CTL, second)?),
            (0, u64::MAX)
        );
        report(first, u64::MAX)
    }

    #[test]
    fn doorbells_keep_what_is_not_taken() -> Result {
        let doorbell = KBox::pin_init(Doorbell::new(), GFP_KERNEL)?;
        doorbell.ring(0b101);
        assert_eq!(doorbell.wait(0b011, u64::MAX, 0), 0b001);
        assert_eq!(doorbell.wait(0b011, 1, 0), 0);
        assert_eq!(doorbell.take(u32::MAX), 0b100);
        Ok(())
    }

    #[test]
    fn a_cancelled_resume_work_is_released() -> Result {
        struct Holder(#[expect(dead_code)] Arc<()>);
        impl Callback for Holder {
            fn run(&self) {}
        }

        // This is a kernel thread, so its works stay queued.
        let (registry, token) = (Registry::new()?, Arc::new((), GFP_KERNEL)?);
        let work = || registry.work(current!(), Holder(token.clone()), GFP_KERNEL);
        let works = [work()?, work()?, work()?];
        for work in &works {
            work.queue();
            work.queue();
        }
        for index in [1, 2, 2, 0] {
            works[index].cancel();
        }
        drop(works);
        let is_released = Arc::into_unique_or_drop(token).is_some();
        // Dropping the registry would wait for a work that has leaked.
        if !is_released {
            core::mem::forget(registry);
        }
        assert!(is_released);
        Ok(())
    }

    #[test]
    fn shared_memory_has_bounds() -> Result {
        let memory = SharedMemory::new(2)?;
        let size = memory.size();
        memory.u32_at(size - 4).ok_or(EFAULT)?.store(1, Relaxed);
        assert_eq!(
            memory.u64_at(size - 8).ok_or(EFAULT)?.load(Relaxed),
            1 << 32
        );
        assert!(memory.u32_at(size).is_none() && memory.u32_at(2).is_none());
        assert!(memory.u64_at(size - 4).is_none());
        assert!(SharedMemory::new(0).is_err() && SharedMemory::new(usize::MAX).is_err());
        Ok(())
    }
}
