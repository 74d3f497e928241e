//! URLs in text, and their parts.

use std::ops::Range;

/// Where the parts of one URL lie in the text around it.
pub struct Url {
    pub user: Range<usize>,
    pub password: Range<usize>,
    /// With its port.
    pub host: Range<usize>,
    /// The path and the query.
    pub rest: Range<usize>,
}

/// Every URL within `range`.
pub fn all(text: &str, range: Range<usize>) -> Vec<Url> {
    let mut urls: Vec<Url> = Vec::new();
    for (at, separator) in text[range.clone()].match_indices("://") {
        let start = range.start + at + separator.len();
        if urls.last().is_some_and(|last| start < last.host.end) {
            continue;
        }
        let tail = &text[start..range.end];
        let is_end = |next: char| next.is_whitespace() || "\"'`<>".contains(next);
        let mut length = tail.find(is_end).unwrap_or(tail.len());
        if let Some(next) = tail[..length].find("://") {
            length = next;
        }
        urls.push(parse(&tail[..length], start));
    }
    urls
}

/// `url` is what follows the scheme, and lies at `start`.
fn parse(url: &str, start: usize) -> Url {
    let host_start = login_length(url).map_or(0, |length| length + 1);
    let login = &url[..host_start.saturating_sub(1)];
    let user_end = login.find(':').unwrap_or(login.len());
    let host_end =
        url[host_start..].find(['/', '?', '#', ';']).map_or(url.len(), |at| host_start + at);
    Url {
        user: start..start + user_end,
        password: start + (user_end + 1).min(login.len())..start + login.len(),
        host: start + host_start..start + host_end,
        rest: start + host_end..start + url.len(),
    }
}

/// People leave `/`, `#` and `@` unescaped in passwords, so this looks further than the standard.
fn login_length(url: &str) -> Option<usize> {
    let authority = &url[..url.find(['/', '?', '#']).unwrap_or(url.len())];
    if let Some(at) = authority.rfind('@') {
        // Another `@` before the path ends the login, unless it is in a query's value.
        let before_path = &url[..url.find('/').unwrap_or(url.len())];
        let last = before_path.rfind('@').filter(|&last| !url[at..last].contains('='));
        return last.or(Some(at));
    }
    let (_, after_colon) = authority.rsplit_once(':')?;
    let is_port = after_colon.parse::<u16>().is_ok() || after_colon.starts_with(['$', '{']);
    if is_port || authority.starts_with('[') { None } else { url.find('@') }
}

/// `HOST` or `HOST:PORT`, if that is all that `text` is.
pub fn as_host(text: &str) -> Option<String> {
    // git's credential store escapes the colon.
    let text = text.to_ascii_lowercase().replace("%3a", ":");
    let (name, port) = text.split_once(':').unwrap_or((&text, "0"));
    let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
    (is_name && !name.is_empty() && port.parse::<u16>().is_ok()).then_some(text)
}

/// The host of the first URL in `text`.
pub fn host_in(text: &str) -> Option<String> {
    as_host(&text[all(text, 0..text.len()).first()?.host.clone()])
}
