//! The first line and the headers of a message.

use std::io::{self, BufRead, Read, Write};

/// Some clients repeat a whole request in its query.
const MAX_HEAD_BYTES: u64 = 1 << 20;
const MAX_HEADERS: usize = 128;

#[derive(Clone, Debug, Default)]
pub struct Headers(pub Vec<(String, String)>);

pub struct RequestHead {
    pub method: String,
    /// The path and the query.
    pub target: String,
    pub headers: Headers,
}

pub struct ResponseHead {
    pub status: u16,
    pub headers: Headers,
}

impl Headers {
    fn parsed(headers: &[httparse::Header<'_>]) -> Self {
        let text = |header: &httparse::Header<'_>| {
            (header.name.to_owned(), String::from_utf8_lossy(header.value).into_owned())
        };
        Self(headers.iter().map(text).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let found = self.0.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(known, _)| !known.eq_ignore_ascii_case(name));
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.remove(name);
        self.0.push((name.to_owned(), value.to_string()));
    }

    pub fn is_chunked(&self) -> bool {
        self.get("Transfer-Encoding").is_some_and(|coding| coding.eq_ignore_ascii_case("chunked"))
    }

    pub fn content_length(&self) -> io::Result<Option<u64>> {
        self.get("Content-Length").map(|text| text.trim().parse().map_err(invalid)).transpose()
    }

    fn write_after(&self, first_line: String, mut out: impl Write) -> io::Result<()> {
        let mut head = first_line + "\r\n";
        for (name, value) in &self.0 {
            head += &format!("{name}: {value}\r\n");
        }
        out.write_all((head + "\r\n").as_bytes())
    }
}

impl RequestHead {
    pub fn new(method: &str, target: &str) -> Self {
        let mut headers = Headers::default();
        headers.set("Host", "docker");
        headers.set("Connection", "close");
        Self { method: method.to_owned(), target: target.to_owned(), headers }
    }

    pub fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let bytes = read_head(from)?;
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut headers);
        let is_complete = parsed.parse(&bytes).map_err(invalid)?.is_complete();
        let (true, Some(method), Some(target)) = (is_complete, parsed.method, parsed.path) else {
            return Err(invalid("it has no request line"));
        };
        let headers = Headers::parsed(parsed.headers);
        Ok(Self { method: method.to_owned(), target: target.to_owned(), headers })
    }

    pub fn write(&self, out: impl Write) -> io::Result<()> {
        self.headers.write_after(format!("{} {} HTTP/1.1", self.method, self.target), out)
    }
}

impl ResponseHead {
    pub fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let bytes = read_head(from)?;
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Response::new(&mut headers);
        parsed.parse(&bytes).map_err(io::Error::other)?;
        let status = parsed.code.ok_or_else(|| io::Error::other("the engine sent no status"))?;
        Ok(Self { status, headers: Headers::parsed(parsed.headers) })
    }

    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let reason = hyper::StatusCode::from_u16(self.status).ok();
        let reason = reason.and_then(|status| status.canonical_reason()).unwrap_or("Unknown");
        self.headers.write_after(format!("HTTP/1.1 {} {reason}", self.status), out)
    }
}

/// Up to the first empty line.
fn read_head(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut limited = from.take(MAX_HEAD_BYTES);
    let mut head = Vec::new();
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        if limited.read_until(b'\n', &mut head)? > 0 {
            continue;
        }
        if limited.limit() == 0 {
            return Err(invalid("its headers have over 1 MiB"));
        }
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(head)
}

pub(super) fn invalid(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}
