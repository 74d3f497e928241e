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
fn a_change_of_many_rows_is_counted_before_it_runs() {
    require("pymysql");
    let world = World::new();
    world.put(
        "prepared.py",
        r#"import pymysql, struct
db = pymysql.connect(host="127.0.0.1", port=3344, database="app")
db._execute_command(0x16, "update many set n = ? where n > ?")
id = db._read_packet().get_all_data()[1:5]
for _ in range(3):
    db._read_packet()
for types, low in (b"\1\3\0\3\0", 1499), (b"\0", 8):
    db._execute_command(0x17, id + b"\0\1\0\0\0\0" + types + struct.pack("<ii", 1500, low))
    try:
        db._read_packet()
    except pymysql.Error as error:
        print(error)
"#,
    );
    let script = format!(
        r#"count() {{ "$@" 2>&1 | grep -o 'changes [0-9]* rows'; }}
        for sql in 'delete from many where n > 3' 'update ignore many m set n = 0 where m.n > 4 order by n limit 1400' \
            'delete many from many join t where n > a' 'delete from many where n > 6 returning n'; do count my {TCP} -e "$sql"; done
        count /usr/bin/python3 prepared.py
        my {TCP} -e 'delete from many where n > 500; select row_count(), count(*), min(n) from many'"#
    );
    require("mariadbd");
    let output = world.online(&format!(
        "{SERVER}; my {TCP} -e 'create table many select seq n from seq_1_to_1500'
        run --allow connect:localhost <<'END'\n{script}\nEND"
    ));
    let counts = [1497, 1400, 1493, 1494, 1492].map(|rows| format!("changes {rows} rows\n"));
    assert_eq!(output, counts.concat() + "1000\t500\t1\n");
}

#[test]
fn a_dump_is_restored_unasked_where_it_replaces_nothing() {
    let world = World::new();
    let script = format!(
        "mariadb-dump --no-defaults {TCP} app >dump.sql; sed 's/`t`/`u`/' dump.sql | my {TCP}; echo $?
        my {TCP} -e 'select a from u; drop table u; create database if not exists d; drop database d'; echo $?
        my {TCP} <dump.sql 2>/dev/null; echo $?"
    );
    assert_eq!(with_server(&world, "", &script), "0\n7\n0\n1\n");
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

#[test]
fn a_procedure_is_judged_by_its_body_and_a_key_by_the_catalog() {
    require("mariadbd");
    let world = World::new();
    world.put(
        "~/schema.sql",
        "create table many (n int primary key, id int, name varchar(9) unique) select seq n, 1 id, concat('x', seq) name from seq_1_to_1500;
        delimiter //
        create procedure sweep(low int) begin delete from many where n > low; end //
        create procedure outer_one() begin if true then call sweep(3); end if; end //
        create procedure empty_it() truncate t //
        create procedure harmless(wanted int) begin
            create temporary table work select 1 a; delete from work; drop temporary table work;
            update t set a = 8 where a > 1; delete from many where n = wanted;
        end //",
    );
    let script = format!(
        r#"why() {{ my {TCP} --delimiter=// -e "$1" 2>&1 | grep -o 'changes [0-9]* rows\|over 1000 rows of [a-z.]*\|TRUNCATE'; }}
        for sql in 'call sweep(3)' 'call app.outer_one' 'call empty_it' 'begin not atomic delete from many where n > 3; end' \
            "execute immediate 'delete from many where n > 3'" 'delete from many where id = 1' 'delete from many where name = 0'; do why "$sql"; done
        my {TCP} -e "call harmless(5); delete from many where name = 'x6'; select count(*), (select a from t) from many""#
    );
    let server = SERVER.replace("mkdir -p db/app", "mkdir -p db/app; mariadb-install-db --no-defaults --datadir=$PWD/db --skip-innodb --default-storage-engine=MyISAM --skip-test-db");
    let output = world.online(&format!(
        "{server}; my {TCP} <~/schema.sql; run --allow connect:localhost <<'END'\n{script}\nEND"
    ));
    let expected = "over 1000 rows of many\nover 1000 rows of app.many\nTRUNCATE\n\
        over 1000 rows of many\nover 1000 rows of many\nchanges 1500 rows\nchanges 1500 rows\n1498\t8\n";
    assert_eq!(output, expected);
}
