// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The model file, as `Documentation/plugins/hybrid.rst` describes it.

use super::{Feature, Model, Regression, Step};
use core::fmt::{self, Write};
use corral_policy::{parameters::parse_number, CoreType, Error, Fixed, Flaw};

const MAGIC: &str = "corral-speedup-model";
const VERSION: &str = "1";
/// Numbers have at most this many digits on each side of the point.
const DIGITS: usize = 4;
const SCALE: u64 = 10_000;

enum Entry {
    Base(CoreType, Fixed),
    Step(CoreType, Step),
}

impl Model {
    /// Says what is wrong with `text` as a model file. It allocates nothing.
    pub fn check(text: &str) -> Result<(), Flaw> {
        read(text, &mut |_| {})
    }

    /// Reads a model file. Use [`Model::check`] to learn the line of a flaw.
    pub fn parse(text: &str) -> corral_policy::Result<Self> {
        let (mut model, mut stored) = (Self::default(), Ok(()));
        let outcome = read(text, &mut |entry| match entry {
            Entry::Base(CoreType::Big, base) => model.big.base = base,
            Entry::Base(CoreType::Small, base) => model.small.base = base,
            Entry::Step(CoreType::Big, step) => stored = stored.and(model.big.steps.push(step)),
            Entry::Step(CoreType::Small, step) => stored = stored.and(model.small.steps.push(step)),
        });
        outcome.map_err(|flaw| Error::Other(flaw.reason))?;
        stored.map(|()| model)
    }
}

/// The part of the file that the last line belongs to.
#[derive(Clone, Copy)]
enum Part {
    Start,
    Header,
    Regression(CoreType, usize),
    End,
}

fn read(text: &str, take: &mut dyn FnMut(Entry)) -> Result<(), Flaw> {
    let (mut part, mut checksum, mut last_line) = (Part::Start, Checksum::new(), 1);
    for (line, content) in (1..).zip(text.lines()) {
        let mut words = content.split_ascii_whitespace();
        let words = [(); 4].map(|()| words.next());
        if words[0].is_some() {
            part = advance(part, words, &checksum, take).map_err(|reason| Flaw { line, reason })?;
            checksum.add(content);
            checksum.add("\n");
            last_line = line;
        }
    }
    match part {
        Part::End => Ok(()),
        _ => Err(Flaw {
            line: last_line,
            reason: "the model ends before its checksum; write it whole, in one write",
        }),
    }
}

fn advance(
    part: Part,
    words: [Option<&str>; 4],
    checksum: &Checksum,
    take: &mut dyn FnMut(Entry),
) -> Result<Part, &'static str> {
    let mut begin = |core_type, base| {
        take(Entry::Base(core_type, number(base)?));
        Ok(Part::Regression(core_type, 0))
    };
    match (part, words) {
        (Part::Start, [Some(MAGIC), Some(VERSION), None, _]) => Ok(Part::Header),
        (Part::Start, [Some(MAGIC), ..]) => Err("this Corral reads only version 1 of the format"),
        (Part::Start, _) => Err("a model starts with corral-speedup-model and its version"),
        (Part::Header, [Some("big"), Some(base), None, _]) => begin(CoreType::Big, base),
        (Part::Header, _) => Err("expected big and a number"),
        (Part::Regression(CoreType::Big, _), [Some("small"), Some(base), None, _]) => {
            begin(CoreType::Small, base)
        }
        (Part::Regression(CoreType::Big, _), [Some("checksum"), ..]) => {
            Err("the part for small cores is missing")
        }
        (Part::Regression(..), [Some("checksum"), Some(given), None, _]) => {
            let is_intact = given == "none" || parse_number(given) == Some(checksum.hash.into());
            let damaged = "the checksum does not match, so the model is damaged";
            is_intact.then_some(Part::End).ok_or(damaged)
        }
        (Part::Regression(_, Regression::MAX_STEPS..), _) => {
            Err("a type of core has more than 48 steps")
        }
        (Part::Regression(core_type, steps), [Some(name), Some(threshold), Some(rise), None]) => {
            let step = Step {
                feature: Feature::named(name).ok_or("there is no feature of this name")?,
                threshold: number(threshold)?,
                rise: number(rise)?,
            };
            take(Entry::Step(core_type, step));
            Ok(Part::Regression(core_type, steps.saturating_add(1)))
        }
        (Part::Regression(..), _) => Err("expected a feature, a threshold and a rise"),
        (Part::End, _) => Err("there is text after the checksum"),
    }
}

fn number(text: &str) -> Result<Fixed, &'static str> {
    let unsigned = text.strip_prefix('-');
    let digits = unsigned.unwrap_or(text);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
    let short = |digits: &str| {
        let value = parse_number(digits).filter(|_| digits.len() <= DIGITS);
        value.ok_or("expected a decimal number with at most 4 digits on each side of the point")
    };
    let size = Fixed::whole(short(whole)? as u32)
        + Fixed::ratio(
            short(fraction)?,
            10u64.saturating_pow(fraction.len() as u32),
        );
    Ok(unsigned.map_or(size, |_| Fixed::ZERO - size))
}

struct Decimal(Fixed);

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < Fixed::ZERO { "-" } else { "" };
        let steps = (self.0.abs() + Fixed::ratio(1, 2 * SCALE)).of(SCALE);
        let steps = steps.min(SCALE * SCALE - 1);
        write!(f, "{sign}{}.{:04}", steps / SCALE, steps % SCALE)
    }
}

/// FNV-1a over the words, with a space between any two, so that the kind of blank is free.
struct Checksum {
    hash: u32,
    after_blank: bool,
}

impl Checksum {
    fn new() -> Self {
        Self {
            hash: 0x811c_9dc5,
            after_blank: true,
        }
    }

    fn add(&mut self, text: &str) {
        for byte in text.bytes() {
            let is_blank = byte.is_ascii_whitespace();
            if !(core::mem::replace(&mut self.after_blank, is_blank) && is_blank) {
                let byte = if is_blank { b' ' } else { byte };
                self.hash = (self.hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
            }
        }
    }
}

impl Write for Checksum {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.add(text);
        Ok(())
    }
}

fn write_body(model: &Model, out: &mut dyn Write) -> fmt::Result {
    writeln!(out, "{MAGIC} {VERSION}")?;
    for (name, regression) in [("big", &model.big), ("small", &model.small)] {
        writeln!(out, "{name} {}", Decimal(regression.base))?;
        for step in &regression.steps {
            let (threshold, rise) = (Decimal(step.threshold), Decimal(step.rise));
            writeln!(out, "{} {threshold} {rise}", step.feature.name())?;
        }
    }
    Ok(())
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut checksum = Checksum::new();
        write_body(self, &mut checksum)?;
        write_body(self, f)?;
        writeln!(f, "checksum {}", checksum.hash)
    }
}
