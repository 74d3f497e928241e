//! Checks a request's JSON against the fields that are known, in fields.txt.
//!
//! The engine ignores the case of keys, and takes the last of several. So each key is given its
//! one true spelling here, and the engine gets only the result.

use std::collections::HashMap;
use std::sync::LazyLock;

use reins_model::table::{self, Row};
use reins_model::{Grant, text, wildcard};
use serde_json::{Map, Value};

use super::json::is_unset;
use crate::authorizer::Need;
use crate::failure::{Failure, Result};

const MAX_SHOWN_VALUE: usize = 80;

/// An object, and the name of one of its fields in lower case.
type Key = (&'static str, String);

/// Each field's true name, and its row.
static FIELDS: LazyLock<HashMap<Key, (&str, Row)>> = LazyLock::new(|| {
    let mut fields = HashMap::new();
    for row in table::rows(include_str!("../../data/fields.txt")) {
        for name in row.words(2) {
            fields.insert((row.class(), name.to_ascii_lowercase()), (name, row));
        }
    }
    fields
});

/// Returns `value`, which is an `object` of the table, as the engine is to get it.
pub fn check(object: &'static str, value: Value, needs: &mut Vec<Need>) -> Result<Value> {
    let mut checked = Map::new();
    for (key, value) in entries(object, value)? {
        // To the engine, some other letters are the same as `k` and `s`.
        if !key.is_ascii() {
            return Err(Failure::invalid(format!("the name of the field {key} is not ASCII")));
        }
        match FIELDS.get(&(object, key.to_ascii_lowercase())) {
            Some(&(name, row)) => {
                checked.insert(name.to_owned(), check_field(name, row, value, needs)?);
            }
            None if is_unset(&value) => {}
            None => {
                needs.push(Need::unknown(key.as_str()));
                checked.insert(key, value);
            }
        }
    }
    Ok(checked.into())
}

fn entries(object: &str, value: Value) -> Result<Map<String, Value>> {
    match value {
        Value::Object(entries) => Ok(entries),
        Value::Null => Ok(Map::new()),
        _ => Err(Failure::invalid(format!("expected an object for the {object}"))),
    }
}

fn check_field(name: &str, row: Row, value: Value, needs: &mut Vec<Need>) -> Result<Value> {
    let (class, inner) = row.cell(1).split_once(':').unwrap_or((row.cell(1), ""));
    let privileged = |value: &Value| {
        let shown = value.to_string();
        let cause = format!("it sets {name} to {}", text::shortened(&shown, MAX_SHOWN_VALUE));
        Need::new(Grant::Privileged, cause)
    };
    match (class, value) {
        (_, Value::Null) => Ok(Value::Null),
        ("harmless" | "checked", value) => Ok(value),
        ("object", value) => check(inner, value, needs),
        ("list", Value::Array(items)) => {
            items.into_iter().map(|item| check(inner, item, needs)).collect()
        }
        ("list", _) => Err(Failure::invalid(format!("expected a list for {name}"))),
        ("map", value) => {
            let entries = entries(name, value)?.into_iter();
            entries.map(|(key, item)| Ok((key, check(inner, item, needs)?))).collect()
        }
        ("privileged" | "unknown", value) if is_harmless(&value, row) => Ok(value),
        ("privileged" | "unless-set", value) => {
            needs.push(privileged(&value));
            Ok(value)
        }
        (_, value) => {
            let shown = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            needs.push(Need::unknown(format!(
                "{name}={}",
                text::shortened(&shown, MAX_SHOWN_VALUE)
            )));
            Ok(value)
        }
    }
}

fn is_harmless(value: &Value, row: Row) -> bool {
    let is_listed = |text: &str| row.words(3).any(|pattern| wildcard(pattern, text));
    match value {
        _ if is_unset(value) => true,
        Value::String(text) => is_listed(text),
        Value::Array(items) => items.iter().all(|item| item.as_str().is_some_and(is_listed)),
        Value::Object(entries) => entries.keys().all(|key| is_listed(key)),
        _ => false,
    }
}
