//! One request on its way to the engine, and its response on the way back.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use serde_json::Value;

use crate::authorizer::{Authorizer, Need, Operation};
use crate::decode::{Payload, Request};
use crate::engine::{Engine, Reply};
use crate::failure::{Failure, Result};
use crate::http::{Body, ChunkedWriter, ResponseHead};

const BUFFER_BYTES: usize = 64 << 10;
const SWITCHING_PROTOCOLS: u16 = 101;
/// The requests, other than `GET` and `HEAD`, that change nothing in themselves.
const READING_VERBS: [&str; 4] = ["watch", "attach", "resize", "open"];

pub struct Exchange<'a, 'c> {
    pub engine: &'a Arc<Engine>,
    pub authorizer: &'a Arc<dyn Authorizer>,
    /// It is changed in place, into what the engine gets.
    pub request: Request,
    /// The request as the client meant it, for request rules.
    pub input: Value,
    /// The registry that the engine will contact.
    pub registry: Option<String>,
    pub incoming: &'a mut BufReader<&'c UnixStream>,
    pub has_responded: bool,
}

/// A response whose head has been read.
pub struct Response<'c> {
    pub head: ResponseHead,
    pub from: BufReader<Upstream<'c>>,
}

/// The connection to the engine. It seems to end once the client has gone.
pub struct Upstream<'c> {
    pub socket: UnixStream,
    client: &'c UnixStream,
}

impl Read for Upstream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut sockets = [
            PollFd::new(&self.socket, PollFlags::IN),
            PollFd::new(self.client, PollFlags::empty()),
        ];
        rustix::io::retry_on_intr(|| poll(&mut sockets, None))?;
        if sockets[0].revents().is_empty() { Ok(0) } else { (&self.socket).read(buffer) }
    }
}

impl<'a, 'c> Exchange<'a, 'c> {
    pub fn new(
        engine: &'a Arc<Engine>,
        authorizer: &'a Arc<dyn Authorizer>,
        request: Request,
        incoming: &'a mut BufReader<&'c UnixStream>,
    ) -> Self {
        let input = request.to_json();
        Self { engine, authorizer, request, input, registry: None, incoming, has_responded: false }
    }

    pub fn client(&self) -> &'c UnixStream {
        self.incoming.get_ref()
    }

    pub fn need(&mut self, need: Need) {
        if !self.request.needs.contains(&need) {
            self.request.needs.push(need);
        }
    }

    /// Judges and records the request, with all that it has been found to need.
    pub fn permit(&mut self, object: String) -> Result<()> {
        let verb = self.request.route.verb;
        let operation = Operation {
            verb,
            object,
            needs: std::mem::take(&mut self.request.needs),
            only_reads: matches!(self.request.method.as_str(), "GET" | "HEAD")
                || READING_VERBS.contains(&verb),
            registry: self.registry.clone(),
            input: self.input.take(),
        };
        self.authorizer.permit(&operation).map_err(Failure::Refused)
    }

    /// Sends the request, and streams the response back.
    pub fn pass(&mut self) -> Result<()> {
        let response = self.send()?;
        self.relay(response, &mut |_| {})
    }

    /// Sends the request, and returns all of the response. It waits even if the client goes, since
    /// what the engine does must be known.
    pub fn call(&mut self) -> Result<Reply> {
        let socket = self.write_request(copy_body)?;
        let mut from = BufReader::new(socket);
        Ok(Reply::read(ResponseHead::read(&mut from)?, from)?)
    }

    pub fn send(&mut self) -> Result<Response<'c>> {
        self.send_with(copy_body)
    }

    /// `copy` passes on a body that is a stream.
    pub fn send_with(
        &mut self,
        copy: impl FnOnce(&mut dyn Read, &mut dyn Write) -> Result<()>,
    ) -> Result<Response<'c>> {
        let upstream = Upstream { socket: self.write_request(copy)?, client: self.client() };
        let mut from = BufReader::with_capacity(BUFFER_BYTES, upstream);
        Ok(Response { head: ResponseHead::read(&mut from)?, from })
    }

    fn write_request(
        &mut self,
        copy: impl FnOnce(&mut dyn Read, &mut dyn Write) -> Result<()>,
    ) -> Result<UnixStream> {
        let socket = self.engine.client.connect()?;
        let mut head = self.request.head_for_engine();
        if !self.has_stream() {
            let json = self.request.body.is_object().then(|| self.request.body.to_string());
            if json.is_some() {
                head.headers.set("Content-Type", "application/json");
            }
            let json = json.unwrap_or_default();
            head.headers.set("Content-Length", json.len());
            head.write(&socket)?;
            (&socket).write_all(json.as_bytes())?;
            return Ok(socket);
        }
        // The engine would take the fields of a form for parameters.
        let given = self.request.headers.get("Content-Type");
        let content_type = given.filter(|given| given.starts_with("application/json"));
        head.headers.set("Content-Type", content_type.unwrap_or("application/x-tar"));
        head.headers.set("Transfer-Encoding", "chunked");
        head.write(&socket)?;
        match self.write_stream(&socket, copy) {
            // The engine has stopped reading, and its response says why.
            Err(Failure::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(socket),
            outcome => outcome.map(|()| socket),
        }
    }

    fn has_stream(&self) -> bool {
        let headers = &self.request.headers;
        let has_chunks = headers.is_chunked() && headers.get("Upgrade").is_none();
        let has_length = headers.get("Content-Length").is_some_and(|length| length != "0");
        self.request.route.payload == Payload::Stream && (has_chunks || has_length)
    }

    fn write_stream(
        &mut self,
        socket: &UnixStream,
        copy: impl FnOnce(&mut dyn Read, &mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        if self.request.headers.get("Expect").is_some() {
            self.client().write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        let mut to = BufWriter::with_capacity(BUFFER_BYTES, ChunkedWriter(socket));
        copy(&mut Body::new(&mut *self.incoming, &self.request.headers)?, &mut to)?;
        Ok(to.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?)
    }

    pub fn respond(&mut self, reply: Reply) -> Result<()> {
        self.has_responded = true;
        Ok(write_reply(self.client(), reply)?)
    }

    /// Streams a response of text to the client, with each line as `edit` gives it.
    pub fn relay_lines(
        &mut self,
        response: Response<'c>,
        edit: &dyn Fn(&str) -> String,
    ) -> Result<()> {
        let Response { mut head, from } = response;
        let body = BufReader::new(Body::new(from, &head.headers)?);
        head.headers.remove("Content-Length");
        head.headers.set("Transfer-Encoding", "chunked");
        head.headers.set("Connection", "close");
        self.has_responded = true;
        head.write(self.client())?;
        let mut to = ChunkedWriter(self.client());
        for line in body.lines() {
            to.write_all(format!("{}\n", edit(&line?)).as_bytes())?;
        }
        Ok(to.finish()?)
    }

    /// Streams a response to the client. `observe` sees each piece of its body first.
    pub fn relay(&mut self, response: Response<'c>, observe: &mut dyn FnMut(&[u8])) -> Result<()> {
        let Response { mut head, mut from } = response;
        let length =
            if self.request.method == "HEAD" { Some(0) } else { head.headers.content_length()? };
        let has_framing = length.is_some() || head.headers.is_chunked();
        // After a failed upgrade the engine keeps the connection open.
        if head.status >= 400 && length.is_none() && has_framing {
            return self.respond(Reply::read(head, from)?);
        }
        let client = self.client();
        self.has_responded = true;
        if head.status != SWITCHING_PROTOCOLS {
            head.headers.set("Connection", "close");
        }
        head.write(client)?;
        let is_taken_over =
            head.status == SWITCHING_PROTOCOLS || head.status == 200 && !has_framing;
        if !is_taken_over || !self.request.may_be_taken_over() {
            return Ok(copy_observed(from.take(length.unwrap_or(u64::MAX)), client, observe)?);
        }
        let engine = from.get_ref().socket.try_clone()?;
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, || {
                let copied = copy_observed(&mut *self.incoming, &engine, &mut |_| {});
                engine.shutdown(Shutdown::Write).and(copied)
            })?;
            let copied = copy_observed(&mut from, client, observe);
            // This ends the other direction. The client sees the end only when the caller is done.
            engine.shutdown(Shutdown::Both).and(client.shutdown(Shutdown::Read)).and(copied)
        })?;
        Ok(())
    }
}

fn copy_body(from: &mut dyn Read, to: &mut dyn Write) -> Result<()> {
    io::copy(from, to)?;
    Ok(())
}

fn copy_observed(
    mut from: impl BufRead,
    mut to: &UnixStream,
    observe: &mut dyn FnMut(&[u8]),
) -> io::Result<()> {
    loop {
        let piece = from.fill_buf()?;
        if piece.is_empty() {
            return Ok(());
        }
        observe(piece);
        to.write_all(piece)?;
        let length = piece.len();
        from.consume(length);
    }
}

pub fn write_reply(mut client: &UnixStream, mut reply: Reply) -> io::Result<()> {
    let headers = &mut reply.head.headers;
    headers.remove("Transfer-Encoding");
    headers.set("Content-Length", reply.body.len());
    headers.set("Connection", "close");
    reply.head.write(client)?;
    client.write_all(&reply.body)
}
