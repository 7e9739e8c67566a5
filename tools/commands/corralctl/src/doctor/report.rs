// SPDX-License-Identifier: GPL-2.0

//! All that the doctor found, as text and as JSON.

use super::{
    advice::Advice,
    finding::{Finding, Status},
    selftest::Selftest,
    Hardware,
};
use corral_io::escape::printable;
use serde_json::{json, Value};

pub(super) struct Report {
    pub(super) checks: Vec<Finding>,
    pub(super) hardware: Hardware,
    pub(super) selftest: Option<Selftest>,
}

#[derive(Default)]
struct Page<'a> {
    lines: Vec<String>,
    last_cure: Option<&'a str>,
}

impl<'a> Page<'a> {
    fn heading(&mut self, title: &str) {
        self.lines.extend([String::new(), title.into()]);
    }

    /// A cure that the row above had too is not repeated.
    fn row(&mut self, status: &str, name: &str, detail: &str, cure: Option<&'a str>) {
        let row = format!("  {status:<12}{name:<22}{}", printable(detail));
        self.lines.push(row.trim_end().into());
        if let Some(text) = cure {
            let text = if cure == self.last_cure {
                "as above"
            } else {
                text
            };
            self.lines
                .push(format!("{:14}cure: {}", "", printable(text)));
        }
        self.last_cure = cure;
    }

    fn findings(&mut self, title: &str, findings: &'a [Finding]) {
        self.heading(title);
        for it in findings {
            self.row(it.status.name(), it.name, &it.detail, it.cure.as_deref());
        }
    }
}

impl Report {
    fn failures(&self) -> Vec<&str> {
        let tests = self.selftest.iter().flat_map(|it| &it.checks);
        let failed = self
            .checks
            .iter()
            .chain(tests)
            .filter(|it| it.status == Status::Failed);
        failed.map(|it| it.name).collect()
    }

    pub(super) fn is_ok(&self) -> bool {
        self.failures().is_empty()
    }

    pub(super) fn text(&self) -> String {
        let (mut page, advice) = (Page::default(), Advice::new(&self.hardware));
        page.findings("System", &self.checks);
        page.heading(match self.hardware.is_estimated {
            true => "Hardware (estimated, since only the loaded module can tell for sure)",
            false => "Hardware",
        });
        for it in &self.hardware.features {
            page.row(
                it.state,
                it.name,
                it.reason.as_deref().unwrap_or_default(),
                it.cure,
            );
        }
        page.heading("Plugins");
        for fit in &advice.fits {
            match fit.missing.join(" and ").as_str() {
                "" => page.row("usable", fit.plugin, "", None),
                missing => page.row("unusable", fit.plugin, &format!("needs {missing}"), None),
            }
        }
        if let Some(selftest) = &self.selftest {
            page.findings(
                &format!("Self-test ({})", selftest.evidence),
                &selftest.checks,
            );
        }

        page.heading(&advice.verdict());
        page.lines
            .extend(match self.failures().join(", ").as_str() {
                "" => {
                    (advice.plugin).map(|plugin| format!("To use it: sudo corralctl use {plugin}"))
                }
                failures => Some(format!("First see to what failed: {failures}.")),
            });
        page.lines[1..].join("\n")
    }

    pub(super) fn json(&self) -> Value {
        let advice = Advice::new(&self.hardware);
        let list = |findings: &[Finding]| Value::from_iter(findings.iter().map(Finding::json));
        let features = self.hardware.features.iter().map(|it| {
            (
                it.name,
                json!({"state": it.state, "reason": it.reason, "cure": it.cure}),
            )
        });
        let plugins = advice.fits.iter().map(
            |it| json!({"name": it.plugin, "usable": it.missing.is_empty(), "missing": it.missing}),
        );
        let selftest = self.selftest.as_ref();
        json!({
            "ok": self.is_ok(),
            "loaded": !self.hardware.is_estimated,
            "checks": list(&self.checks),
            "features": Value::from_iter(features),
            "plugins": Value::from_iter(plugins),
            "recommended": {"plugin": advice.plugin, "reason": advice.reason},
            "selftest": selftest.map(|it| json!({"evidence": it.evidence, "checks": list(&it.checks)})),
        })
    }
}
