use proptest::prelude::*;

use super::Dialect::{Mysql, Postgres};
use super::*;
use crate::testing::{config, mutations_of};

/// Each line is `harmless` or `harmful`, the dialects that it is for, and SQL.
const CASES: &str = include_str!("cases.txt");

fn is_harmful(sql: &str, dialect: Dialect) -> bool {
    statements(sql, dialect).iter().any(|statement| !statement.harms.is_empty())
}

#[test]
fn harm_is_found_wherever_it_is_and_nowhere_else() {
    let mut wrong = Vec::new();
    for line in CASES.lines().filter(|line| !line.is_empty()) {
        let (expected, rest) = line.split_once(' ').unwrap();
        let (dialects, sql) = rest.trim_start().split_once(' ').unwrap();
        for (name, dialect) in [("postgres", Postgres), ("mysql", Mysql)] {
            let applies = dialects == name || dialects == "both";
            if applies && is_harmful(&sql.replace('⏎', "\n"), dialect) != (expected == "harmful")
            {
                wrong.push(format!("{name}: {line}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn verbs_and_tables() {
    for (sql, expected) in [
        ("DROP TABLE public.Users, \"B\"", "DROP users B"),
        ("select * from b, a x join only c on x.n = c.n, (d cross join e)", "SELECT b a c d e"),
        ("select extract(year from day), a is distinct from b from t for update", "SELECT t"),
        ("(select (select 1 from a) from (select 2 from b) c order by x, y)", "SELECT a b"),
        ("copy t (a, b) to stdout", "COPY t"),
        ("copy t from stdin", "COPY t"),
        ("copy (select * from t) to stdout", "COPY t"),
        ("table t", "SELECT t"),
        (
            "insert into t (a, b) values (1, 2), (3, 4) on conflict do update set a = 1, b = 2",
            "INSERT t",
        ),
        ("update t set a = 1, b = 2 from u, v where true", "UPDATE t u v"),
        ("delete from t using u where t.a = u.a", "DELETE t u"),
        ("truncate table a, b", "TRUNCATE a b"),
        ("alter table t add a int references u, add b int", "ALTER t u"),
        ("create index on t (a, b)", "CREATE t"),
        ("with x as (update t set a = 1) select * from x", "SELECT x; UPDATE t"),
        ("merge into t using u on true when matched then delete", "MERGE t u; DELETE t u"),
        ("do $$ begin perform 1; insert into t values (1); end $$", "DO; INSERT t"),
    ] {
        let describe =
            |each: &Statement| format!("{} {}", each.verb, each.tables.join(" ")).trim().to_owned();
        let found: Vec<_> = statements(sql, Postgres).iter().map(describe).collect();
        assert_eq!(found.join("; "), expected, "{sql}");
    }
}

#[test]
fn only_a_change_by_key_goes_uncounted() {
    let is_counted = |sql: &str, dialect| {
        let columns = ["id,primary,0", "a,,0", "user_id,pair,0", "b,pair,0", "name,name,1"];
        let row = |column| format!("t,{column}").split(',').map(String::from).collect();
        let keys = super::TableKeys::from_rows(columns.map(row).to_vec());
        let mut changes = statements(sql, dialect).into_iter().filter_map(|each| each.row_change);
        changes.any(|change| !keys.bound(&change.pinned))
    };
    for sql in [
        "delete from t where id = 1",
        "update t set a = $1 where (\"t\".\"id\" = $2::uuid and 1=1) returning *",
        "delete from t where a > 1 and user_id in (1, '2', ?) and b = 3",
        "delete from t where name = 'x'",
        "delete from t where id = parameter",
        "delete from t where a > 1 limit 1000",
        "explain delete from t where a > 1",
    ] {
        assert!(!is_counted(sql, Postgres), "{sql}");
    }
    for sql in [
        "delete from t where user_id = 1",
        "delete from t where name = 0",
        "delete from t where uuid = 'x'",
        "delete from t where id = a",
        "delete from t where id = any($1)",
        "delete from t where a and id = 1 or b",
        "delete from t where not id = 1",
        "delete from t where id in (select id from u)",
        "delete from t using u where u.id = 1",
        "update t set a = 1 from u where u.id = 1",
        "delete from t where a > 1 limit 1001",
        "with u as (select 1) delete from t where a > 1",
    ] {
        assert!(is_counted(sql, Postgres), "{sql}");
    }
    assert!(is_counted("update t, u set t.a = 1 where u.id = 1", Mysql));
    assert!(!is_counted("create procedure p() begin select 1; delete from t where a; end", Mysql));
}

#[test]
fn a_message_is_cut_only_between_statements() {
    let statements = [
        "begin",
        "create rule r as on insert to t do (select ';'; select 2)",
        "create function f() returns int begin atomic select case when true then 1 end; end",
        "rollback to s",
        "end",
    ];
    let sql = statements.join(";") + ";; -- ;";
    let found = pieces(&sql, Postgres);
    assert_eq!(Vec::from_iter(found.iter().map(|piece| &sql[piece.range.clone()])), statements);
    let controls = Vec::from_iter(found.iter().map(|piece| piece.is_transaction_control));
    assert_eq!(controls, [true, false, false, false, true]);
}

#[test]
fn size_and_depth_are_no_obstacle_within_the_limits() {
    let rows = ",(1)".repeat(60_000);
    assert!(!is_harmful(&format!("insert into a values (1){rows}"), Postgres));
    assert!(is_harmful(&format!("insert into a values (1){rows}; drop table a"), Postgres));
    assert!(!is_harmful(
        &format!("select {}1{}", "(".repeat(60_000), ")".repeat(60_000)),
        Postgres
    ));
    assert!(is_harmful(&"with a as (".repeat(1000), Postgres), "too deep to judge");
    assert!(is_harmful(&"a;".repeat(MAX_STATEMENTS + 2), Postgres), "too many to judge");
}

fn any_case() -> impl Strategy<Value = String> {
    let lines: Vec<_> = CASES.lines().filter(|line| !line.is_empty()).collect();
    prop::sample::select(lines)
        .prop_flat_map(|line| mutations_of(&line.as_bytes()[18..]))
        .prop_map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_drop_is_found_whatever_follows(sql in any_case()) {
        for dialect in [Postgres, Mysql] {
            let found = statements(&format!("drop table t; {sql}"), dialect);
            prop_assert!(!found[0].harms.is_empty() && found.len() < sql.len() + 4);
        }
    }

    #[test]
    fn any_change_gives_a_whole_selection_or_none(sql in any_case()) {
        let found = pieces(&sql, Mysql);
        for change in statements(&sql, Mysql).into_iter().filter_map(|each| each.row_change) {
            if let Some(piece) = found.iter().find(|piece| piece.range.contains(&change.offset)) {
                let query = selection(&sql, sql.as_bytes(), piece.range.clone(), change.offset);
                prop_assert!(query.is_none_or(|query| query.ends_with(b"FOR UPDATE")));
            }
        }
    }

    #[test]
    fn nothing_in_a_string_is_harmful(sql in any_case()) {
        let quoted = sql.replace('\\', "\\\\").replace('\'', "''");
        for dialect in [Postgres, Mysql] {
            let select = format!("select '{quoted}'");
            prop_assert!(!is_harmful(&select, dialect));
        }
    }
}
