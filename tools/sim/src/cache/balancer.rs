// SPDX-License-Identifier: GPL-2.0

//! Stands in for Linux's load balancer.

use corral_policy::{Cpu, CpuSet};
use std::collections::{BTreeMap, VecDeque};

/// The CPU of each thread, given where it is and where it may be.
///
/// As many threads as possible get a CPU of their own. None moves unless that needs it to.
pub(crate) fn balance(current: &[Cpu], allowed: &[CpuSet]) -> Vec<Cpu> {
    let mut owners = BTreeMap::new();
    let mut unplaced: Vec<usize> = (0..current.len()).collect();
    unplaced.retain(|&thread| {
        let cpu = current[thread];
        !allowed[thread].contains(cpu) || *owners.entry(cpu).or_insert(thread) != thread
    });
    unplaced.retain(|&thread| !make_room(thread, allowed, &mut owners));

    let mut cpus = current.to_vec();
    for (&cpu, &thread) in &owners {
        cpus[thread] = cpu;
    }
    let mut sharers = BTreeMap::<Cpu, usize>::new();
    for thread in unplaced {
        let cost = |cpu: &Cpu| (sharers.get(cpu).copied(), *cpu != current[thread]);
        let cpu = allowed[thread].iter().min_by_key(cost);
        cpus[thread] = cpu.unwrap_or(current[thread]);
        *sharers.entry(cpus[thread]).or_default() += 1;
    }
    cpus
}

/// Gives `thread` a CPU of its own by the shortest chain of moves that ends on an idle one.
fn make_room(thread: usize, allowed: &[CpuSet], owners: &mut BTreeMap<Cpu, usize>) -> bool {
    // For each CPU that was reached: who would move there, and from where.
    let mut movers = BTreeMap::<Cpu, (usize, Option<Cpu>)>::new();
    let mut reached = CpuSet::EMPTY;
    let mut queue = VecDeque::from([(thread, None)]);
    while let Some((mover, from)) = queue.pop_front() {
        for cpu in allowed[mover].without(reached).iter() {
            reached.insert(cpu);
            movers.insert(cpu, (mover, from));
            if let Some(&owner) = owners.get(&cpu) {
                queue.push_back((owner, Some(cpu)));
                continue;
            }
            let mut vacant = Some(cpu);
            while let Some(cpu) = vacant {
                let (mover, from) = movers[&cpu];
                owners.insert(cpu, mover);
                vacant = from;
            }
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn balanced<const N: usize>(current: [u32; N], allowed: [&str; N]) -> Vec<u32> {
        let current = current.map(|number| Cpu::new(number).unwrap());
        let cpus = balance(&current, &allowed.map(|list| CpuSet::parse(list).unwrap()));
        cpus.into_iter().map(Cpu::number).collect()
    }

    #[test]
    fn a_free_thread_makes_room_for_a_confined_one() {
        assert_eq!(balanced([0, 1, 2], ["1", "1-2", "0-2"]), [1, 2, 0]);
    }

    #[test]
    fn threads_share_evenly_and_then_stay() {
        assert_eq!(balanced([0, 1, 2, 3], ["0-1"; 4]), [0, 1, 0, 1]);
        assert_eq!(balanced([1, 0, 1, 0], ["0-1"; 4]), [1, 0, 1, 0]);
    }
}
