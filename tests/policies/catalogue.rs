// SPDX-License-Identifier: GPL-2.0

//! The catalogue against `rust/plugins`, which Kbuild and the packages go by.

use corral_plugins::{Entry, FromPolicy};
use corral_policy::Policy;
use std::{any::type_name, fs};

/// A plugin's name, and the crate of its policy.
struct Listed(&'static str, &'static str);

impl FromPolicy for Listed {
    fn from_policy<P: Policy>(entry: Entry) -> Self {
        Self(entry.name, type_name::<P>().split("::").next().unwrap())
    }
}

#[test]
fn each_folder_is_listed_once_with_its_own_policy() {
    let folders = fs::read_dir("../../../rust/plugins").unwrap();
    let mut folders = Vec::from_iter(folders.map(|folder| folder.unwrap().file_name()));
    let mut names = Vec::new();
    for Listed(name, crate_name) in corral_plugins::all() {
        assert_eq!(crate_name, format!("corral_{name}"));
        names.push(name);
    }
    folders.sort();
    names.sort();
    assert_eq!(folders, names);
}
