//! The variables that the run's command is given.

use std::ffi::{OsStr, OsString};

pub type Environment = Vec<(OsString, OsString)>;

pub fn variable<'a>(environment: &'a Environment, name: &str) -> Option<&'a OsStr> {
    environment.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_os_str())
}

pub fn set_variable(environment: &mut Environment, name: OsString, value: OsString) {
    environment.retain(|(known, _)| *known != name);
    environment.push((name, value));
}
