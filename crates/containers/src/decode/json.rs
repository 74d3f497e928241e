//! Reading JSON whose shape is not known for sure.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::failure::{Failure, Result};

/// Empty unless it is a string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty unless it is a list.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Whether it is what a client sends for a field that it does not use.
pub fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

/// A field that is judged, and so must have the type that is expected.
pub fn field<T: DeserializeOwned + Default>(object: &Value, name: &str) -> Result<T> {
    let value = Option::<T>::deserialize(&object[name]);
    Ok(value.map_err(|error| Failure::invalid(format!("{name}: {error}")))?.unwrap_or_default())
}

/// The object under `name`, which replaces anything else that is there.
pub fn object_at<'a>(parent: &'a mut Value, name: &str) -> &'a mut Value {
    let child = &mut parent[name];
    if !child.is_object() {
        *child = Value::Object(serde_json::Map::new());
    }
    child
}

/// Adds to the list under `name`.
pub fn push(parent: &mut Value, name: &str, item: impl Into<Value>) {
    match &mut parent[name] {
        Value::Array(items) => items.push(item.into()),
        other => *other = Value::Array(vec![item.into()]),
    }
}
