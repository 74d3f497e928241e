//! Real clients log in to real databases, with placeholders for their passwords.

use crate::credentials::{ASKED, assert_one_question};
use crate::tools::require;
use crate::world::{SECRET, World};

/// Each user is named after the way in which it logs in.
const POSTGRES: &str = r#"PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -1):$PATH
    (cd ~/net; initdb -D db --no-sync --auth=trust
    printf '%s\n' 'local all dev trust' 'local all all scram-sha-256' 'host all clear all password' 'host all all all md5' >db/pg_hba.conf
    pg_ctl -D db -l log -w -o "-h '*' -k $PWD -c fsync=off -c ssl=on -c ssl_cert_file=$PWD/leaf.crt -c ssl_key_file=$PWD/leaf.key" start
    psql -h $PWD postgres -c "create user scram password 'REAL'; create user clear password 'REAL';
        set password_encryption = md5; create user md5 password 'REAL'") >/dev/null"#;
const MARIADB: &str = r#"(cd ~/net; options="--no-defaults --datadir=$PWD/db --skip-innodb --default-storage-engine=MyISAM"
    mariadb-install-db $options --skip-test-db --auth-root-authentication-method=normal
    mariadbd $options --socket=$PWD/s --skip-name-resolve --ssl-cert=$PWD/leaf.crt --ssl-key=$PWD/leaf.key &
    until mariadb --no-defaults -u root -S s -e "create user app identified by 'REAL'"; do sleep 0.1; done) >/dev/null 2>&1"#;
const REDIS: &str = r#"(cd ~/net
    redis-server --port 7001 --save '' --requirepass REAL --tls-port 7002 \
        --tls-cert-file leaf.crt --tls-key-file leaf.key --tls-auth-clients no &
    until redis-cli -p 7001 ping; do sleep 0.05; done) >/dev/null 2>&1"#;

/// Runs `script` with the masked `env` loaded, and gives `answer` to each question.
fn logged_in(world: &World, server: &str, env: &str, answer: &str, script: &str) -> String {
    world.put(".env", env.replace("REAL", SECRET));
    let server = server.replace("REAL", SECRET);
    let output = world.online(&format!(
        "{ASKED}{server}\nFLAGS='--mask read:.env'; asked {answer} <<'END' | grep -v ^reins\n\
        set -a; . ./.env; exec 2>&1\n{script}\nEND"
    ));
    assert!(!output.contains(SECRET), "{output}");
    output
}

#[test]
fn postgres_takes_every_method_after_one_question() {
    require("postgres");
    let world = World::new();
    let script = "for user in scram md5 clear; do for mode in disable require; do
        psql -At \"dbname=postgres user=$user sslmode=$mode\" -c 'select user'
    done; done";
    let output = logged_in(
        &world,
        POSTGRES,
        "PGHOST=127.0.0.1\nPGPASSWORD=REAL\n",
        "approve --for run",
        script,
    );
    assert_eq!(output, "scram\nscram\nmd5\nmd5\nclear\nclear\n");
    assert_one_question(&world, &["psql", "postgres, process", "PGPASSWORD"]);
}

#[test]
fn a_placeholder_at_another_server_stays_one_and_says_so() {
    require("postgres");
    require("redis-server");
    let world = World::new();
    let script = "for user in scram md5 clear; do PGPASSWORD=$DB_PASSWORD psql -h 127.0.0.1 -U $user postgres -c 'select 1'; done
        redis-cli -p 7001 auth $DB_PASSWORD";
    let env = "DB_HOST=other.test\nDB_PASSWORD=REAL\n";
    let script = format!("export PGSSLMODE=disable; {script}");
    let output =
        logged_in(&world, &format!("{POSTGRES}\n{REDIS}"), env, "approve --for run", &script);
    assert_eq!(output.matches("had a placeholder for `DB_PASSWORD`").count(), 4, "{output}");
    assert_eq!(output.matches("--allow read:").count(), 4, "{output}");
}

#[test]
fn a_rule_for_the_connection_does_not_cover_the_password() {
    require("postgres");
    let world = World::new();
    world.put(".env", format!("URL=postgres://scram:{SECRET}@127.0.0.1/postgres\n"));
    let script = format!(
        "{}\nrun --mask read:.env --allow connect:localhost <<<'. ./.env; psql $URL -c select 2>&1'",
        POSTGRES.replace("REAL", SECRET)
    );
    let output = world.online(&script);
    assert!(output.contains("reins refused this login: psql sends the `URL`"), "{output}");
}

#[test]
fn mariadb_takes_it_with_tls_and_after_a_switch_of_plugins() {
    require("mariadbd");
    let world = World::new();
    let script = "for how in --skip-ssl --ssl --default-auth=caching_sha2_password; do
        mariadb --no-defaults -N -h $DB_HOST -u app -p$DB_PASSWORD $how -e 'select current_user()'
    done";
    let output = logged_in(
        &world,
        MARIADB,
        "DB_HOST=127.0.0.1\nDB_PASSWORD=REAL\n",
        "approve --for run",
        script,
    );
    assert_eq!(output, "app@%\n".repeat(3));
    assert_one_question(&world, &["mariadbd, process", "DB_PASSWORD"]);
}

#[test]
fn redis_takes_it_and_does_not_give_it_back() {
    require("redis-server");
    let world = World::new();
    let env = "URL=redis://default:REAL@127.0.0.1:7001\nTLS_URL=rediss://default:REAL@db.example.test:7002\n";
    let script = r#"cli() { redis-cli --no-auth-warning "$@"; }; password=${URL#*default:}; password=${password%@*}
        cli -u $URL ping; cli -u $TLS_URL ping; cli -p 7001 hello 3 setname a auth default $password | head -1
        [ "$(cli -u $URL config get requirepass | tail -1)" = $password ] && echo hidden
        printf 'multi\nconfig get requirepass\nexec\n' | cli -u $URL | grep -o ^EXECABORT"#;
    let output = logged_in(&world, REDIS, env, "approve --for run", script);
    assert_eq!(output, "PONG\nPONG\nserver redis\nhidden\nEXECABORT\n");
}

#[test]
fn django_migrates_with_a_placeholder() {
    require("django");
    require("psycopg2");
    let world = World::new();
    world.put(
        "settings.py",
        "from os import environ
SECRET_KEY = 'x'
INSTALLED_APPS = ['django.contrib.contenttypes', 'django.contrib.auth']
DATABASES = {'default': {'ENGINE': 'django.db.backends.postgresql', 'NAME': 'app', 'USER': 'scram',
    'HOST': environ['DB_HOST'], 'PASSWORD': environ['DB_PASSWORD']}}",
    );
    let server = format!("{POSTGRES}; createdb -h ~/net -O scram app");
    let script = "/usr/bin/python3 -m django migrate --settings settings | tail -1 | grep -o OK";
    let env = "DB_HOST=127.0.0.1\nDB_PASSWORD=REAL\n";
    assert_eq!(logged_in(&world, &server, env, "approve --for run", script), "OK\n");
    assert_one_question(&world, &["DB_PASSWORD"]);
}

#[test]
fn a_change_of_user_says_that_it_had_a_placeholder() {
    require("mariadbd");
    let world = World::new();
    world.put(
        "change.py",
        "import ctypes, os
client = ctypes.CDLL('libmariadb.so.3')
client.mysql_init.restype, client.mysql_error.restype = ctypes.c_void_p, ctypes.c_char_p
session, password = ctypes.c_void_p(client.mysql_init(None)), os.environb[b'DB_PASSWORD']
assert client.mysql_real_connect(session, b'127.0.0.1', b'app', password, None, 3306, None, 0)
client.mysql_change_user(session, b'app', password, None)
print(client.mysql_error(session).decode(), client.mysql_ping(session))",
    );
    let env = "DB_HOST=127.0.0.1\nDB_PASSWORD=REAL\n";
    let output =
        logged_in(&world, MARIADB, env, "approve --for run", "echo said $(python3 change.py)");
    assert!(
        output.contains("placeholder for `DB_PASSWORD`") && output.contains("change of user"),
        "{output}"
    );
    assert!(output.ends_with(" 0\n"), "{output}");
}

#[test]
fn a_login_to_the_runs_own_server_is_explained() {
    require("redis-server");
    let world = World::new();
    world.put(".env", format!("REDIS_URL=redis://:{SECRET}@127.0.0.1:7001\n"));
    let output = world.online(
        "run --mask read:.env 2>&1 <<'END'
        . ./.env; redis-server --port 7001 --save '' --requirepass other >/dev/null &
        until redis-cli -u $REDIS_URL ping 2>&1 | grep -q WRONGPASS; do sleep 0.05; done
END",
    );
    assert_eq!(output.matches("the run's own, so it gets a placeholder").count(), 1, "{output}");
}

#[test]
fn a_withdrawn_answer_ends_the_logins_of_a_live_process() {
    require("postgres");
    require("psycopg2");
    let world = World::new();
    world.put(".env", format!("URL=postgres://scram:{SECRET}@127.0.0.1/postgres\n"));
    world.put(
        "twice.py",
        "import os, psycopg2, time
psycopg2.connect(os.environ['URL']).close()
open('first', 'w').close()
while not os.path.exists('withdrawn'):
    time.sleep(0.02)
try:
    psycopg2.connect(os.environ['URL'] + '?sslmode=disable')
except psycopg2.Error as error:
    print(error)",
    );
    let output = world.online(&format!(
        r#"{}
        answer() {{ until id=$(reins pending --json | grep -o '"id":"[^"]*' | cut -c7-) && [ "$id" ]; do
            kill -0 $run || return 0; sleep 0.05; done; reins "$@" $id; }}
        reins exec --on-ask wait --mask read:.env -- bash -ac '. ./.env; /usr/bin/python3 twice.py' & run=$!
        answer approve --for run; until [ -e first ]; do sleep 0.05; done
        reins answers --clear; reins allow connect:127.0.0.1:5432; touch withdrawn
        answer deny; wait $run"#,
        POSTGRES.replace("REAL", SECRET)
    ));
    assert!(output.contains("reins refused this login"), "{output}");
}
