//! From bytes to a message that its receiver will read as the relay did.

use serde_json::Value;

use crate::invalid::{Cause, Invalid};
use crate::message::Message;
use crate::outline::Outline;

const MEMBERS: [&str; 5] = ["id", "method", "params", "result", "error"];

/// Reads one message, from a line or from the body of a request.
pub fn parse(bytes: &[u8]) -> Result<Message, Invalid> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
    let outline = Outline::of(bytes);
    let value = match decode(bytes) {
        Ok(value) => value,
        Err(cause) => return Err(Invalid { cause, outline: outline.finish() }),
    };
    // Readers differ over a repeated key, and some end a line at a carriage return.
    let is_plain = outline.keys == count_keys(&value);
    let is_one_line = !bytes.contains(&b'\r') && !bytes.contains(&b'\n');
    Ok(Message { value, original: (is_plain && is_one_line).then(|| bytes.to_vec()) })
}

fn decode(bytes: &[u8]) -> Result<Value, Cause> {
    let value: Value = serde_json::from_slice(bytes)
        .or_else(|_| serde_json::from_slice(&without_surrogates(bytes)))
        .map_err(|error| Cause::NotJson(error.to_string()))?;
    let Some(members) = value.as_object() else {
        return Err(Cause::NotAMessage("it is not one object"));
    };
    // Go's decoder ignores the case of keys, by Unicode's rules.
    let is_respelled = |key: &String| {
        let folded = key.to_uppercase().to_lowercase();
        folded != *key && MEMBERS.contains(&folded.as_str())
    };
    if members.keys().any(is_respelled) {
        return Err(Cause::NotAMessage("the name of a member is not in lower case"));
    }
    if members.get("method").is_some_and(|method| !method.is_string()) {
        return Err(Cause::NotAMessage("its method is not a string"));
    }
    Ok(value)
}

/// JavaScript writes half a surrogate pair where it cuts a string, and Rust's strings cannot hold
/// that. This puts U+FFFD in the place of each such half.
fn without_surrogates(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let mut at = 0;
    while at < bytes.len() {
        match (escaped_unit(&bytes, at), escaped_unit(&bytes, at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => at += 12,
            (Some(0xd800..0xe000), _) => bytes[at..at + 6].copy_from_slice(br"\ufffd"),
            _ if bytes[at] == b'\\' => at += 2,
            _ => at += 1,
        }
    }
    bytes
}

fn escaped_unit(bytes: &[u8], at: usize) -> Option<u16> {
    let digits = bytes.get(at..at + 6)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

fn count_keys(value: &Value) -> usize {
    match value {
        Value::Object(members) => members.len() + members.values().map(count_keys).sum::<usize>(),
        Value::Array(items) => items.iter().map(count_keys).sum(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Kind;

    fn passed_on(line: &str) -> String {
        String::from_utf8(parse(line.as_bytes()).unwrap().bytes().into_owned()).unwrap()
    }

    #[test]
    fn a_message_passes_as_it_came() {
        for line in [
            r#"{"z": 1.10, "a": 123456789012345678901234567890, "s": "a:\"b\\"}"#,
            r#"{"text": "cut \ud83d", "whole": "\ud83d\ude00", "plain": "\\ud83d"}"#,
        ] {
            assert_eq!(passed_on(&format!("\u{feff}{line}\r\n")), line);
        }
    }

    #[test]
    fn what_readers_take_differently_is_encoded_afresh() {
        assert_eq!(passed_on(r#"{"p": {"name": "a", "name": "b"}}"#), r#"{"p":{"name":"b"}}"#);
        assert_eq!(passed_on("{\"p\":\r{}\r}"), r#"{"p":{}}"#);
    }

    #[test]
    fn a_damaged_line_keeps_its_id() {
        for (line, kind) in [
            (r#"{"id": "a,b", "result": {"x": ["#, Kind::Response),
            (r#"{"method": "m", "params": {"id": 9, oops}, "id": "a,b"}"#, Kind::Request),
            (r#"{"id": "a,b", "method": "m", "Method": "n"}"#, Kind::Request),
        ] {
            let invalid = parse(line.as_bytes()).unwrap_err();
            assert_eq!((invalid.kind(), invalid.to_error().id()), (kind, &"a,b".into()), "{line}");
        }
        for line in ["hello", "[{\"id\": 1}]", "3"] {
            assert_eq!(parse(line.as_bytes()).unwrap_err().kind(), Kind::Other, "{line}");
        }
    }
}
