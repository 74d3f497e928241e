//! The page and its files, which are part of the binary. They hold nothing private.

use super::reply::Reply;

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../dashboard/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "address.js",
    "app.js",
    "card.js",
    "dialogs.js",
    "dom.js",
    "expired.js",
    "format.js",
    "icon.svg",
    "patch.js",
    "questions.js",
    "restore.js",
    "run.js",
    "runs.js",
    "server.js",
    "styles/base.css",
    "styles/layout.css",
    "styles/questions.css",
    "styles/views.css",
    "views/files.js",
    "views/hosts.js",
    "views/list.js",
    "views/processes.js",
    "views/story.js",
    "views/timeline.js",
];

pub fn page() -> Reply {
    Reply::ok("text/html; charset=utf-8", include_str!("../../dashboard/index.html"))
}

pub fn find(path: &str) -> Option<Reply> {
    let wanted = path.strip_prefix('/')?;
    let (name, content) = FILES.iter().find(|(name, _)| *name == wanted)?;
    let content_type = match name.rsplit_once('.')?.1 {
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some(Reply::ok(content_type, *content))
}
