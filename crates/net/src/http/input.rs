//! What request rules are told about an HTTP request.

use hyper::Method;
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use reins_policy::Verdict;
use serde_json::{Map, Value, json};

use crate::rego::Rules;
use crate::{Destination, Ruling};

const METHOD_OVERRIDES: [&str; 3] =
    ["x-http-method-override", "x-http-method", "x-method-override"];

fn normalised(path: &str) -> String {
    let names = path.split(['/', '\\']).map(|name| name.split(';').next().unwrap_or(name));
    let kept = names.fold(Vec::new(), |mut kept, name| {
        match name {
            "" | "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(name),
        }
        kept
    });
    format!("/{}", kept.join("/"))
}

/// Servers differ in how they read a path and a method, so the rules see each reading. The
/// strictest ruling stands, and an `allow` only if every reading has one.
pub fn rule_on(
    rules: &Rules,
    to: &Destination,
    head: &Parts,
    body: &[u8],
) -> Result<Option<Ruling>, &'static str> {
    let decoded = percent_decode_str(head.uri.path()).decode_utf8_lossy();
    let mut paths = vec![normalised(&decoded), decoded.into_owned()];
    paths.dedup();
    let overrides =
        METHOD_OVERRIDES.iter().filter_map(|name| head.headers.get(*name)?.to_str().ok());
    let methods: Vec<_> =
        [head.method.as_str()].into_iter().chain(overrides).map(str::to_ascii_uppercase).collect();

    let query: Map<_, _> = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
        .map(|(name, value)| (name.into_owned(), json!(value)))
        .collect();
    let headers: Map<_, _> = head
        .headers
        .iter()
        .map(|(name, value)| (name.to_string(), json!(String::from_utf8_lossy(value.as_bytes()))))
        .collect();
    let mut request = json!({
        "protocol": "http", "scheme": head.uri.scheme_str(), "host": to.host(), "port": to.port(),
        "query": query, "headers": headers, "body": serde_json::from_slice::<Value>(body).ok(),
    });
    if is_git_push(head) {
        let refs = pushed_refs(body)
            .filter(|_| !head.headers.contains_key("content-encoding"))
            .ok_or("the refs of this push cannot be read")?;
        request["deleted_refs"] = refs
            .iter()
            .filter(|(_, is_deleted)| *is_deleted)
            .map(|(name, _)| name.as_str())
            .collect();
        (request["verb"], request["refs"]) =
            ("push".into(), refs.into_iter().map(|(name, _)| name).collect());
    }
    let rulings = methods
        .iter()
        .flat_map(|method| paths.iter().map(move |path| (method, path)))
        .map(|(method, path)| {
            let mut request = request.clone();
            (request["method"], request["path"]) = (json!(method), json!(path));
            kubernetes(
                method,
                path,
                query.get("watch").is_some_and(|watch| watch == "true" || watch == "1"),
                &mut request,
            );
            rules.rule_on(&request)
        });
    Ok(rulings
        .rev()
        .max_by_key(|ruling| {
            ruling.as_ref().map_or((Verdict::Allow, true), |ruling| (ruling.verdict, false))
        })
        .flatten())
}

/// Adds `verb`, `resource` and the rest where the path has the shape of the Kubernetes API.
fn kubernetes(method: &str, path: &str, is_watch: bool, request: &mut Value) {
    let names: Vec<_> = path.split('/').filter(|name| !name.is_empty()).collect();
    let (["api", "v1", rest @ ..] | ["apis", _, _, rest @ ..]) = &names[..] else { return };
    let (namespace, rest) = match rest {
        ["namespaces", namespace] | ["namespaces", namespace, "status" | "finalize"] => {
            (*namespace, rest)
        }
        ["namespaces", namespace, inner @ ..] => (*namespace, inner),
        _ => ("", rest),
    };
    let Some((resource, rest)) = rest.split_first() else { return };
    let verb = match (method, rest.is_empty()) {
        ("GET", _) if is_watch => "watch",
        ("GET" | "HEAD", true) => "list",
        ("GET" | "HEAD", false) => "get",
        ("POST", _) => "create",
        ("PUT", _) => "update",
        ("PATCH", _) => "patch",
        ("DELETE", true) => "deletecollection",
        ("DELETE", false) => "delete",
        _ => return,
    };
    let part = |index| rest.get(index).copied().unwrap_or("");
    for (key, value) in [
        ("verb", verb),
        ("resource", resource),
        ("namespace", namespace),
        ("name", part(0)),
        ("subresource", part(1)),
    ] {
        request[key] = value.into();
    }
}

pub fn is_git_push(head: &Parts) -> bool {
    head.method == Method::POST
        && normalised(&percent_decode_str(head.uri.path()).decode_utf8_lossy())
            .ends_with("/git-receive-pack")
}

/// Each ref that a push changes, and whether it deletes it. `None` until the list is complete.
pub fn pushed_refs(mut body: &[u8]) -> Option<Vec<(String, bool)>> {
    let mut refs = Vec::new();
    while let length @ 1.. =
        usize::from_str_radix(std::str::from_utf8(body.get(..4)?).ok()?, 16).ok()?
    {
        let line = String::from_utf8_lossy(body.get(4..length)?.split(|&byte| byte == 0).next()?);
        if let [old, new, name] = line.trim_end().splitn(3, ' ').collect::<Vec<_>>()[..]
            && old.len() >= 40
        {
            refs.push((name.to_owned(), new.bytes().all(|digit| digit == b'0')));
        }
        body = &body[length..];
    }
    Some(refs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_normalised() {
        assert_eq!(normalised("//a/./b/..;x/../../c\\d/"), "/c/d");
        assert!(crate::mutations(b"/a/../b/./c;d").all(|bytes| !(normalised(&String::from_utf8_lossy(&bytes)) + "/").contains("/../")));
    }

    #[test]
    fn kubernetes_requests() {
        for (method, path, expected) in [
            (
                "DELETE",
                "/apis/apps/v1/namespaces/prod/deployments/web",
                ["delete", "deployments", "prod", ""],
            ),
            ("DELETE", "/api/v1/namespaces/prod", ["delete", "namespaces", "prod", ""]),
            ("POST", "/api/v1/namespaces/a/pods/b/exec", ["create", "pods", "a", "exec"]),
            ("GET", "/api/v1/nodes", ["list", "nodes", "", ""]),
        ] {
            let mut request = json!({});
            kubernetes(method, path, false, &mut request);
            assert_eq!(
                ["verb", "resource", "namespace", "subresource"]
                    .map(|key| request[key].as_str().unwrap()),
                expected
            );
            crate::mutations(path.as_bytes()).for_each(|bytes| {
                kubernetes(method, &String::from_utf8_lossy(&bytes), false, &mut request)
            });
        }
    }

    #[test]
    fn the_refs_of_a_push() {
        let line = format!("{} {} refs/heads/old\0 report-status", "a".repeat(40), "0".repeat(40));
        let body = format!("{:04x}{line}0000PACK", line.len() + 4);
        assert_eq!(pushed_refs(body.as_bytes()), Some(vec![("refs/heads/old".into(), true)]));
        assert_eq!(pushed_refs(&body.as_bytes()[..body.len() - 6]), None);
        assert!(
            crate::mutations(body.as_bytes())
                .all(|bytes| pushed_refs(&bytes).is_none_or(|refs| refs.len() < 2))
        );
    }
}
