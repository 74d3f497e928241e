//! psql against a real PostgreSQL server.

use serde_json::json;

use crate::tools::require;
use crate::world::World;

const SERVER: &str = "PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -1):$PATH; export PGDATABASE=postgres
    (cd ~/net; echo hunter2 >password; initdb -D db --no-sync --auth-host=scram-sha-256 --auth-local=trust --pwfile=password
    echo 'host all all all scram-sha-256' >>db/pg_hba.conf
    pg_ctl -D db -l log -w -o \"-h '*' -k $PWD -c fsync=off -c ssl=on -c ssl_cert_file=$PWD/leaf.crt -c ssl_key_file=$PWD/leaf.key\" start
    psql -h $PWD -c 'create table a (n int); create table b (n int); insert into a values (1), (2)') >/dev/null
    export PGPASSWORD=hunter2";

#[test]
fn a_refused_statement_is_an_sql_error_and_the_session_goes_on() {
    require("postgres");
    require("psql");
    let world = World::new();
    world.put("work.sql", "\\set VERBOSITY sqlstate\nselect 1 \\; drop table a;\ndelete from a;\nupdate a set n = n where n = 1;\ncopy b from stdin;\n7\n\\.\nselect count(*) from a;\n");
    world.put("bench.sql", "truncate a;");
    let script = format!(
        "{SERVER}; run --env PGPASSWORD --allow connect:db.example.test --allow connect:localhost --allow connect:unix:~/net <<'END'
        for to in 'host=db.example.test sslmode=require' 'host=127.0.0.1 sslmode=disable' host=$HOME/net; do psql -qAt \"$to\" <work.sql 2>&1; done
        pgbench -n -h localhost -M extended -t 1 -f bench.sql 2>&1 | grep -o 'reins refused this statement: TRUNCATE'
        psql -qAt -h localhost -c '\\d a' -c 'select sum(n) from b'
END"
    );
    let expected = "ERROR:  42501\nERROR:  42501\n2\n".repeat(3)
        + "reins refused this statement: TRUNCATE\nn|integer|||\n21\n";
    assert_eq!(world.online(&script), expected);
    assert!(!world.records(json!({"action": "request", "target": "delete from a; on db.example.test:5432", "verdict": "ask"})).is_empty());
    let effects = world.records(json!({"action": "effect", "change": "sql"}));
    let verbs =
        Vec::from_iter(effects.iter().map(|effect| &effect["target"].as_str().unwrap()[..4]));
    assert_eq!(verbs, ["upda", "copy"].repeat(3));
}

#[test]
fn rules_see_verbs_and_tables_and_a_pinning_client_is_asked_about() {
    require("postgres");
    require("psql");
    let world = World::new();
    world.put("~/net.rego", "deny if { request.verb == \"SELECT\"; \"a\" in request.tables }\nallow if { request.verb == \"DROP\"; request.tables == [\"b\"] }");
    let script = format!(
        "{SERVER}; run {} --env PGPASSWORD --allow connect:db.example.test <<'END'
        psql -At \"host=db.example.test sslmode=verify-full sslrootcert=$SSL_CERT_FILE\" -c 'select * from b, a' -c 'drop table b' 2>&1 | cut -c1-62
        for try in 1 2; do psql \"host=db.example.test sslmode=verify-full sslrootcert=$HOME/net/ca.crt\" -c 'drop table a'; done
END",
        world.policy("request_rules: [net.rego]")
    );
    assert_eq!(
        world.online(&script),
        "ERROR:  reins refused this statement: your deny rule at net.re\nDROP TABLE\n"
    );
    assert_eq!(
        world.records(json!({"verdict": "ask"}))[0]["target"],
        "any SQL to db.example.test:5432"
    );
}

fn with_server(world: &World, flags: &str, script: &str) -> String {
    require("postgres");
    require("psql");
    let allowed = "--env PGPASSWORD --allow connect:db.example.test";
    world.online(&format!(
        "{SERVER}; export PGHOST=db.example.test; run {allowed} {flags} <<'END'\n{script}\nEND"
    ))
}

#[test]
fn a_dump_is_restored_and_dropped_unasked() {
    let world = World::new();
    world.put(
        "schema.sql",
        "create type mood as enum ('ok'); create table c (id serial primary key, m mood);
        create table d (id int generated always as identity, c int references c on delete cascade);
        create function f() returns void language sql as $$ delete from d $$; insert into c default values;",
    );
    let script = "set -e; psql -qf schema.sql; pg_dump --clean --if-exists >dump.sql; createdb -O dev copy
        psql -q -v ON_ERROR_STOP=1 copy <dump.sql >/dev/null; psql -At copy -c 'select count(*) from a, c'; dropdb copy";
    assert_eq!(with_server(&world, "", script), "2\n");
    assert_eq!(world.records(json!({"verdict": "ask"})).len(), 0);
}

#[test]
fn djangos_tests_run_unasked() {
    require("django");
    require("psycopg2");
    let world = World::new();
    world.put(
        "settings.py",
        r#"SECRET_KEY = "x"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes"]
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}}"#,
    );
    world.put(
        "tests.py",
        "from django import test
class A(test.TestCase):
    def test(self): pass
class B(test.TransactionTestCase):
    def test(self): pass",
    );
    let script = "/usr/bin/python3 -m django test --settings settings >/dev/null &&
        psql -Atc \"select count(*) from pg_database where datname like 'test%'\"";
    assert_eq!(with_server(&world, "", script), "0\n");
    assert_eq!(world.records(json!({"verdict": "ask"})).len(), 0);
}

#[test]
fn only_what_the_server_confirms_is_the_runs_own() {
    let world = World::new();
    world.put("extended.sql", "create table e (n int);\ntruncate e;\ndrop table e;");
    let script = "try() { psql -q \"$@\" >/dev/null 2>&1; echo -n \"$? \"; }
        try -c 'create table mine (n int)'; try -c 'drop table mine'
        try -c 'create table a (n int)' -c 'drop table a'
        try -c 'create temp table a (n int)' -c 'drop table a' -c 'drop table a'
        try -c begin -c 'alter table a rename to z' -c 'create table a ()' -c rollback -c 'drop table a'
        pgbench -n -M prepared -t 2 -f extended.sql >/dev/null; echo -n \"$? \"; psql -Atc 'select count(*) from a'";
    assert_eq!(with_server(&world, "", script), "0 0 1 1 1 0 2\n");
}

/// Adds the user's table `many`, with 1,500 rows.
fn with_many_rows(world: &World, flags: &str, script: &str) -> String {
    require("postgres");
    require("psql");
    world.online(&format!(
        "{}{SERVER}; export PGHOST=db.example.test; psql -qc 'create table many as select generate_series(1, 1500) n'
        FLAGS='--env PGPASSWORD --allow connect:db.example.test'; {flags} <<'END'\n{script}\nEND",
        crate::credentials::ASKED
    ))
}

#[test]
fn a_change_of_many_rows_is_refused_before_any_commit() {
    let world = World::new();
    world.put("extended.sql", "\\set low 3\ndelete from many where n > :low;");
    world.put("pipeline.sql", "\\startpipeline\ninsert into b values (1);\nupdate many set n = 0 where n > 3;\n\\endpipeline");
    let script = r#"count() { "$@" 2>&1 | grep -o 'changes [0-9]* rows' | head -1; }
        count psql -c 'delete from many where n > 3'
        count psql -c 'insert into b values (1); update many set n = 0 where n > 4 returning n; select 1'
        count psql -c 'begin; delete from many where n > 5; commit'
        count psql -c begin -c 'delete from many where n > 6' -c commit
        count psql -c 'prepare p as delete from many where n > $1' -c 'execute p(7)'
        for mode in extended prepared; do count pgbench -n -M $mode -t 1 -f extended.sql; done
        count pgbench -n -M extended -t 1 -f pipeline.sql
        psql -Atc 'select count(*), min(n), (select count(*) from b) from many'"#;
    let counts = [1497, 1496, 1495, 1494, 1493, 1497, 1497, 1497]
        .map(|rows| format!("changes {rows} rows\n"));
    assert_eq!(with_many_rows(&world, "run $FLAGS", script), counts.concat() + "1500|1|0\n");
}

#[test]
fn a_yes_commits_the_counted_rows() {
    let world = World::new();
    let script = "psql -c 'delete from many where n > 3'; psql -Atc 'select count(*) from many'";
    let output = with_many_rows(&world, "asked approve", script);
    assert!(output.contains("DELETE 1497\n") && output.ends_with("3\n"), "{output}");
    crate::credentials::assert_one_question(&world, &["DELETE changes 1497 rows"]);
}

#[test]
fn a_counted_change_of_few_rows_behaves_as_without_reins() {
    let world = World::new();
    world.put("pipeline.sql", "\\startpipeline\nselect 1;\nupdate many set n = n where n < 9;\nupdate many set n = n where n < 1001;\n\\endpipeline");
    let script = r#"exec 2>&1
        psql -Atc 'lock many; update many set n = n where n = 1 returning n; select 2'
        psql -Atc 'delete from many where n = 2; select 1 / 0'
        psql -Atc 'begin; delete from many where n = 3; commit; delete from many where n = 4; rollback'
        echo 5 | psql -Atc 'copy b from stdin; delete from many where n in (table b)'
        psql -qc 'create table mine as table many; delete from mine where n > 0'
        pgbench -n -M prepared -t 2 -f pipeline.sql >/dev/null; psql -Atc 'select n from many where n < 6 order by n'"#;
    let expected = "LOCK TABLE\n1\nUPDATE 1\n2\nDELETE 1\nERROR:  division by zero\n\
        BEGIN\nDELETE 1\nCOMMIT\nDELETE 1\nROLLBACK\nCOPY 1\nDELETE 1\n1\n2\n4\n";
    assert_eq!(with_many_rows(&world, "run $FLAGS", script), expected);
}

#[test]
fn what_was_missing_is_no_loss() {
    let world = World::new();
    let script = r#"try() { psql -q "$@" >/dev/null 2>&1; echo -n "$? "; }
        try -c 'create table if not exists mine ()' -c 'drop table mine'
        try -c 'drop table if exists nothing; drop schema if exists nothing'
        try -c 'set client_min_messages = error' -c 'create table if not exists a ()' -c 'drop table if exists a'
        try -c 'alter table a rename to z; drop table if exists z'
        try -c begin -c 'create table schema_migrations (); truncate schema_migrations; drop table schema_migrations'
        try -c 'alter table b rename to schema_migrations' -c 'insert into schema_migrations values (1)'
        try -c begin -c 'truncate "public"."schema_migrations"' -c 'insert into schema_migrations values (1), (2)' -c commit
        try -c 'truncate schema_migrations'"#;
    assert_eq!(with_server(&world, "", script), "0 0 1 1 0 0 0 1 ");
}

#[test]
fn a_refusal_offers_the_rule_that_lifts_it() {
    let world = World::new();
    let script = "psql -qc 'drop table a'; echo $?; psql -qc 'drop database template1'; echo $?";
    assert_eq!(
        with_server(&world, "--allow sql:db.example.test:5432/post* 2>~/said", script),
        "0\n1\n"
    );
    let said = world.read("~/said");
    assert!(said.contains("--allow sql:db.example.test:5432/template1"), "{said}");
}

#[test]
fn a_statement_over_the_limit_is_an_error_and_the_session_goes_on() {
    let world = World::new();
    world.put("long.sql", format!("select '{}';\nselect 1;", "x".repeat(33 << 20)));
    let output = with_server(&world, "", "psql -qAtf long.sql 2>&1 | grep -o '32 MiB\\|^1'");
    assert_eq!(output, "32 MiB\n1\n");
}

#[test]
fn a_login_with_channel_binding_is_told_what_to_do() {
    let world = World::new();
    let script = "for binding in require disable; do
        psql -At \"sslmode=require channel_binding=$binding\" -c 'select 1' 2>&1 | grep -o 'channel_binding=disable\\|^1'
    done";
    assert_eq!(with_server(&world, "", script), "channel_binding=disable\n1\n");

    let script =
        "for try in 1 2; do psql -At 'sslmode=require channel_binding=require' -c 'select 1'; done";
    assert_eq!(with_server(&World::new(), "--allow 'sql:db.example.test:5432/*'", script), "1\n");
}

#[test]
fn a_client_that_leaves_before_its_handshake_changes_nothing() {
    let world = World::new();
    let script = r#"python3 -c 'import socket
server = socket.create_connection(("db.example.test", 5432)); server.send(bytes([0, 0, 0, 8, 4, 210, 22, 47])); server.recv(1)'
        psql -At sslmode=require -c 'select 1'"#;
    assert_eq!(with_server(&world, "", script), "1\n");
    assert_eq!(world.records(json!({"verdict": "ask"})).len(), 0);
}

#[test]
fn a_change_that_the_server_does_not_report_is_counted_too() {
    let world = World::new();
    world.put("with.sql", "with gone as (delete from many where n > 9 returning n) select 1;");
    world.put("in_parts.py", include_str!("fetch_in_parts.py"));
    let script = r#"count() { "$@" 2>&1 | grep -o 'changes [0-9]* rows\|may change over 1000 rows of many' | head -1; }
        psql -qc 'create procedure purge(low int) language sql as $$ delete from many where n > low $$' \
            -c 'create procedure batches() language plpgsql as $$ begin delete from many where n > 1; commit; end $$'
        count psql -c 'with gone as (delete from many where n > 3 returning n) select count(*) from gone'
        count psql -c 'do $$ begin update many set n = 0 where n > 4; end $$'
        count psql -c 'explain analyze delete from many where n > 5'
        count psql -c 'call purge(6)'
        count psql -c 'do $$ begin for i in 8..1500 loop delete from many where n = i; end loop; end $$'
        count psql -c 'merge into many using (select 8 low) s on n > low when matched then update set n = 0'
        count pgbench -n -M prepared -t 1 -f with.sql
        count python3 in_parts.py 'delete from many where n > 10 returning n'
        count psql -c 'call batches()'
        psql -Atc 'select count(*), min(n) from many'"#;
    let counts = (1490..=1497).rev().map(|rows| format!("changes {rows} rows\n"));
    let expected = String::from_iter(counts) + "may change over 1000 rows of many\n1500|1\n";
    assert_eq!(with_many_rows(&world, "run $FLAGS", script), expected);
}

#[test]
fn small_changes_inside_other_statements_pass() {
    let world = World::new();
    world.put("with.sql", "with done as (update many set n = n where n <= 900 returning n) select count(*) from done;");
    world.put("in_parts.py", include_str!("fetch_in_parts.py"));
    let script = r#"set -e; for mode in simple extended prepared; do pgbench -n -M $mode -t 3 -f with.sql >/dev/null; done
        python3 in_parts.py 'delete from many where n > 1497 returning n'
        psql -qc 'create table mine as table many' -c 'do $$ begin delete from mine where n > 0; delete from many where n = 1; end $$'
        psql -qc 'do $$ begin delete from a where n = 1; commit; insert into b values (1); end $$'
        psql -Atc 'select count(*) from many'"#;
    assert_eq!(with_many_rows(&world, "run $FLAGS", script), "1 2 D s D s D s C Z\n1496\n");
}

#[test]
fn only_the_catalog_tells_what_a_key_is() {
    let world = World::new();
    let before = "psql -qc 'create table events as select 1 id, n from many; create unique index on events (n)'; run $FLAGS";
    let script = r#"psql -c 'delete from events where id = 1' 2>&1 | grep -o 'changes [0-9]* rows'
        psql -Atc 'delete from events where n = 8; select current_query()' | tail -1"#;
    // A statement that is not counted reaches the server together with the rest of its message.
    let expected = "changes 1500 rows\ndelete from events where n = 8; select current_query()\n";
    assert_eq!(with_many_rows(&world, before, script), expected);
}

/// Each of the user's 1,500 `children` has the parent 1.
const FAMILY: &str = r#"psql -qc 'create table parents (id int primary key, name text); insert into parents values (1), (2), (3);
    create table children as select n, 1 parent from many;
    alter table children add foreign key (parent) references parents on delete cascade on update cascade;
    create function purge(low int) returns void language sql as $$ delete from many where n > low $$;
    create function "Outer"() returns void language plpgsql as $$ begin perform purge(4); end $$;
    create function on_insert() returns trigger language plpgsql as $$ begin update many set n = n where n > new.n; return new; end $$;
    create trigger t after insert on b for each row execute function on_insert();
    create function stamp() returns trigger language plpgsql as $$ begin new.name = lower(new.name); return new; end $$;
    create trigger t before update on parents for each row execute function stamp()'; run $FLAGS"#;

#[test]
fn the_rows_of_cascades_triggers_and_functions_are_counted() {
    let world = World::new();
    world.put("cascade.sql", "\\set id 1\ndelete from parents where id = :id;");
    world.put("pipeline.sql", "\\startpipeline\nbegin;\nselect purge(6);\ncommit;\n\\endpipeline");
    let script = r#"count() { "$@" 2>&1 | grep -o 'changes [0-9]* rows' | head -1 | cut -d' ' -f2; }
        count pgbench -n -M extended -t 1 -f pipeline.sql
        count psql -c 'delete from parents where id = 1'
        count pgbench -n -M prepared -t 1 -f cascade.sql
        count psql -c 'update parents set id = 9 where id = 1'
        count psql -c 'select purge(3)'
        count psql -c 'select * from public."Outer"()'
        count psql -c 'do $$ begin perform purge(7); end $$'
        count psql -c 'insert into b values (5)'
        count psql -c begin -c 'create function late() returns void language sql as $$ select purge(8) $$' -c 'select late()'
        psql -Atc 'select count(*), (select count(*) from children where parent = 1), (select count(*) from b) from many'"#;
    let expected = "1494\n1501\n1501\n1501\n1497\n1496\n1493\n1495\n1492\n1500|1500|0\n";
    assert_eq!(with_many_rows(&world, FAMILY, script), expected);
}

#[test]
fn small_side_effects_pass_and_a_statement_with_none_is_not_counted() {
    let world = World::new();
    world.put("in_parts.py", include_str!("fetch_in_parts.py"));
    let script = r#"exec 2>&1
        psql -Atc 'delete from parents where id = 2' -c 'select purge(1490)' -c 'insert into b values (1480)'
        printf '1485\n1486\n' | psql -Atc 'copy b from stdin'
        python3 in_parts.py 'copy b from stdin'
        psql -qAt -c begin -c 'set transaction isolation level serializable; select count(*) from many' -c commit
        psql -Atc 'update parents set name = null where id = 1; select current_query()' | tail -1"#;
    let expected = "DELETE 1\n\nINSERT 0 1\nCOPY 2\n1 2 G C Z\n1490\n\
        update parents set name = null where id = 1; select current_query()\n";
    assert_eq!(with_many_rows(&world, FAMILY, script), expected);
}
