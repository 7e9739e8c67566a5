// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Thread targets, so that a team as large as the machine does not crowd the other programs.

use corral_algorithms::core_assignment::Candidate;
use corral_policy::prelude::*;

/// Splits the CPUs that rigid applications leave among the malleable ones that are running. Each
/// keeps at least an even share of the machine. All that one user has made count as one, and
/// split its part. `candidates` are in order of application.
pub(super) fn set_targets(candidates: &[Candidate<'_>], view: &View, plan: &mut Plan) -> Result {
    // Each running application, and whether it takes a target.
    let (mut running, mut rigid_threads) = (List::new(), 0u32);
    for peers in candidates.chunk_by(|one, other| one.app.id == other.app.id) {
        // No target is lowered for threads that yield, since Linux holds those back by itself.
        let mut peers = peers.iter().filter(|peer| !peer.yields);
        let steady = peers.clone().filter(|peer| peer.is_steady).count() as u32;
        let is_real_time = peers.clone().all(|peer| !peer.thread.movable);
        let Some(&Candidate { app, .. }) = peers.next() else {
            continue;
        };
        if app.is_malleable() && !is_real_time {
            running.push((app, true))?;
        } else if steady > 0 {
            running.push((app, false))?;
            rigid_threads = rigid_threads.saturating_add(steady);
        }
    }
    if running.len() < 2 {
        return Ok(());
    }

    running.sort_by_key(|(app, _)| (app.user, app.id));
    let owners =
        || running.chunk_by(|(one, _), (other, _)| one.user.is_some() && one.user == other.user);
    let malleable = |apps: &[(&Application, bool)]| apps.iter().filter(|app| app.1).count() as u32;
    let sharers = || owners().filter(|apps| malleable(apps) > 0);
    let (cpus, sharer_count) = (view.cpus.count(), sharers().count() as u32);
    let owner_min = even_share(cpus, owners().count() as u32, u32::MAX);
    let mut targets = List::new();
    for (index, apps) in (0..).zip(sharers()) {
        let share = even_share(cpus.saturating_sub(rigid_threads), sharer_count, index);
        let min = even_share(owner_min, apps.len() as u32, u32::MAX);
        let count = malleable(apps);
        for (index, (app, _)) in (0..).zip(apps.iter().filter(|app| app.1)) {
            targets.push((app.id, even_share(share, count, index).max(min)))?;
        }
    }
    // A plan is quick to fill only in order of id.
    targets.sort_by_key(|&(id, _)| id);
    (targets.iter()).try_for_each(|&(id, threads)| plan.set_thread_target(id, threads))
}
