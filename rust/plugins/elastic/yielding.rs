// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Step 3: has the borrowers yield to the lenders, which covers the time between two decisions.
//!
//! While there are lenders, a borrower is also made `SCHED_IDLE`. Linux then takes its CPUs for idle
//! when one wakes, and so puts no two on one CPU. It does the same for the borrower's own threads,
//! which is a loss for nothing where there is no lender.

use crate::{claim::Claim, unmanaged::Unmanaged};
use corral_algorithms::competitors::Competitors;
use corral_policy::{prelude::*, Priority, Role};

/// Nobody yields to a task that one of the `borrowers` outranks, or loses its priority beside one.
pub(super) fn publish(
    view: &View,
    rigid: &[Claim<'_>],
    borrowers: &[Claim<'_>],
    unmanaged: &Unmanaged,
    plan: &mut Plan,
) -> Result {
    // A borrower that has fallen silent has cores reserved, but no right to those of a lender.
    for claim in rigid
        .iter()
        .filter(|claim| claim.app.role == Role::Borrower)
    {
        plan.yield_to(claim.app.id, Lenders::Managed)?;
    }
    if borrowers.is_empty() {
        return Ok(());
    }
    let (mut borrowing, mut outranked) = (Competitors::new(view)?, Competitors::new(view)?);
    borrowers
        .iter()
        .for_each(|claim| borrowing.add(claim.priority));
    let mut lenders = view.applications.len().saturating_sub(borrowers.len());
    for claim in rigid {
        let mut has_precedence = claim.app.awake_threads().is_empty();
        for thread in claim.app.awake_threads() {
            if borrowing.outrank(thread.priority) {
                plan.set_precedence(thread.id, false)?;
                outranked.add(thread.priority);
            } else {
                has_precedence = true;
            }
        }
        lenders = lenders.saturating_sub((!has_precedence).into());
    }
    let others = borrowers.iter().map(|claim| claim.priority);
    for priority in others.chain(unmanaged.outranked.iter().copied()) {
        if borrowing.outrank(priority) {
            outranked.add(priority);
        }
    }

    let has_lenders = lenders > 0 || unmanaged.is_sustained();
    for claim in borrowers {
        let (id, mut attr) = (claim.app.id, SchedAttr::NONE);
        if claim.has_deadline || unmanaged.competes_with(claim) {
            plan.yield_to(id, Lenders::Managed)?;
        } else {
            plan.yield_to(id, Lenders::All)?;
            // A class counts only against the tasks in or below a thread's own cgroup.
            if has_lenders && outranked.threads_below(cgroup_index(view, claim.priority)) == 0 {
                attr = SchedAttr::IDLE;
            }
        }
        attr.slice_ns = claim.slice_ns;
        if attr != SchedAttr::NONE {
            plan.set_priority(id, attr)?;
        }
    }
    Ok(())
}

/// As [`Competitors::threads_below`] takes it.
fn cgroup_index(view: &View, priority: Priority) -> usize {
    let index = priority.cgroup.and_then(|id| view.cgroup_index(id));
    index.unwrap_or(view.cgroups.len())
}
