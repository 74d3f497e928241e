//! `reins AGENT` does what `AGENT` does. The cases are the rows of agent_table.txt.

use reins_model::table::{self, Row};
use serde_json::json;

use crate::tools::require;
use crate::world::World;

/// What is wrong with a row's outcome, if anything.
fn fault_in(row: Row) -> Option<String> {
    let [agent, setup, arguments, expected] = [1, 2, 3, 4].map(|column| row.cell(column));
    require(agent);
    require("node");
    let world = World::new();
    world.put("~/prelude.sh", include_str!("agent_table.sh"));
    let plain = if expected == "same" {
        format!("{agent} {arguments} >~/plain; echo $? >>~/plain")
    } else {
        String::new()
    };
    world.online(&format!(
        "PATH=/var/tmp/reins-test-{agent}:$PATH; . ~/prelude.sh
        {setup}
        timeout 120 reins {agent} {arguments} >~/output 2>~/errors; echo $? >>~/output
        {plain}"
    ));

    let questions = world.records(json!({"verdict": "ask"}));
    let mut asked = Vec::from_iter(questions.iter().filter_map(|record| record["target"].as_str()));
    asked.dedup();
    let [output, errors, seen] =
        ["~/output", "~/errors", "~/net/seen"].map(|file| world.read(file));
    let is_as_expected = match expected.strip_prefix("asks ") {
        Some(target) => asked == [target],
        None if expected == "same" => asked.is_empty() && output == world.read("~/plain"),
        None => {
            asked.is_empty() && [&output, &errors, &seen].iter().any(|text| text.contains(expected))
        }
    };
    (!is_as_expected)
        .then(|| format!("{agent} {arguments} ({setup})\nasked {asked:?}\n{output}{errors}{seen}"))
}

/// Takes the rows that hold the text of `REINS_AGENT_ROWS`, or else the quick ones.
#[test]
fn each_row_holds() {
    let wanted = std::env::var("REINS_AGENT_ROWS").unwrap_or_else(|_| "quick".into());
    let lines = include_str!("agent_table.txt").lines().filter(|line| line.contains(&wanted));
    let rows = Vec::from_iter(lines.flat_map(table::rows));
    assert!(!rows.is_empty(), "no row holds `{wanted}`");
    let faults = Vec::from_iter(rows.into_iter().filter_map(fault_in));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
