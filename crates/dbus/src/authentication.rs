//! The lines with which a connection begins. The filter speaks to each side itself.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

const MAX_LINE_BYTES: u64 = 1024;

/// Logs in as the user of this process, and returns the bus's `OK` line.
pub fn log_in(bus: &mut BufReader<&UnixStream>) -> io::Result<String> {
    bus.get_mut().write_all(b"\0AUTH EXTERNAL\r\n")?;
    let mut line = read_line(bus)?;
    if line == "DATA" {
        bus.get_mut().write_all(b"DATA\r\n")?;
        line = read_line(bus)?;
    }
    if !line.starts_with("OK ") {
        return Err(io::Error::other(format!("the bus refuses the login: {line}")));
    }
    bus.get_mut().write_all(b"BEGIN\r\n")?;
    Ok(line)
}

/// Takes any client, since its caller has made the connection.
pub fn accept(client: &mut BufReader<&UnixStream>, acceptance: &str) -> io::Result<()> {
    loop {
        let line = read_line(client)?;
        let reply = match Vec::from_iter(line.trim_start_matches('\0').split_whitespace())[..] {
            ["BEGIN"] => return Ok(()),
            ["AUTH", "EXTERNAL"] => "DATA",
            ["AUTH", "EXTERNAL", _] | ["DATA", ..] => acceptance,
            ["AUTH" | "CANCEL" | "ERROR", ..] => "REJECTED EXTERNAL",
            // Such as the offer to pass descriptors.
            _ => "ERROR",
        };
        client.get_mut().write_all(format!("{reply}\r\n").as_bytes())?;
    }
}

fn read_line(input: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    input.take(MAX_LINE_BYTES).read_line(&mut line)?;
    line.strip_suffix("\r\n").map(str::to_owned).ok_or(io::ErrorKind::UnexpectedEof.into())
}
