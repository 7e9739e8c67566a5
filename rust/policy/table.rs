// SPDX-License-Identifier: GPL-2.0 OR MIT

//! State that a policy keeps for each thread, application, group or cache.

use crate::{list::swap, ApplicationId, CacheId, Error, GroupId, List, Result, ThreadId, View};
use core::iter;

/// The work that `refresh_awake` may do between two full refreshes, however small the table is.
const MIN_WORK_BETWEEN_REFRESHES: usize = 1024;

/// A `V` for each id. Values start as `V::default()` and are dropped by `refresh` once their
/// subject has left the view.
///
/// `refresh` visits every sleeper. To pay only for what is awake, call `refresh_awake` instead.
#[derive(Debug)]
pub struct Table<K, V> {
    /// In order of id.
    entries: List<(K, V)>,
    /// The number of entries after the last full refresh.
    refreshed_len: usize,
    /// The calls of `refresh_awake` since then, plus the entries that they added or shifted.
    work: usize,
}

/// A `V` for each thread.
pub type PerThread<V> = Table<ThreadId, V>;
/// A `V` for each application.
pub type PerApplication<V> = Table<ApplicationId, V>;
/// A `V` for each group.
pub type PerGroup<V> = Table<GroupId, V>;
/// A `V` for each cache.
pub type PerCache<V> = Table<CacheId, V>;

impl<K: Ord + Copy, V: Default> Table<K, V> {
    /// The value for `id`, if it has one.
    pub fn get(&self, id: K) -> Option<&V> {
        find(&self.entries, id)
    }

    /// The same, to change it.
    pub fn get_mut(&mut self, id: K) -> Option<&mut V> {
        let index = self.index_of(id)?;
        self.entries.get_mut(index).map(|(_, value)| value)
    }

    /// The value for `id`, which is created if it is missing.
    pub fn entry(&mut self, id: K) -> Result<&mut V> {
        entry(&mut self.entries, id)
    }

    /// Every value, in order of id. That includes those of sleepers.
    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.entries.iter()
    }

    /// Leaves one value for each of `ids`, which are distinct and in any order.
    fn match_ids(&mut self, ids: impl Iterator<Item = K>) -> Result {
        let mut stays = List::collect(iter::repeat_n(false, self.entries.len()))?;
        let mut new = List::new();
        for id in ids {
            match self.index_of(id).and_then(|index| stays.get_mut(index)) {
                Some(stays) => *stays = true,
                None => new.push(id)?,
            }
        }
        if stays.contains(&false) {
            let mut stays = stays.iter();
            self.entries.retain(|_| stays.next() == Some(&true));
        }
        self.insert_all(new)?;
        (self.refreshed_len, self.work) = (self.entries.len(), 0);
        Ok(())
    }

    /// Adds a value for each of `ids` that has none.
    fn add_ids(&mut self, ids: impl Iterator<Item = K>) -> Result {
        let mut new = List::new();
        for id in ids {
            if self.index_of(id).is_none() {
                new.push(id)?;
            }
        }
        self.work = self.work.saturating_add(1);
        self.insert_all(new)
    }

    /// Merges from the end. Ids grow, so that seldom shifts an entry.
    fn insert_all(&mut self, mut new: List<K>) -> Result {
        new.sort_by_key(|id| *id);
        let Some(&first) = new.first() else {
            return Ok(());
        };
        let start = self.entries.partition_point(|(id, _)| *id < first);
        let mut unmerged = self.entries.len();
        self.entries.reserve(new.len())?;
        for &id in &new {
            self.entries.push((id, V::default()))?;
        }
        // The new values lie between `unmerged` and `index`. They are alike, so any takes any id.
        for index in (start..self.entries.len()).rev() {
            let last = unmerged.checked_sub(1);
            match (last.and_then(|last| self.entries.get(last)), new.last()) {
                (Some((old, _)), Some(id)) if old > id => {
                    unmerged = unmerged.saturating_sub(1);
                    swap(&mut self.entries, unmerged, index);
                }
                _ => {
                    if let Some((entry, id)) = self.entries.get_mut(index).zip(new.pop()) {
                        entry.0 = id;
                    }
                }
            }
            self.work = self.work.saturating_add(1);
        }
        Ok(())
    }

    /// Whether `refresh_awake` has done as much work as a full refresh takes. Only that finds the
    /// subjects that have ended. It also adds the sleepers, which then shift nothing as they wake.
    fn is_refresh_due(&self, view: &View) -> bool {
        let cost = self.refreshed_len.max(view.applications.len());
        !view.has_sleepers() || self.work >= cost.max(MIN_WORK_BETWEEN_REFRESHES)
    }

    fn index_of(&self, id: K) -> Option<usize> {
        self.entries.binary_search_by_key(&id, |(key, _)| *key).ok()
    }
}

impl<V: Default> PerThread<V> {
    /// Leaves exactly one value for each thread of `view`.
    pub fn refresh(&mut self, view: &View) -> Result {
        self.match_ids(view.threads().map(|thread| thread.id))
    }

    /// Gives each thread that is awake a value. Sleepers keep theirs, and those of threads that
    /// have ended are dropped by some later call. On average it costs nothing for a sleeper.
    pub fn refresh_awake(&mut self, view: &View) -> Result {
        if self.is_refresh_due(view) {
            return self.refresh(view);
        }
        self.add_ids(view.awake_threads().map(|thread| thread.id))
    }
}

impl<V: Default> PerApplication<V> {
    /// Leaves exactly one value for each application of `view`.
    pub fn refresh(&mut self, view: &View) -> Result {
        self.match_ids(view.applications.iter().map(|app| app.id))
    }

    /// As [`PerThread::refresh_awake`], for applications.
    pub fn refresh_awake(&mut self, view: &View) -> Result {
        if self.is_refresh_due(view) {
            return self.refresh(view);
        }
        self.add_ids(view.awake_applications().map(|app| app.id))
    }
}

impl<V: Default> PerGroup<V> {
    /// Leaves exactly one value for each group of `view`.
    pub fn refresh(&mut self, view: &View) -> Result {
        self.match_ids(view.groups.iter().map(|group| group.id))
    }
}

impl<V: Default> PerCache<V> {
    /// Leaves exactly one value for each cache of `view`.
    pub fn refresh(&mut self, view: &View) -> Result {
        self.match_ids(view.caches.iter().map(|cache| cache.id))
    }
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self {
            entries: List::new(),
            refreshed_len: 0,
            work: 0,
        }
    }
}

/// The value for `key` in a list that is in order of key, as those of a view and a plan are.
pub fn find<K: Ord + Copy, V>(sorted: &[(K, V)], key: K) -> Option<&V> {
    let index = sorted.binary_search_by_key(&key, |(key, _)| *key).ok()?;
    sorted.get(index).map(|(_, value)| value)
}

pub(crate) fn entry<K: Ord + Copy, V: Default>(
    sorted: &mut List<(K, V)>,
    key: K,
) -> Result<&mut V> {
    let index = match sorted.binary_search_by_key(&key, |(key, _)| *key) {
        Ok(index) => index,
        Err(index) => sorted.insert(index, (key, V::default())).map(|()| index)?,
    };
    let (_, value) = sorted.get_mut(index).ok_or(Error::OutOfMemory)?;
    Ok(value)
}
