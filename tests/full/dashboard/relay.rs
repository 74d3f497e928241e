//! A way to the dashboard that a test can stall or cut.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Up,
    /// Requests get through, and their replies wait.
    Stalled,
    Cut,
}

pub struct Relay(Arc<Mutex<Link>>);

impl Relay {
    pub fn start(listener: TcpListener, server: String) -> Self {
        let link = Arc::new(Mutex::new(Link::Up));
        let relay = Self(link.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if *link.lock().unwrap() != Link::Cut {
                    join(client, &server, link.clone()).ok();
                }
            }
        });
        relay
    }

    pub fn set(&self, link: Link) {
        *self.0.lock().unwrap() = link;
    }
}

fn join(client: TcpStream, server: &str, link: Arc<Mutex<Link>>) -> io::Result<()> {
    let server = TcpStream::connect(server)?;
    let (mut requests, mut to_server) = (client.try_clone()?, server.try_clone()?);
    thread::spawn(move || io::copy(&mut requests, &mut to_server));
    server.set_read_timeout(Some(Duration::from_millis(20)))?;
    thread::spawn(move || {
        pass_replies(&server, &client, &link).ok();
        client.shutdown(Shutdown::Both)
    });
    Ok(())
}

fn pass_replies(mut from: &TcpStream, mut to: &TcpStream, link: &Mutex<Link>) -> io::Result<()> {
    let mut waiting = Vec::new();
    let mut buffer = [0; 16 << 10];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => waiting.extend(&buffer[..count]),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        let link = *link.lock().unwrap();
        match link {
            Link::Up => to.write_all(&std::mem::take(&mut waiting))?,
            Link::Stalled => {}
            Link::Cut => return Ok(()),
        }
    }
}
