//! Numbers of bytes, as a policy spells them.

use serde::Deserialize;

/// A number of bytes, written as `4096`, `200MB` or `1.5GiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Scalar")]
pub struct Size(pub u64);

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Scalar {
    Switch(bool),
    Number(f64),
    Text(String),
}

impl TryFrom<Scalar> for Size {
    type Error = String;

    fn try_from(scalar: Scalar) -> Result<Self, String> {
        match scalar {
            Scalar::Switch(switch) => switch.to_string().parse(),
            Scalar::Number(number) => number.to_string().parse(),
            Scalar::Text(text) => text.parse(),
        }
    }
}

impl std::str::FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = unit.to_ascii_lowercase();
        match (number.trim().parse::<f64>(), bytes_per(&unit)) {
            (Ok(number), Some(scale)) if number >= 0.0 => Ok(Self((number * scale) as u64)),
            _ => Err(format!("`{text}` is not a size such as 200MiB")),
        }
    }
}

/// `kb` is 1000 bytes, while `k` and `kib` are 1024.
fn bytes_per(unit: &str) -> Option<f64> {
    for (power, prefix) in (0..).zip(["", "k", "m", "g", "t"]) {
        match unit.strip_prefix(prefix) {
            Some("b") => return Some(1000f64.powi(power)),
            Some("" | "ib") => return Some(1024f64.powi(power)),
            _ => {}
        }
    }
    None
}

impl std::fmt::Display for Size {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.0.max(1).ilog2() / 10).min(4) {
            0 => write!(out, "{} bytes", self.0),
            power => write!(
                out,
                "{:.1} {}iB",
                self.0 as f64 / 1024f64.powi(power as i32),
                b" KMGT"[power as usize] as char
            ),
        }
    }
}
