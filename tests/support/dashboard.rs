//! A running `reins dashboard`.

use std::io::{BufRead, BufReader};

use super::world::{Running, World};

pub struct Server {
    pub process: Running,
    /// Its host and port.
    pub address: String,
    pub token: String,
}

/// Starts the dashboard, and reads the first line that it prints.
pub fn serve(world: &World, flags: &[&str]) -> Server {
    let mut process = world.spawn(&[&["reins", "dashboard"], flags].concat());
    let mut url = String::new();
    // Unbuffered, so that the later lines stay in the pipe.
    let mut output = BufReader::with_capacity(1, process.0.stdout.as_mut().unwrap());
    output.read_line(&mut url).unwrap();
    let (address, token) =
        url.trim().strip_prefix("http://").unwrap().split_once("/?token=").unwrap();
    Server { process, address: address.to_owned(), token: token.to_owned() }
}
