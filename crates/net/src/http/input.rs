//! What request rules are told about an HTTP request.

use std::borrow::Cow;
use std::collections::BTreeMap;

use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use reins_model::Verdict;
use serde_json::{Value, json};

use super::text::{MAX_WHOLE, normalised};
use super::{git, kubernetes};
use crate::authorizer::Ruling;
use crate::destination::Destination;
use crate::rego::Rules;

const METHOD_OVERRIDES: [&str; 3] =
    ["x-http-method-override", "x-http-method", "x-method-override"];

/// Which values of a repeated header or query key the rules see: the first few, and the last.
const KEPT_VALUES: [usize; 5] = [0, 1, 2, 3, usize::MAX];

/// Servers differ in how they read a path, a method and a repeated field, so the rules see each reading. The
/// strictest ruling stands, and an `allow` only if every reading has one.
pub fn rule_on(
    rules: &Rules,
    to: &Destination,
    head: &Parts,
    body: &[u8],
) -> Result<Option<Ruling>, &'static str> {
    let common = common_fields(to, head, body)?;
    let decoded = percent_decode_str(head.uri.path()).decode_utf8_lossy();
    let mut paths = vec![normalised(&decoded), decoded.into_owned()];
    paths.dedup();
    let overrides =
        METHOD_OVERRIDES.iter().filter_map(|name| head.headers.get(*name)?.to_str().ok());

    let query =
        Vec::from_iter(form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()));
    let headers = head
        .headers
        .iter()
        .map(|(name, value)| (name.as_str().into(), String::from_utf8_lossy(value.as_bytes())));
    let headers = Vec::from_iter(headers);
    let mut fields = Vec::from_iter(
        KEPT_VALUES.map(|kept| (with_value(&query, kept), with_value(&headers, kept))),
    );
    fields.dedup();

    let mut rulings = Vec::new();
    for method in [head.method.as_str()].into_iter().chain(overrides).map(str::to_ascii_uppercase) {
        for (path, (query, headers)) in
            paths.iter().flat_map(|path| fields.iter().map(move |each| (path, each)))
        {
            let mut request = common.clone();
            request["query"] = query.clone();
            request["headers"] = headers.clone();
            request["method"] = json!(method);
            request["path"] = json!(path);
            kubernetes::add_fields(&method, path, &mut request);
            rulings.push(rules.rule_on(&request));
        }
    }
    Ok(rulings.into_iter().rev().max_by_key(strictness).flatten())
}

/// Fields as an object. Of a repeated one it has the value at `index`, or else the last.
fn with_value(fields: &[(Cow<'_, str>, Cow<'_, str>)], index: usize) -> Value {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for (name, value) in fields {
        values.entry(name.as_ref()).or_default().push(value.as_ref());
    }
    values.into_iter().map(|(name, all)| (name, all[index.min(all.len() - 1)])).collect()
}

/// What stands in for the rules' verdict on a body that they could not see.
pub fn unseen_body() -> Ruling {
    let text =
        "your request rules look at bodies, and this one is too long, too slow or compressed";
    Ruling { verdict: Verdict::Ask, source: "request_rules".into(), text: text.into() }
}

fn strictness(ruling: &Option<Ruling>) -> u8 {
    match ruling.as_ref().map(|ruling| ruling.verdict) {
        Some(Verdict::Allow) => 0,
        None => 1,
        Some(Verdict::Ask) => 2,
        Some(Verdict::Deny) => 3,
    }
}

fn common_fields(to: &Destination, head: &Parts, body: &[u8]) -> Result<Value, &'static str> {
    let mut request = json!({
        "protocol": "http",
        "scheme": head.uri.scheme_str(),
        "host": to.host(),
        "port": to.port(),
        "body": null,
    });
    if body.len() <= MAX_WHOLE {
        request["body"] = serde_json::from_slice(body).unwrap_or_default();
    }
    if git::is_push(head) {
        let updates = git::ref_updates(head, body).ok_or("the refs of this push cannot be read")?;
        let deletions = updates.iter().filter(|update| update.is_deletion);
        request["verb"] = "push".into();
        request["refs"] = updates.iter().map(|update| update.name.as_str()).collect();
        request["deleted_refs"] = deletions.map(|update| update.name.as_str()).collect();
    }
    Ok(request)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{config, mutations_of};

    #[test]
    fn paths_are_normalised() {
        assert_eq!(normalised("//a/./b/..;x/../../c\\d/"), "/c/d");
    }

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn no_dot_segment_is_left(bytes in mutations_of(b"/a/../b/./c;d")) {
            let path = normalised(&String::from_utf8_lossy(&bytes));
            prop_assert!(path.split('/').all(|name| name != ".." && name != "."));
        }
    }
}
