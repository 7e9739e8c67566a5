// SPDX-License-Identifier: GPL-2.0

//! Reads and writes `/sys/kernel/corral`.

use crate::settings::{can_be_automatic, is_cpu_list};
use corral::Device;
use corral_policy as policy;
use std::{
    fmt::Display,
    fs,
    io::{self, Write},
    path::Path,
    str::FromStr,
};

pub const ROOT: &str = "/sys/kernel/corral";

/// Opens the device, or returns `None` if the module is not loaded.
pub fn open_device() -> io::Result<Option<Device>> {
    match Device::open() {
        Ok(device) => Ok(Some(device)),
        Err(_) if !is_present() => Ok(None),
        Err(error) => Err(io::Error::other(format!(
            "the module is loaded, but /dev/corral cannot be opened: {error}; \
             in a container, pass the device in"
        ))),
    }
}

/// Whether `corral.ko` is loaded.
pub fn is_present() -> bool {
    Path::new(ROOT).exists()
}

/// The error for a failure to `action` a file.
fn explain(action: &str, file: &str, error: io::Error) -> io::Error {
    let hint = match error.kind() {
        io::ErrorKind::PermissionDenied => "; only root with CAP_SYS_ADMIN may, so use sudo",
        _ => "",
    };
    let message = format!("cannot {action} {ROOT}/{file}: {error}{hint}");
    io::Error::new(error.kind(), message)
}

/// The content of `file`, blanks included.
pub fn read_verbatim(file: &str) -> io::Result<String> {
    let bytes = fs::read(Path::new(ROOT).join(file));
    let bytes = bytes.map_err(|error| explain("read", file, error))?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

pub fn read<T: FromStr<Err: Display>>(file: &str) -> io::Result<T> {
    let invalid = |error: T::Err| io::Error::new(io::ErrorKind::InvalidData, error.to_string());
    let value = read_verbatim(file)?.trim().parse();
    value.map_err(|error| explain("read", file, invalid(error)))
}

/// What to write to a setting or parameter to give it the value that it has now.
pub fn read_setting(file: &str) -> io::Result<String> {
    if can_be_automatic(file) {
        read_verbatim(&format!("{file}_requested"))
    } else {
        read_verbatim(file)
    }
}

/// Whether two texts mean the same to `file`, as `0,1` and `0-1` do to a list of CPUs.
pub fn is_same_value(file: &str, one: &str, other: &str) -> bool {
    let (one, other) = (one.trim(), other.trim());
    match (policy::CpuSet::parse(one), policy::CpuSet::parse(other)) {
        (Ok(one), Ok(other)) if is_cpu_list(file) => one == other,
        _ => one == other,
    }
}

/// The error of a refused write has the kernel's reason, and the kind of its errno.
pub fn write(file: &str, value: impl Display) -> io::Result<()> {
    let opened = fs::File::options()
        .write(true)
        .open(Path::new(ROOT).join(file));
    let mut opened = opened.map_err(|error| explain("write", file, error))?;
    let value = value.to_string();
    // A write of no bytes would succeed without reaching Corral.
    let written = opened.write_all(if value.is_empty() { "\n" } else { &value }.as_bytes());
    written.map_err(|error| match read::<String>("last_error") {
        Ok(reason) => io::Error::new(error.kind(), reason),
        Err(_) => explain("write", file, error),
    })
}

/// The names of the active plugins.
pub fn plugins() -> io::Result<Vec<String>> {
    let names: String = read("plugin")?;
    let names = names.split_whitespace().filter(|&name| name != "none");
    Ok(names.map(String::from).collect())
}

/// The sorted names of the entries of `directory`.
pub fn list(directory: &str) -> io::Result<Vec<String>> {
    let entries = fs::read_dir(Path::new(ROOT).join(directory));
    let entries = entries.map_err(|error| explain("read", directory, error))?;
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

pub fn has_plugin(name: &str) -> bool {
    Path::new(ROOT).join("plugins").join(name).exists()
}

/// The names of the parameters of a loaded plugin.
pub fn parameters(plugin: &str) -> io::Result<Vec<String>> {
    let mut names = list(&format!("plugins/{plugin}"))?;
    names.retain(|name| name != "stats");
    Ok(names)
}
