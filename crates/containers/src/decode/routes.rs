//! The requests that are understood.

/// The code that carries a request out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handler {
    /// Changes nothing, and shows no secret.
    Read,
    /// Changes nothing, but its answer may hold the secrets of others' containers and volumes.
    Inspect,
    Events,
    CreateContainer,
    Start,
    Restart,
    Stop,
    Wait,
    Update,
    /// Attaches to a container, or reads its log.
    Output,
    Archive,
    Commit,
    /// Anything else that is done to one container.
    Use,
    CreateExec,
    StartExec,
    UseExec,
    CreateVolume,
    RemoveVolume,
    CreateNetwork,
    RemoveNetwork,
    Connect,
    Pull,
    /// Adds an image or a tag.
    AddImage,
    /// Has the engine ask a registry something.
    AskRegistry,
    Login,
    Push,
    RemoveImage,
    Build,
    BuildControl,
    BuildSession,
    Prune,
    Unknown,
}

/// What a request's body is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    /// The engine gets none.
    Nothing,
    /// This object of fields.txt.
    Json(&'static str),
    /// Bytes of any length.
    Stream,
}

#[derive(Clone, Copy, Debug)]
pub struct Route {
    /// The method and the path. `*` is one name, and `**` an image's, which may hold slashes.
    pattern: &'static str,
    /// For people, and for request rules.
    pub verb: &'static str,
    pub handler: Handler,
    pub payload: Payload,
    /// The harmless parameters, or `*` for all.
    parameters: &'static str,
}

const fn route(
    pattern: &'static str,
    verb: &'static str,
    handler: Handler,
    payload: Payload,
    parameters: &'static str,
) -> Route {
    Route { pattern, verb, handler, payload, parameters }
}

const fn read(pattern: &'static str, verb: &'static str, handler: Handler) -> Route {
    route(pattern, verb, handler, Payload::Nothing, "*")
}

pub const UNKNOWN: Route = route("", "send", Handler::Unknown, Payload::Stream, "*");

const BUILD_PARAMETERS: &str = "t dockerfile q nocache cachefrom pull rm forcerm memory memswap \
    cpushares cpusetcpus cpusetmems cpuperiod cpuquota buildargs shmsize squash labels platform \
    target extrahosts ulimits version session buildid networkmode remote outputs";

#[rustfmt::skip]
const ROUTES: &[Route] = {
    use Handler::*;
    use Payload::{Json, Nothing, Stream};
    &[
        read("GET /_ping", "get", Read),
        read("HEAD /_ping", "get", Read),
        read("GET /version", "get", Read),
        read("GET /info", "get", Read),
        read("GET /events", "watch", Events),
        read("GET /system/df", "list", Inspect),

        read("GET /containers/json", "list", Inspect),
        read("GET /containers/*/json", "inspect", Inspect),
        read("GET /containers/*/top", "inspect", Inspect),
        read("GET /containers/*/stats", "inspect", Read),
        read("GET /containers/*/changes", "inspect", Read),
        read("GET /containers/*/logs", "read", Output),
        read("GET /containers/*/export", "export", Use),
        read("GET /containers/*/archive", "read", Archive),
        read("HEAD /containers/*/archive", "read", Archive),
        route("PUT /containers/*/archive", "change", Archive, Stream, "path noOverwriteDirNonDir copyUIDGID"),
        route("POST /containers/create", "create", CreateContainer, Json("container"), "name platform"),
        route("POST /containers/prune", "prune", Prune, Nothing, "filters"),
        route("POST /containers/*/start", "start", Start, Nothing, "detachKeys"),
        route("POST /containers/*/restart", "restart", Restart, Nothing, "t signal"),
        route("POST /containers/*/stop", "stop", Stop, Nothing, "t signal"),
        route("POST /containers/*/kill", "kill", Stop, Nothing, "signal"),
        route("DELETE /containers/*", "remove", Stop, Nothing, "v force"),
        route("POST /containers/*/wait", "watch", Wait, Nothing, "condition"),
        route("POST /containers/*/update", "update", Update, Json("update"), ""),
        route("POST /containers/*/attach", "attach", Output, Nothing, "detachKeys logs stream stdin stdout stderr hijack"),
        route("POST /containers/*/resize", "resize", Use, Nothing, "h w"),
        route("POST /containers/*/rename", "rename", Use, Nothing, "name"),
        route("POST /containers/*/pause", "pause", Use, Nothing, ""),
        route("POST /containers/*/unpause", "unpause", Use, Nothing, ""),
        route("POST /containers/*/exec", "enter", CreateExec, Json("exec"), ""),
        route("POST /exec/*/start", "attach", StartExec, Json("exec-start"), ""),
        route("POST /exec/*/resize", "resize", UseExec, Nothing, "h w"),
        read("GET /exec/*/json", "inspect", UseExec),
        route("POST /commit", "commit", Commit, Json("container"), "container repo tag comment author pause changes"),

        read("GET /volumes", "list", Inspect),
        read("GET /volumes/*", "inspect", Inspect),
        route("POST /volumes/create", "create", CreateVolume, Json("volume"), ""),
        route("POST /volumes/prune", "prune", Prune, Nothing, "filters"),
        route("DELETE /volumes/*", "remove", RemoveVolume, Nothing, "force"),

        read("GET /networks", "list", Read),
        read("GET /networks/*", "inspect", Read),
        route("POST /networks/create", "create", CreateNetwork, Json("network"), ""),
        route("POST /networks/prune", "prune", Prune, Nothing, "filters"),
        route("POST /networks/*/connect", "connect", Connect, Json("connection"), ""),
        route("POST /networks/*/disconnect", "disconnect", Connect, Json("connection"), ""),
        route("DELETE /networks/*", "remove", RemoveNetwork, Nothing, ""),

        read("GET /images/json", "list", Read),
        read("GET /images/get", "export", Read),
        read("GET /images/**/get", "export", Read),
        read("GET /images/**/json", "inspect", Read),
        read("GET /images/**/history", "inspect", Inspect),
        route("GET /images/search", "search", AskRegistry, Nothing, "term limit filters"),
        route("GET /distribution/**/json", "inspect", AskRegistry, Nothing, ""),
        route("POST /images/create", "pull", Pull, Stream, "fromImage fromSrc repo tag message changes platform"),
        route("POST /images/load", "load", AddImage, Stream, "quiet platform"),
        route("POST /images/prune", "prune", Prune, Nothing, "filters"),
        route("POST /images/**/tag", "tag", AddImage, Nothing, "repo tag force"),
        route("POST /images/**/push", "push", Push, Nothing, "tag platform"),
        route("DELETE /images/**", "remove", RemoveImage, Nothing, "force noprune platforms"),
        route("POST /auth", "authenticate", Login, Json("login"), ""),

        route("POST /build", "build", Build, Stream, BUILD_PARAMETERS),
        route("POST /build/cancel", "cancel", Read, Nothing, "id"),
        route("POST /build/prune", "prune", Prune, Nothing, "*"),
        route("POST /grpc", "open", BuildControl, Nothing, ""),
        route("POST /session", "open", BuildSession, Nothing, ""),
    ]
};

impl Route {
    /// The route of a request, and the name that stands for its `*`.
    pub fn find<'a>(method: &str, path: &'a str) -> Option<(Self, &'a str)> {
        ROUTES.iter().find_map(|route| Some((*route, route.name_in(method, path)?)))
    }

    fn name_in<'a>(&self, method: &str, path: &'a str) -> Option<&'a str> {
        let pattern = self.pattern.strip_prefix(method)?.strip_prefix(' ')?;
        let Some((before, after)) = pattern.split_once('*') else {
            return (pattern == path).then_some("");
        };
        let name = path.strip_prefix(before)?.strip_suffix(after.trim_start_matches('*'))?;
        let may_have_slashes = after.starts_with('*');
        (is_plain_name(name) && (may_have_slashes || !name.contains('/'))).then_some(name)
    }

    /// Its path, with `name` for its `*`.
    pub fn path_for(&self, name: &str) -> String {
        let pattern = self.pattern.split_once(' ').unwrap_or_default().1;
        pattern.replace("**", "*").replace('*', name)
    }

    pub fn takes(&self, parameter: &str) -> bool {
        self.parameters.split_whitespace().any(|known| known == "*" || known == parameter)
    }
}

/// Whether it can be part of a path as it is, and means nothing else there.
pub fn is_plain_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-+:@[]".contains(&byte);
    name.split('/').all(|part| !matches!(part, "" | "." | "..") && part.bytes().all(is_plain))
}
