// SPDX-License-Identifier: GPL-2.0

//! All that the doctor found, as text and as JSON.

use super::{
    advice::Recommendation, hardware::Feature, selftest::Selftest, Check, Hardware, Status,
};
use corral_control::builtin;
use corral_io::escape::printable;
use indexmap::IndexMap;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Report {
    /// No check has failed.
    pub(super) ok: bool,
    #[serde(skip)]
    failures: Vec<&'static str>,
    /// The module is loaded, so `features` is no estimate.
    loaded: bool,
    pub(super) checks: Vec<Check>,
    features: IndexMap<&'static str, Feature>,
    plugins: Vec<Plugin>,
    recommended: Recommendation,
    selftest: Option<Selftest>,
}

#[derive(Serialize)]
struct Plugin {
    name: &'static str,
    usable: bool,
    missing: Vec<&'static str>,
}

impl Report {
    pub(super) fn new(checks: Vec<Check>, hardware: Hardware, selftest: Option<Selftest>) -> Self {
        let plugins = builtin::all().into_iter().map(|plugin| {
            let missing = hardware.missing_for(plugin.name);
            Plugin {
                name: plugin.name,
                usable: missing.is_empty(),
                missing,
            }
        });
        let tests = selftest.iter().flat_map(|selftest| &selftest.checks);
        let all = checks.iter().chain(tests);
        let failed = all.filter(|check| check.finding.status == Status::Failed);
        let failures = Vec::from_iter(failed.map(|check| check.name));
        Self {
            ok: failures.is_empty(),
            failures,
            loaded: !hardware.is_estimated,
            checks,
            plugins: plugins.collect(),
            recommended: Recommendation::new(&hardware),
            features: hardware.features,
            selftest,
        }
    }

    pub(super) fn text(&self) -> String {
        let mut page = Page::default();
        page.checks("System", &self.checks);
        page.heading(if self.loaded {
            "Hardware"
        } else {
            "Hardware (estimated, since only the loaded module can tell for sure)"
        });
        for (name, feature) in &self.features {
            let reason = feature.reason.as_deref().unwrap_or_default();
            page.row(feature.state, name, reason, feature.cure);
        }
        page.heading("Plugins");
        for plugin in &self.plugins {
            match plugin.missing.join(" and ").as_str() {
                "" => page.row("usable", plugin.name, "", None),
                missing => page.row("unusable", plugin.name, &format!("needs {missing}"), None),
            }
        }
        if let Some(selftest) = &self.selftest {
            page.checks(
                &format!("Self-test ({})", selftest.evidence),
                &selftest.checks,
            );
            if let Some(file) = &selftest.file {
                page.heading(&format!(
                    "The report, which names no host or user, is in {file}."
                ));
            }
        }

        page.heading(&self.recommended.sentence());
        if !self.ok {
            page.text += &format!("\nFirst see to what failed: {}.", self.failures.join(", "));
        } else if let Some(plugin) = self.recommended.plugin {
            page.text += &format!("\nTo use it: sudo corralctl use {plugin}");
        }
        page.text.trim_start().into()
    }
}

#[derive(Default)]
struct Page<'a> {
    text: String,
    last_cure: Option<&'a str>,
}

impl<'a> Page<'a> {
    fn heading(&mut self, title: &str) {
        self.text.extend(["\n\n", title]);
    }

    /// A cure that the row above had too is not repeated.
    fn row(&mut self, status: &str, name: &str, detail: &str, cure: Option<&'a str>) {
        self.text += format!("\n  {status:<12}{name:<22}{}", printable(detail)).trim_end();
        if let Some(text) = cure {
            let is_repeated = cure == self.last_cure;
            let text = if is_repeated { "as above" } else { text };
            self.text += &format!("\n{:14}cure: {}", "", printable(text));
        }
        self.last_cure = cure;
    }

    fn checks(&mut self, title: &str, checks: &'a [Check]) {
        self.heading(title);
        for Check { name, finding } in checks {
            let status = format!("{:?}", finding.status).to_lowercase();
            self.row(&status, name, &finding.detail, finding.cure.as_deref());
        }
    }
}
