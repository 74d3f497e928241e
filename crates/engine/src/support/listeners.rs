//! Finds the process behind a port on this machine.
//!
//! Landlock keeps the supervisor from other processes' descriptors. So this goes by what anyone
//! can see: the socket's owner, and the names and arguments of that user's processes.

use std::net::SocketAddr;

use procfs::net::TcpState;
use procfs::process::{Process, Stat};
use reins_model::{Endpoint, Transport, text};

/// Servers and what forwards to them, each with the port that it takes if it is given none.
const SERVERS: [(&str, Option<u16>); 13] = [
    ("postgres", Some(5432)),
    ("pgbouncer", Some(6432)),
    ("mysqld", Some(3306)),
    ("mariadbd", Some(3306)),
    ("redis-server", Some(6379)),
    ("valkey-server", Some(6379)),
    ("docker-proxy", None),
    ("rootlessport", None),
    ("pasta", None),
    ("cloud-sql-proxy", None),
    ("kubectl", None),
    ("ssh", None),
    ("socat", None),
];

/// As in "probably postgres, process 812".
pub fn describe_listener(to: &Endpoint<'_>) -> Option<String> {
    let Endpoint::Inet { address, transport: Transport::Tcp, .. } = *to else { return None };
    if !address.ip().is_loopback() {
        return None;
    }
    let owner = owner_of(address)?;
    let processes = procfs::process::all_processes().ok()?.flatten();
    let owned = processes.filter(|process| process.uid().is_ok_and(|uid| uid == owner));
    let owned = Vec::from_iter(owned);
    let servers = owned.iter().filter_map(|process| as_server(process, address.port()));
    // A server's workers are younger than it is.
    let likeliest =
        servers.min_by_key(|(names_port, stat)| (!names_port, stat.starttime, stat.pid));
    let likeliest = likeliest.map(|(_, stat)| stat);
    Some(match likeliest.or_else(|| started_with_port(&owned, address.port())) {
        Some(stat) => format!("probably {}, process {}", text::shown(&stat.comm), stat.pid),
        None => format!("a process of the user with id {owner}"),
    })
}

fn owner_of(address: SocketAddr) -> Option<u32> {
    let takes = |local: SocketAddr| {
        local.port() == address.port()
            && (local.ip() == address.ip() || local.ip().is_unspecified())
    };
    let lists = [procfs::net::tcp, procfs::net::tcp6];
    let mut sockets = lists.into_iter().flat_map(|list| list()).flatten();
    Some(sockets.find(|each| each.state == TcpState::Listen && takes(each.local_address))?.uid)
}

/// If it may be the server at `port`: whether its arguments name that port, and its status.
fn as_server(process: &Process, port: u16) -> Option<(bool, Stat)> {
    let stat = process.stat().ok()?;
    let (_, usual_port) = SERVERS.iter().find(|(name, _)| *name == stat.comm)?;
    let arguments = process.cmdline().ok()?.join(" ");
    let mut numbers = arguments.split(|next: char| !next.is_ascii_digit());
    let names_port = numbers.any(|number| number.parse() == Ok(port));
    (names_port || *usual_port == Some(port)).then_some((names_port, stat))
}

/// The youngest process from before the run whose arguments name `port`. Older ones that do have
/// probably just launched it, and those of the run are clients.
fn started_with_port(processes: &[Process], port: u16) -> Option<Stat> {
    let run_began = Process::myself().ok()?.stat().ok()?.starttime;
    let is_port = |word: &String| {
        !word.contains(' ') && word.rsplit([':', '=']).next() == Some(&port.to_string())
    };
    let naming =
        processes.iter().filter(|each| each.cmdline().is_ok_and(|words| words.iter().any(is_port)));
    let stats = naming.filter_map(|each| each.stat().ok());
    stats.filter(|stat| stat.starttime < run_began).max_by_key(|stat| (stat.starttime, stat.pid))
}
