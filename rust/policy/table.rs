// SPDX-License-Identifier: GPL-2.0 OR MIT

//! State that a policy keeps for each thread, application, group or cache.

use crate::{ApplicationId, CacheId, Error, GroupId, List, Result, ThreadId, View};
use core::iter;

/// A `V` for each id. Values start as `V::default()` and are dropped by `refresh` once their
/// subject has left the view.
#[derive(Debug)]
pub struct Table<K, V> {
    /// In order of id.
    entries: List<(K, V)>,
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
        let index = self
            .entries
            .binary_search_by_key(&id, |(key, _)| *key)
            .ok()?;
        self.entries.get_mut(index).map(|(_, value)| value)
    }

    /// The value for `id`, which is created if it is missing.
    pub fn entry(&mut self, id: K) -> Result<&mut V> {
        entry(&mut self.entries, id)
    }

    /// Every value, in order of id.
    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.entries.iter()
    }

    /// The `ids` are distinct and in any order. Only those that are new get sorted.
    fn match_ids(&mut self, ids: impl Iterator<Item = K>) -> Result {
        let mut stays = List::collect(iter::repeat_n(false, self.entries.len()))?;
        let mut new = List::new();
        for id in ids {
            let index = self.entries.binary_search_by_key(&id, |(key, _)| *key);
            match index.ok().and_then(|index| stays.get_mut(index)) {
                Some(stays) => *stays = true,
                None => new.push(id)?,
            }
        }
        if stays.contains(&false) {
            let mut stays = stays.iter();
            self.entries.retain(|_| stays.next() == Some(&true));
        }
        if new.is_empty() {
            return Ok(());
        }
        new.sort_by_key(|id| *id);
        self.entries.reserve(new.len())?;
        for &id in &new {
            self.entries.push((id, V::default()))?;
        }
        // Ids grow, so this seldom has anything to do.
        self.entries.sort_by_key(|(id, _)| *id);
        Ok(())
    }
}

impl<V: Default> PerThread<V> {
    /// Leaves exactly one value for each thread of `view`.
    pub fn refresh(&mut self, view: &View) -> Result {
        self.match_ids(view.threads().map(|thread| thread.id))
    }
}

impl<V: Default> PerApplication<V> {
    /// Leaves exactly one value for each application of `view`.
    pub fn refresh(&mut self, view: &View) -> Result {
        self.match_ids(view.applications.iter().map(|app| app.id))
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
