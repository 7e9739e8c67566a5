// SPDX-License-Identifier: GPL-2.0

//! Reads and writes `/sys/kernel/corral`.

use corral::{CpuSet, Device};
use std::{
    fmt::Display,
    fs,
    io::{self, Write},
    path::Path,
    str::FromStr,
};

pub(crate) const ROOT: &str = "/sys/kernel/corral";

/// Cores that are handed out together.
pub(crate) struct Group {
    pub(crate) id: u32,
    pub(crate) cpus: CpuSet,
    pub(crate) core_type: String,
    pub(crate) node: Option<u32>,
    pub(crate) socket: Option<u32>,
    pub(crate) cache: Option<u32>,
}

/// Opens the device, or returns `None` if the module is not loaded.
pub(crate) fn open_device() -> io::Result<Option<Device>> {
    match Device::open() {
        Ok(device) => Ok(Some(device)),
        Err(_) if !Path::new(ROOT).exists() => Ok(None),
        Err(error) => Err(io::Error::other(format!(
            "the module is loaded, but /dev/corral cannot be opened: {error}; \
             in a container, pass the device in"
        ))),
    }
}

fn explain(file: &str, kind: io::ErrorKind, reason: impl Display) -> io::Error {
    io::Error::new(kind, format!("cannot read {ROOT}/{file}: {reason}"))
}

pub(crate) fn read<T: FromStr<Err: Display>>(file: &str) -> io::Result<T> {
    let bytes = fs::read(Path::new(ROOT).join(file));
    let bytes = bytes.map_err(|error| explain(file, error.kind(), error))?;
    let value = String::from_utf8_lossy(&bytes).trim().parse();
    value.map_err(|error| explain(file, io::ErrorKind::InvalidData, error))
}

/// The error of a refused write has the kernel's reason.
pub(crate) fn write(file: &str, value: impl Display) -> io::Result<()> {
    let opened = fs::OpenOptions::new()
        .write(true)
        .open(Path::new(ROOT).join(file));
    let mut opened =
        opened.map_err(|it| io::Error::other(format!("cannot write {ROOT}/{file}: {it}")))?;
    let written = opened.write_all(value.to_string().as_bytes());
    written.map_err(|error| read::<String>("last_error").map_or(error, io::Error::other))
}

/// The names of the active plugins.
pub(crate) fn plugins() -> io::Result<Vec<String>> {
    let names: String = read("plugin")?;
    let names = names.split_whitespace().filter(|&name| name != "none");
    Ok(names.map(String::from).collect())
}

pub(crate) fn groups() -> io::Result<Vec<Group>> {
    let entries = fs::read_dir(Path::new(ROOT).join("groups"));
    let mut groups = Vec::new();
    for entry in entries.map_err(|error| explain("groups", error.kind(), error))? {
        let Ok(id) = entry?.file_name().to_string_lossy().parse() else {
            continue;
        };
        match group(id) {
            Ok(group) => groups.push(group),
            // Hotplug or a write to `group_by` has just removed it.
            Err(_) if !Path::new(&format!("{ROOT}/groups/{id}")).exists() => {}
            Err(error) => return Err(error),
        }
    }
    groups.sort_by_key(|group| group.id);
    Ok(groups)
}

fn group(id: u32) -> io::Result<Group> {
    let file = |name| format!("groups/{id}/{name}");
    // A group that spans several of these has no number for it.
    let number = |name| read::<String>(&file(name)).map(|text| text.parse().ok());
    Ok(Group {
        id,
        cpus: read(&file("cpus"))?,
        core_type: read(&file("core_type"))?,
        node: number("node")?,
        socket: number("socket")?,
        cache: number("cache")?,
    })
}
