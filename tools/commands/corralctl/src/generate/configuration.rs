// SPDX-License-Identifier: GPL-2.0

//! corral.toml(5), from the tables that the file is checked against.

use super::{verbatim, DATE, MANUAL, SOURCE};
use crate::config::DEFAULT_PATH;
use clap_mangen::roff::{bold, roman, Roff};
use corral_control::{
    builtin,
    settings::{self, Setting, Values},
};
use corral_policy::parameters::Kind;

const DESCRIPTION: [&str; 3] = [
    "corralctl apply makes the machine as this TOML file says, and corral.service does that at \
     boot. Keys are named as the files in /sys/kernel/corral. corralctl config prints what is in \
     force, in this format.",
    "All that the file leaves out goes back to its default, and the rules that an earlier file had \
     and this one lacks are removed. Rules that were made by hand or for jobs stay. A file that \
     sets nothing loads no module.",
    "A wrong key or value is refused with its line, and the machine stays as it was. The file is \
     UTF-8 text of at most 1 MiB.",
];
const EXAMPLE: &str = r#"version = 1
plugin = ["elastic"]
attach = ["db.service", "machine.slice/*"]
borrow = ["backup.service"]
self_attach = true

[plugins.elastic]
max_threads = 6"#;

pub(super) fn page() -> Roff {
    let mut page = Roff::new();
    page.control("TH", ["CORRAL.TOML", "5", DATE, SOURCE, MANUAL]);
    let summary = "corral.toml - Corral's plugins, rules and settings";
    page.control("SH", ["NAME"]).text([roman(summary)]);
    page.control("SH", ["SYNOPSIS"]).text([roman(DEFAULT_PATH)]);
    let [first, others @ ..] = DESCRIPTION;
    page.control("SH", ["DESCRIPTION"]).text([roman(first)]);
    for paragraph in others {
        page.control("PP", []).text([roman(paragraph)]);
    }

    page.control("SH", ["KEYS"]);
    let mut key = |name, meaning| item(&mut page, name, meaning);
    let meaning = "The version of the format: 1, which is also the default.";
    key("version", meaning);
    let meaning = "The active plugin, or a list of plugins that own different resources. Their \
                   modules are loaded. Default: none.";
    key("plugin", meaning);
    let meaning = "A list of systemd units and of cgroups by their path from /, each of which is \
                   one application. With /* at its end, each of its children is one. A unit must \
                   be known to systemd; a cgroup need not exist yet.";
    key("attach", meaning);
    let meaning = "The same for borrowers, which run on the cores that other programs leave.";
    key("borrow", meaning);
    let meaning = "The same for what is never managed. The three lists have at most 1024 entries \
                   together.";
    key("exclude", meaning);
    for setting in &settings::ALL {
        describe(&mut page, setting);
    }
    let meaning = "The machine for which corralctl config has saved peak_mbps. Any other machine \
                   measures its own. Default: empty, for any machine.";
    item(&mut page, "peak_machine", meaning);

    page.control("SH", ["PARAMETERS"]).text([roman(
        "A plugin's table loads it, whether it is active or not. Its page in Corral's manual says \
         what each parameter means.",
    )]);
    for plugin in builtin::all() {
        page.control("SS", [&*format!("[plugins.{}]", plugin.name)]);
        for parameter in &plugin.parameters {
            describe(&mut page, parameter);
        }
    }

    verbatim(page.control("SH", ["EXAMPLES"]), EXAMPLE);
    let others = "corralctl(1), corralctl-apply(1), corralctl-config(1)";
    page.control("SH", ["SEE ALSO"]).text([roman(others)]);
    page
}

fn item(page: &mut Roff, key: &str, text: &str) {
    page.control("TP", []).text([bold(key)]).text([roman(text)]);
}

fn describe(page: &mut Roff, setting: &Setting) {
    let default = match (setting.values, &*setting.default) {
        (Values::Of(Kind::Flag), "0") => "false",
        (Values::Of(Kind::Flag), _) => "true",
        (_, default) => default,
    };
    let (meaning, values) = (setting.meaning, setting.values.in_toml());
    let text = format!("{meaning} It is {values}. Default: {default}.");
    item(page, setting.name, text.trim_start());
}
