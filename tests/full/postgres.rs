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
