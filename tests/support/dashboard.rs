//! A running `reins dashboard`.

use std::io::{BufRead, BufReader};

use super::world::{Running, World};

/// Starts the dashboard. Returns the server, its address and its token.
pub fn serve(world: &World) -> (Running, String, String) {
    let mut server = world.spawn(&["reins", "dashboard"]);
    let mut url = String::new();
    BufReader::new(server.0.stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
    let (address, token) =
        url.trim().strip_prefix("http://").unwrap().split_once("/?token=").unwrap();
    (server, address.to_owned(), token.to_owned())
}
