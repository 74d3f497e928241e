//! Many streams over one virtio port. Each joins a socket on one side to a socket on the other.
//!
//! A stream sends a frame only for a credit, which comes back once an earlier frame has been
//! delivered. So a slow reader holds up no other stream, and a peer cannot fill this side's memory.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use reins_session::frame::{self, Frame, MAX_DATA_BYTES, Receiver, Sender};
use reins_sys::LogError;
use rustix::net::Shutdown;
use serde::{Deserialize, Serialize};

use crate::messages::Service;

/// How many frames of a stream may be under way.
const WINDOW: usize = 4;
const MAX_STREAMS: usize = 512;

#[derive(Serialize, Deserialize)]
enum Message {
    Open(u32, Service),
    Credit(u32),
    /// The sender has no more data.
    End(u32),
    /// The sender takes no more data.
    Closed(u32),
}

/// The value is the side's first stream number. One side's are even, and the other's odd.
#[derive(Clone, Copy)]
pub enum Side {
    Host = 0,
    Guest = 1,
}

pub struct Mux {
    sender: Sender,
    streams: Mutex<HashMap<u32, Queues>>,
    next_number: AtomicU32,
}

/// Dropping a queue ends the thread that waits on it.
struct Queues {
    data: Option<mpsc::SyncSender<Vec<u8>>>,
    credits: Option<mpsc::SyncSender<()>>,
}

impl Mux {
    pub fn new(sender: Sender, side: Side) -> Arc<Self> {
        Arc::new(Self { sender, streams: Mutex::default(), next_number: (side as u32).into() })
    }

    /// Joins `socket` to a service of the other side.
    pub fn join(self: &Arc<Self>, socket: impl Into<OwnedFd>, service: Service) -> io::Result<()> {
        let number = self.next_number.fetch_add(2, Ordering::Relaxed);
        let stream = self.add(number)?;
        self.sender.message(&Message::Open(number, service))?;
        let socket = socket.into();
        stream.start(|| Ok(socket))
    }

    /// A new connection to a service of the other side.
    pub fn connect(self: &Arc<Self>, service: Service) -> io::Result<UnixStream> {
        let (near, far) = UnixStream::pair()?;
        self.join(far, service)?;
        Ok(near)
    }

    /// Delivers frames until the port closes or the peer breaks the protocol, and returns why.
    /// `connect` is called on a new thread for each stream that the peer opens.
    pub fn serve<F>(self: &Arc<Self>, mut receiver: Receiver, connect: F) -> io::Error
    where
        F: Fn(Service) -> io::Result<OwnedFd> + Clone + Send + 'static,
    {
        loop {
            if let Err(error) = receiver.frame().and_then(|frame| self.deliver(frame, &connect)) {
                self.streams.lock().clear();
                return error;
            }
        }
    }

    fn deliver<F>(self: &Arc<Self>, frame: Frame<Message>, connect: &F) -> io::Result<()>
    where
        F: Fn(Service) -> io::Result<OwnedFd> + Clone + Send + 'static,
    {
        match frame {
            Frame::Data(number, bytes) => {
                let queue = self.with(number, |queues| queues.data.clone()).flatten();
                if let Some(Err(mpsc::TrySendError::Full(_))) = queue.map(|to| to.try_send(bytes)) {
                    return Err(frame::invalid("data came without a credit"));
                }
            }
            Frame::Message(Message::Open(number, service)) => match self.add(number) {
                Ok(stream) => {
                    let connect = connect.clone();
                    stream.start(move || connect(service))?;
                }
                Err(_) => self.refuse(number)?,
            },
            Frame::Message(Message::Credit(number)) => {
                self.with(number, |queues| queues.credits.as_ref().map(|to| to.try_send(())));
            }
            Frame::Message(Message::End(number)) => {
                self.with(number, |queues| queues.data = None);
            }
            Frame::Message(Message::Closed(number)) => {
                self.with(number, |queues| queues.credits = None);
            }
        }
        Ok(())
    }

    /// A stream that has ended here may still have frames on their way.
    fn with<T>(&self, number: u32, act: impl FnOnce(&mut Queues) -> T) -> Option<T> {
        self.streams.lock().get_mut(&number).map(act)
    }

    fn refuse(&self, number: u32) -> io::Result<()> {
        self.sender.message(&Message::Closed(number))?;
        self.sender.message(&Message::End(number))
    }

    fn add(self: &Arc<Self>, number: u32) -> io::Result<Stream> {
        let mut streams = self.streams.lock();
        if streams.len() >= MAX_STREAMS || streams.contains_key(&number) {
            return Err(io::Error::other("there are too many streams"));
        }
        let (give_data, data) = mpsc::sync_channel(WINDOW);
        let (give_credit, credits) = mpsc::sync_channel(WINDOW);
        for _ in 0..WINDOW {
            give_credit.send(()).map_err(io::Error::other)?;
        }
        streams.insert(number, Queues { data: Some(give_data), credits: Some(give_credit) });
        Ok(Stream { mux: self.clone(), number, data, credits })
    }

    fn send_from(&self, socket: &File, number: u32, credits: mpsc::Receiver<()>) -> io::Result<()> {
        let mut buffer = vec![0; MAX_DATA_BYTES];
        while credits.recv().is_ok() {
            match rustix::io::retry_on_intr(|| rustix::io::read(socket, &mut buffer[..])) {
                Ok(0) | Err(_) => break,
                Ok(count) => self.sender.data(number, &buffer[..count])?,
            }
        }
        self.sender.message(&Message::End(number))
    }

    fn write_to(
        &self,
        mut socket: &File,
        number: u32,
        data: mpsc::Receiver<Vec<u8>>,
    ) -> io::Result<()> {
        for bytes in data {
            if socket.write_all(&bytes).is_err() {
                return self.sender.message(&Message::Closed(number));
            }
            self.sender.message(&Message::Credit(number))?;
        }
        Ok(())
    }
}

struct Stream {
    mux: Arc<Mux>,
    number: u32,
    data: mpsc::Receiver<Vec<u8>>,
    credits: mpsc::Receiver<()>,
}

impl Stream {
    fn start(self, open: impl FnOnce() -> io::Result<OwnedFd> + Send + 'static) -> io::Result<()> {
        let mux = self.mux.clone();
        let number = self.number;
        let work = move || {
            open()
                .and_then(|socket| self.relay(&socket.into()))
                .or_else(|_| mux.refuse(number))
                .log_error("refuse a stream");
            mux.streams.lock().remove(&number);
        };
        std::thread::Builder::new().spawn(work).map(drop)
    }

    fn relay(self, socket: &File) -> io::Result<()> {
        let Self { mux, number, data, credits } = self;
        std::thread::scope(|scope| {
            let send = || mux.send_from(socket, number, credits).log_error("send a stream's data");
            std::thread::Builder::new().spawn_scoped(scope, send)?;
            mux.write_to(socket, number, data).log_error("deliver a stream's data");
            rustix::net::shutdown(socket, Shutdown::Write).log_error("end a stream");
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// A session echoes, and the agent's socket never reads. All else is refused.
    fn connect(service: Service) -> io::Result<OwnedFd> {
        let (near, far) = UnixStream::pair()?;
        match service {
            Service::Session => drop(std::thread::spawn(move || io::copy(&mut &far, &mut &far))),
            Service::AgentSocket => std::mem::forget(far),
            _ => return Err(io::ErrorKind::ConnectionRefused.into()),
        }
        Ok(near.into())
    }

    fn start(port: UnixStream, side: Side) -> (Arc<Mux>, std::thread::JoinHandle<io::Error>) {
        let (receiver, sender) = frame::split(port).unwrap();
        let mux = Mux::new(sender, side);
        let serving = mux.clone();
        (mux, std::thread::spawn(move || serving.serve(receiver, connect)))
    }

    fn linked() -> Arc<Mux> {
        let (host, guest) = UnixStream::pair().unwrap();
        start(guest, Side::Guest);
        start(host, Side::Host).0
    }

    #[test]
    fn a_stream_is_whole_beside_one_that_is_stuck() {
        let mux = linked();
        let mut stuck = mux.connect(Service::AgentSocket).unwrap();
        std::thread::spawn(move || stuck.write_all(&vec![0; 8 << 20]));

        let sent = Vec::from_iter((0..3_000_000_u32).map(|index| (index % 251) as u8));
        let echo = mux.connect(Service::Session).unwrap();
        let mut received = Vec::new();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                (&echo).write_all(&sent).unwrap();
                echo.shutdown(std::net::Shutdown::Write).unwrap();
            });
            (&echo).read_to_end(&mut received).unwrap();
        });
        assert!(received == sent);
    }

    #[test]
    fn a_refused_stream_ends_at_once() {
        let mut refused = linked().connect(Service::SshAgent).unwrap();
        assert_eq!(refused.read(&mut [0]).unwrap(), 0);
    }

    #[test]
    fn a_peer_that_ignores_its_credit_is_cut_off() {
        let (host, guest) = UnixStream::pair().unwrap();
        let (_, serving) = start(host, Side::Host);
        let (mut receiver, sender) = frame::split(guest).unwrap();
        std::thread::spawn(move || while receiver.frame::<Message>().is_ok() {});
        sender.message(&Message::Open(1, Service::AgentSocket)).unwrap();
        std::thread::spawn(move || while sender.data(1, &[0; MAX_DATA_BYTES]).is_ok() {});
        assert_eq!(serving.join().unwrap().to_string(), "data came without a credit");
    }
}
