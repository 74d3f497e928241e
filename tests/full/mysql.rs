//! Real clients against a real MariaDB server.

use serde_json::json;

use crate::tools::require;
use crate::world::World;

/// The database `app` has the table `t`, with one row. The socket's name gives nothing away.
const SERVER: &str = r#"(cd ~/net; mkdir -p db/app
    mariadbd --no-defaults --datadir=$PWD/db --socket=$PWD/s --port=3344 --skip-grant-tables --skip-innodb \
        --default-storage-engine=MyISAM --ssl-cert=$PWD/leaf.crt --ssl-key=$PWD/leaf.key --max-allowed-packet=64M &
    until mariadb --no-defaults -S s app -e 'create table t select 7 a'; do sleep 0.1; done) >/dev/null 2>&1
    my() { mariadb --no-defaults -N -D app "$@"; }; export -f my"#;
const TCP: &str = "-h 127.0.0.1 -P 3344";

fn with_server(world: &World, flags: &str, script: &str) -> String {
    require("mariadbd");
    let allowed =
        "--allow connect:localhost --allow connect:db.example.test --allow connect:unix:~/net";
    world.online(&format!("{SERVER}; run {allowed} {flags} <<'END'\n{script}\nEND"))
}

#[test]
fn a_refusal_is_the_servers_kind_of_error_on_every_transport() {
    let world = World::new();
    world.put("work.sql", "drop table t;\nselect a from t;\n");
    let script = format!(
        "for to in '{TCP} --skip-ssl' '{TCP} --compress' '-h db.example.test -P 3344 --ssl' \"-S $HOME/net/s\"; do
            my --force $to <work.sql 2>&1 | grep -o '^7\\|^ERROR.*DROP destroys data' | sort
        done"
    );
    let expected =
        "7\nERROR 1227 (42000) at line 1: reins refused this statement: DROP destroys data\n";
    assert_eq!(with_server(&world, "", &script), expected.repeat(4));
}

#[test]
fn prepared_statements_pipelines_and_long_statements_are_judged() {
    require("pymysql");
    let world = World::new();
    world.put("client.py", include_str!("mysql_client.py"));
    let expected = "\
        prepared drop: 1227\n\
        prepared create, then drop: ok\n\
        second of two: 1227\n\
        pipeline: ok 1227 ok\n\
        failed create, then drop: 1227\n\
        two packets: ok\n\
        two packets that drop: 1227\n\
        over the limit: 1227\n\
        long file: ok\n\
        rows: 1\n";
    assert_eq!(with_server(&world, "", "/usr/bin/python3 client.py"), expected);
}

#[test]
fn a_dump_is_restored_into_a_new_database_unasked() {
    let world = World::new();
    let script = format!(
        "set -e; mariadb-dump --no-defaults {TCP} app >dump.sql; my {TCP} -e 'create database copy'
        my {TCP} -D copy <dump.sql; my {TCP} -e 'select a from copy.t; drop database copy'"
    );
    assert_eq!(with_server(&world, "", &script), "7\n");
    assert_eq!(world.records(json!({"verdict": "ask"})).len(), 0);
}

#[test]
fn rego_and_the_sql_rule_apply() {
    let world = World::new();
    world.put("~/net.rego", r#"deny if { request.protocol == "mysql"; request.verb == "INSERT"; "t" in request.tables }"#);
    let flags =
        world.policy("request_rules: [net.rego]\nrules: [allow: {sql: 'localhost:3344/ap*'}]");
    let script = format!(
        "for sql in 'insert t values (1)' 'drop database other' 'truncate t'; do my {TCP} -e \"$sql\" 2>/dev/null; echo $?; done"
    );
    assert_eq!(with_server(&world, &flags, &script), "1\n1\n0\n");
    let offered = &world.records(json!({"verdict": "ask"}))[0]["rules"];
    assert_eq!(offered[0], json!({"kind": "sql", "pattern": "127.0.0.1:3344/other"}));
}
