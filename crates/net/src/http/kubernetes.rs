//! Reads a request as the Kubernetes API server's authorizer does.

use serde_json::Value;

/// Clients open these with a WebSocket `GET`, but the server asks for the right to `create` them.
const STREAMING: [&str; 3] = ["exec", "attach", "portforward"];

/// Adds `verb`, `resource` and the rest if the path has the shape of the Kubernetes API.
pub fn add_fields(method: &str, path: &str, request: &mut Value) {
    let names: Vec<_> = path.split('/').filter(|name| !name.is_empty()).collect();
    let Some(rest) = after_version(&names) else { return };
    let after_watch = rest.strip_prefix(&["watch"]);
    let is_watch = after_watch.is_some()
        || request["query"]["watch"]
            .as_str()
            .is_some_and(|watch| watch != "0" && !watch.eq_ignore_ascii_case("false"));
    let (namespace, rest) = match after_watch.unwrap_or(rest) {
        whole @ (["namespaces", namespace] | ["namespaces", namespace, "status" | "finalize"]) => {
            (*namespace, whole)
        }
        ["namespaces", namespace, inner @ ..] => (*namespace, inner),
        whole => ("", whole),
    };
    let Some(resource) = rest.first() else { return };
    let name = rest.get(1).copied().unwrap_or_default();
    let subresource = rest.get(2).copied().unwrap_or_default();
    let verb = match (method, name) {
        ("GET" | "HEAD", _) if STREAMING.contains(&subresource) => "create",
        ("GET", _) if is_watch => "watch",
        ("GET" | "HEAD", "") => "list",
        ("GET" | "HEAD", _) => "get",
        ("POST", _) => "create",
        ("PUT", _) => "update",
        ("PATCH", _) => "patch",
        ("DELETE", "") => "deletecollection",
        ("DELETE", _) => "delete",
        _ => return,
    };
    request["verb"] = verb.into();
    request["resource"] = (*resource).into();
    request["namespace"] = namespace.into();
    request["name"] = name.into();
    request["subresource"] = subresource.into();
}

/// What follows `api/v1` or `apis/GROUP/VERSION`. A gateway such as Rancher puts a prefix before it.
fn after_version<'a>(names: &'a [&'a str]) -> Option<&'a [&'a str]> {
    (0..names.len()).find_map(|start| match &names[start..] {
        ["api", "v1", rest @ ..] => Some(rest),
        ["apis", _, version, rest @ ..] if start == 0 || version.starts_with('v') => Some(rest),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_request_gets_the_servers_own_verb() {
        for (request_line, expected) in [
            (
                "DELETE /apis/apps/v1/namespaces/prod/deployments/web",
                "delete deployments prod web ",
            ),
            ("DELETE /api/v1/namespaces/prod", "delete namespaces prod prod "),
            ("POST /api/v1/namespaces/a/pods/b/exec", "create pods a b exec"),
            ("GET /api/v1/namespaces/a/pods/b/exec", "create pods a b exec"),
            ("GET /api/v1/namespaces/a/pods/b/portforward", "create pods a b portforward"),
            ("GET /api/v1/namespaces/a/pods/b/log", "get pods a b log"),
            ("GET /api/v1/watch/namespaces/a/pods", "watch pods a  "),
            ("GET /api/v1/nodes", "list nodes   "),
            (
                "DELETE /k8s/clusters/c-1/apis/apps/v1/namespaces/a/deployments",
                "deletecollection deployments a  ",
            ),
        ] {
            let (method, path) = request_line.split_once(' ').unwrap();
            let mut request = json!({});
            add_fields(method, path, &mut request);
            let fields = ["verb", "resource", "namespace", "name", "subresource"];
            assert_eq!(fields.map(|key| request[key].as_str().unwrap()).join(" "), expected);
        }
    }
}
