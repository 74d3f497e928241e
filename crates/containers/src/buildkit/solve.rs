//! What a request for a build needs.
//!
//! Without an entitlement, a build can at most reach the network. So that is what an option or a
//! field needs unless it is known to be harmless.

use reins_model::Grant;

use super::protobuf::{Field, encode, encode_pair, fields, last_text};
use crate::authorizer::Need;
use crate::decode::dockerfile::HARMLESS;
use crate::failure::Result;

/// The two services that take such a request. They number its fields differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Control,
    Gateway,
}

/// What a field of a `SolveRequest` is.
enum Meaning {
    Harmless,
    /// Steps that the client has put together itself.
    Steps,
    Frontend,
    Option,
    Entitlement,
    ExporterKind,
    ExporterOption,
    Exporter,
    Caches,
    CacheImport,
    Unknown,
}

impl Service {
    pub fn of_method(method: &str) -> Option<Self> {
        match method {
            "/moby.buildkit.v1.Control/Solve" => Some(Self::Control),
            "/moby.buildkit.v1.frontend.LLBBridge/Solve" => Some(Self::Gateway),
            _ => None,
        }
    }

    fn options_field(self) -> u64 {
        match self {
            Self::Control => 7,
            Self::Gateway => 3,
        }
    }

    fn meaning(self, number: u64) -> Meaning {
        match (self, number) {
            _ if number == self.options_field() => Meaning::Option,
            (Self::Control, 1 | 5 | 11 | 16) | (Self::Gateway, 5 | 6 | 10 | 14) => {
                Meaning::Harmless
            }
            (Self::Control, 2 | 10 | 12 | 15) | (Self::Gateway, 1 | 13 | 15) => Meaning::Steps,
            (Self::Control, 6) | (Self::Gateway, 2) => Meaning::Frontend,
            (Self::Control, 3) => Meaning::ExporterKind,
            (Self::Control, 4) => Meaning::ExporterOption,
            (Self::Control, 8) => Meaning::Caches,
            (Self::Control, 9) => Meaning::Entitlement,
            (Self::Control, 13) => Meaning::Exporter,
            (Self::Gateway, 12) => Meaning::CacheImport,
            _ => Meaning::Unknown,
        }
    }

    pub fn needs(self, message: &[u8]) -> Result<Vec<Need>> {
        let mut needs = Vec::new();
        for field in fields(message)? {
            if field.bytes.is_empty() && field.integer == 0 {
                continue;
            }
            match self.meaning(field.number) {
                Meaning::Harmless => {}
                Meaning::Frontend if field.bytes == b"dockerfile.v0" => {}
                Meaning::Frontend | Meaning::Steps => {
                    needs
                        .push(Need::new(Grant::Network, "its steps do not come from a Dockerfile"));
                }
                Meaning::Option => {
                    let (key, value) = field.entry()?;
                    needs.extend(need_of_option(&key, &value));
                }
                Meaning::Entitlement => needs.push(need_of_entitlement(&field.text())),
                Meaning::ExporterKind => needs.extend(need_of_exporter(&field.text(), &[])),
                Meaning::ExporterOption => {
                    needs.extend(need_of_exporter("image", &[field.entry()?]))
                }
                Meaning::Exporter => {
                    let (kind, options) = kind_and_options(field)?;
                    needs.extend(need_of_exporter(&kind, &options));
                }
                Meaning::Caches => needs.extend(needs_of_caches(field)?),
                Meaning::CacheImport => needs.extend(need_of_import(field)?),
                Meaning::Unknown => {
                    needs.push(Need::unknown(format!("Solve.{}", field.number)));
                }
            }
        }
        needs.dedup();
        Ok(needs)
    }

    pub fn asks_for_host_network(self, message: &[u8]) -> Result<bool> {
        let mut mode = String::new();
        for field in fields(message)?.iter().filter(|field| field.number == self.options_field()) {
            let (key, value) = field.entry()?;
            if key == "force-network-mode" {
                mode = value;
            }
        }
        Ok(mode == "host")
    }

    /// The request, with no network for its `RUN` steps. Of two entries in a map, the last counts.
    pub fn without_network(self, message: &[u8]) -> Vec<u8> {
        [message, &encode(self.options_field(), &encode_pair("force-network-mode", "none"))]
            .concat()
    }
}

pub fn need_of_option(key: &str, value: &str) -> Option<Need> {
    let names_frontend = key == "build-arg:BUILDKIT_SYNTAX" && !HARMLESS.has("frontend", value);
    // Only the first `=` may count as the end of the key.
    let option = format!("{}={}", key.replace('=', ""), value.replace('=', ""));
    if names_frontend || !HARMLESS.has("option", option) {
        return Some(Need::new(Grant::Network, format!("the build has the option {key}")));
    }
    None
}

fn need_of_entitlement(name: &str) -> Need {
    let grant = if name == "network.host" { Grant::HostNetwork } else { Grant::Privileged };
    Need::new(grant, format!("the build asks for {name}"))
}

pub fn need_of_exporter(kind: &str, options: &[(String, String)]) -> Option<Need> {
    if !HARMLESS.has("exporter", kind) {
        return Some(Need::unknown(format!("output={kind}")));
    }
    let pushes = options.iter().any(|(key, value)| key.starts_with("push") && value != "false");
    let name = options.iter().rfind(|(key, _)| key == "name").map_or("image", |(_, name)| name);
    pushes.then(|| Need::new(Grant::Push(name.to_owned()), "the build pushes its result"))
}

/// An exporter and a cache both have a kind and a map of options.
fn kind_and_options(field: Field<'_>) -> Result<(String, Vec<(String, String)>)> {
    let inner = fields(field.bytes)?;
    let options = inner.iter().filter(|field| field.number == 2).map(Field::entry);
    Ok((last_text(&inner, 1), options.collect::<Result<_>>()?))
}

fn needs_of_caches(caches: Field<'_>) -> Result<Vec<Need>> {
    const EXPORTS: u64 = 4;
    const IMPORTS: u64 = 5;
    let mut needs = Vec::new();
    for field in fields(caches.bytes)? {
        match field.number {
            IMPORTS => needs.extend(need_of_import(field)?),
            EXPORTS if HARMLESS.has("cache", kind_and_options(field)?.0) => {}
            _ => needs.push(Need::new(Grant::Push("cache".into()), "the build uploads its cache")),
        }
    }
    Ok(needs)
}

/// A cache from a registry is as good as a pull.
fn need_of_import(cache: Field<'_>) -> Result<Option<Need>> {
    let (kind, _) = kind_and_options(cache)?;
    let is_harmless = kind == "registry" || HARMLESS.has("cache", &kind);
    Ok((!is_harmless).then(|| Need::new(Grant::Network, format!("its cache comes from {kind}"))))
}
