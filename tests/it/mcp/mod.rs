//! Calls to the tools of MCP servers.

mod in_run;
mod one_server;

use crate::world::World;

fn add_scripts(world: &World) {
    world.put("rows.py", include_str!("rows.py"));
    world.put("rows_http.py", include_str!("rows_http.py"));
    world.put("client.py", include_str!("client.py"));
    world.put("done", "");
}
