//! Docker's API, judged by request, with a real engine.

use serde_json::{Value, json};

use crate::world::{SECRET, World};

/// The rules that would have allowed what the latest run was refused, in order.
fn refused(world: &World) -> Vec<String> {
    let records = world.rows(&["log", "--refused"]);
    let rules =
        records.iter().flat_map(|record| record["rules"].as_array().cloned().unwrap_or_default());
    rules.map(|rule| rule["pattern"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn ordinary_use_asks_nothing_and_is_cleared_up() {
    let world = World::new();
    world.put(".env", format!("API_TOKEN={SECRET}\n"));
    world.put(
        "Dockerfile",
        "FROM tiny\nCOPY src/main.txt /www/index.html\nRUN echo two >>/www/index.html\n",
    );
    let shown = world.with_engine(
        r#"run --private-ports <<'END' 2>~/said
        set -e
        DOCKER_BUILDKIT=1 docker build -qt app . >/dev/null
        docker network create back >/dev/null
        docker run -d --name web --network back -p 8080:81 -v kept:/data app httpd -fp 81 -h /www >/dev/null
        docker port web | cut -d: -f1
        curl -s --retry 20 --retry-all-errors --retry-delay 0 localhost:8080
        echo piped | docker run --rm -i --network back tiny sh -c 'cat; wget -qO- web:81 | head -1'
        docker exec web sh -c 'exit 3' || echo $?
        docker ps --format '{{.Names}} {{.Ports}}' | cut -d: -f1
        docker run --rm --env-file .env tiny sh -c 'echo $API_TOKEN' | cut -c-4
        docker tag tiny alias; docker rmi alias
END
        docker ps -aq; docker network ls -q --filter type=custom; docker volume ls -q; docker images --format {{.Repository}} | sort"#,
    );
    let expected = "81/tcp -> 127.0.0.1\none\ntwo\npiped\none\n3\nweb 127.0.0.1\n\
        XXXX\nUntagged: alias:latest\nkept\napp\ntiny\n";
    assert_eq!(shown, expected);
    assert_eq!(world.rows(&["log", "--refused"]), [] as [Value; 0]);
    assert!(world.read("~/said").contains("port 8080 is private to this run"));
    assert!(world.read("~/said").contains("stopped and removed 1 container: web"));
    assert_eq!(world.rows(&["show"])[0]["containers"][0], "web (app)");
}

#[test]
fn a_containers_changes_are_guarded_and_undone() {
    let world = World::new();
    world.put(".env", format!("API_TOKEN={SECRET}\n"));
    world.put("notes/plain.txt", format!("ghp_{}\n", "x7Kq2mVd9RtY4wZp8LcN3bHs6JfG1aUe5oQi"));
    let before = world.snapshot_for_undo();
    let shown = world.with_engine(
        r#"run <<'END'
        docker run -d --name dev -v "$PWD:/w" -w /w tiny sleep 600 >/dev/null
        docker exec dev sh -c 'cat .env notes/plain.txt; echo x >.git/hooks/pre-commit; mv .git old; echo x >.envrc'
        echo run >>src/main.txt
        docker exec dev sh -c 'echo container >>src/main.txt; mkdir -m 700 out; echo root >out/a; rm .gitignore'
        echo again >>src/main.txt; cat out/a
        mv .env notes/.env || rm .env || echo busy
        docker exec -u 99 dev true; docker exec dev sh -c 'mkdir -m 700 db; touch db/a; chown -R 99 db'
        docker kill dev >/dev/null
END
        ls -A | xargs; cat src/main.txt"#,
    );
    assert!(!shown.contains(SECRET) && !shown.contains("x7Kq2mVd"), "{shown}");
    let names = ".env .envrc.refused .git db notes out src";
    assert!(shown.starts_with("API_TOKEN=XXXX"), "{shown}");
    assert!(
        shown.ends_with(&format!("root\nbusy\n{names}\none\nrun\ncontainer\nagain\n")),
        "{shown}"
    );
    assert!(!world.exists(".git/hooks/pre-commit") && !world.exists("notes/.env"));
    assert!(world.reins(&["diff"]).stdout.contains("+run\n+container\n+again\n"));
    assert_eq!(world.reins(&["undo", "--yes"]).status, 0);
    assert_eq!(world.snapshot_for_undo(), before);
}

#[test]
fn a_persons_edits_beside_a_container_outlast_undo() {
    let world = World::new();
    for name in ["edited", "formatted", "merged", "overwritten", "removed", "by-exec", "late"] {
        world.put(name, "1\n2\n3\n");
    }
    world.put(".gitignore", "*.log\n");
    let before = world.snapshot_for_undo();
    world.with_engine(
        r#"await() { until [ -e $1 ]; do sleep 0.05; done; }; export -f await
        run <<'END' &
        docker run -d --name dev -v "$PWD:/w" -w /w tiny sh -c 'echo root >by-root; sleep 600' >/dev/null
        sed -i s/1/run/ merged
        await by-root; touch ready.log; await ~/edited
        echo run >overwritten
        docker exec dev sh -c 'echo exec >>by-exec; sed -i s/1/exec/ formatted'
        docker run -v "$PWD:/w" -w /w tiny sh -c 'touch attached; sleep 600' &
        await ~/edited-again
END
        await ready.log
        for name in edited formatted merged overwritten new server.log; do echo mine >>$name; done
        rm removed; touch ~/edited
        await attached; echo mine >>late; touch ~/edited-again
        wait; rm ~/edited ~/edited-again"#,
    );
    let undone = world.reins(&["undo", "--yes"]);
    assert_eq!(undone.status, 1);
    assert!(undone.stderr.contains("left edited: it changed while"), "{}", undone.stderr);
    let assert_edits_stay = || {
        for name in ["edited", "formatted", "merged", "overwritten", "late"] {
            assert_eq!(world.read(name), "1\n2\n3\nmine\n", "{name}");
        }
        assert_eq!([world.read("new"), world.read("by-exec")], ["mine\n", "1\n2\n3\n"]);
        for name in ["removed", "by-root", "attached", "server.log"] {
            assert!(!world.exists(name), "{name}");
        }
    };
    assert_edits_stay();
    assert_eq!(world.reins(&["undo", "--yes", "--force"]).status, 0);
    assert_eq!(world.snapshot_for_undo(), before);
    assert_eq!(world.reins(&["undo", "--yes"]).status, 0);
    assert_eq!(world.snapshot_for_undo(), before);
    assert_eq!(world.reins(&["redo", "--yes"]).status, 0);
    assert_edits_stay();
}

#[test]
fn a_container_that_comes_to_see_a_secret_is_killed() {
    let world = World::new();
    world.put(".env", format!("API_TOKEN={SECRET}\n"));
    let shown = world.with_engine(
        r#"await() { until [ -e $1 ]; do sleep 0.05; done; }; export -f await
        run <<'END' 2>&1 &
        docker run -d --name single -v "$PWD/.env:/.env" tiny sleep 600 >/dev/null
        docker run -d --name dev -v "$PWD:/w" -w /w tiny sleep 30 >/dev/null
        echo PORT=80 >>.env; docker exec dev cat .env
        touch started; await replaced; docker wait dev
        docker start dev >/dev/null; docker exec dev cat .env
        touch restarted; await added; docker wait dev
        docker start dev; docker ps --format {{.Names}}
END
        await started; cp .env ~/saved; mv ~/saved .env; touch replaced
        await restarted; mkdir -p new/deep; cp .env new/deep/.env; sleep 0.2; touch added; wait"#,
    );
    assert!(!shown.contains(SECRET), "{shown}");
    assert_eq!(shown.matches("API_TOKEN=XXXX").count(), 2, "{shown}");
    assert_eq!(shown.matches("137\n").count(), 2, "{shown}");
    for said in [".env was replaced", "new secret in", "create it again", "\nsingle\n"] {
        assert!(shown.contains(said), "{said}: {shown}");
    }
}

#[test]
fn a_service_comes_back_when_its_masked_file_is_saved() {
    let world = World::new();
    world.put(".env", format!("API_TOKEN={SECRET}\n"));
    let shown = world.with_engine(
        r#"(until [ -s starts ]; do sleep 0.05; done; sed -i '$aPORT=80' .env) &
        run <<'END' 2>&1
        docker run -d --name web --restart unless-stopped -v "$PWD:/w" -w /w tiny sh -c 'cat .env >>starts; sleep 600' >/dev/null
        for _ in $(seq 400); do [ $(grep -sc API_TOKEN starts) = 2 ] && break; sleep 0.05; done 2>/dev/null
        docker exec web cat starts
END"#,
    );
    assert!(!shown.contains(SECRET) && shown.contains("restarted the container web"), "{shown}");
    assert_eq!(shown.matches("PORT=80").count(), 1, "{shown}");
    assert_eq!(shown.matches("API_TOKEN=XXXX").count(), 2, "{shown}");
}

#[test]
fn undo_and_show_name_the_volumes_that_a_prompt_could_write_to() {
    let world = World::new();
    world.with_engine(
        r#"run --on-ask allow <<'END'
        reins checkpoint first; touch a
        docker run -d --name db -v data:/data -v seed:/seed:ro -v /scratch tiny sleep 600
        docker run --rm -v cache:/cache tiny true
        reins checkpoint second; touch b; docker kill db
        reins checkpoint third; touch c
END"#,
    );
    let volumes_of = |turn: &Value| {
        let effects = turn["effects"].as_array().unwrap().iter();
        Vec::from_iter(effects.map(|effect| effect["target"].as_str().unwrap())).join(" ")
    };
    let turns = world.rows(&["show"]);
    let volumes = Vec::from_iter(turns[turns.len() - 3..].iter().map(volumes_of));
    assert_eq!(volumes, ["data cache", "data", ""]);
    assert!(!world.reins(&["undo", "--yes", "--prompt"]).stderr.contains("volume"));
    let said = world.reins(&["undo", "--yes", "--prompt"]).stderr;
    assert!(said.contains("written to the volume: data") && !said.contains("cache"), "{said}");
}

#[test]
fn a_masked_password_is_named_where_it_would_lock_the_user_out() {
    let world = World::new();
    world.put(".env", format!("DB_PASSWORD={SECRET}\n"));
    let shown = world.with_engine(
        r#"docker create --name base tiny true >/dev/null; docker commit -c 'VOLUME /data' base db >/dev/null
        export service='-l com.docker.compose.project=shop -l com.docker.compose.service=db --env-file .env'
        docker create --name shop-db-1 $service db >/dev/null
        run <<'END' 2>&1
        docker create $service -l com.docker.compose.replace=db-1 db
        docker create $service -v data:/data -v cache:/cache db
END"#,
    );
    let question =
        "replaces your container shop-db-1, has a placeholder for DB_PASSWORD, and is removed";
    assert!(shown.contains(question), "{shown}");
    assert!(shown.contains("docker volume rm data") && !shown.contains("rm cache"), "{shown}");
    assert_eq!(refused(&world), ["others:shop-db-1"]);
}

#[test]
fn a_secret_that_a_container_or_the_run_writes_stops_nothing() {
    let world = World::new();
    world.put("settings.txt", "");
    world.put("~/key", format!("API_TOKEN={SECRET}\n"));
    let shown = world.with_engine(
        r#"(until [ -e go ]; do sleep 0.05; done; exec 3>.env.swp; cat ~/key >&3; sleep 0.2; rm .env.swp) &
        run <<'END' 2>&1
        url=postgres://app:x7Kq2mVd9RtY4wZp@db.example.com/app
        docker run -d --name dev -e url=$url -v "$PWD:/w" -w /w tiny sh -c \
            'until [ -e go ]; do sleep 0.05; done; echo $url >by-root; echo $url >settings.txt; sleep 600' >/dev/null
        docker run -d --name mine -u $UID -e url=$url -v "$PWD/src:/w" -w /w tiny sh -c 'echo $url >as-user; sleep 600' >/dev/null
        echo DATABASE_URL=$url >.env; echo $url >>src/main.txt; touch go
        until [ -s settings.txt -a -s src/as-user ]; do sleep 0.05; done; sleep 0.5
        docker ps --format {{.Names}} | sort | xargs
END"#,
    );
    assert!(shown.contains("dev mine\n") && !shown.contains("killed"), "{shown}");
    let told = |name: &str| shown.lines().any(|line| line.contains(&format!("{name}. Unless")));
    assert!(told("settings.txt") && told("as-user"), "{shown}");
    assert!(!told("by-root") && !told(".env") && !told("main.txt"), "{shown}");
}

#[test]
fn no_symlink_or_further_mount_parts_a_mask_from_its_file() {
    let world = World::new();
    world.put(".env", format!("API_TOKEN={SECRET}\n"));
    world.put("src/.env", format!("API_TOKEN={SECRET}\n"));
    let shown = world.with_engine(
        r#"image() {
            docker run --name $1 tiny sh -c "$2"; docker commit "${@:3}" $1 $1 >/dev/null
        }
        image linked 'mkdir /w /var /run; ln -s /w /w/link; ln -s /run /var/run'
        image hidden 'mkdir /x /real; ln -s /x /x/v; ln -s /real /x/w' -c 'VOLUME /x/v'
        run <<'END'
        try() { "$@" 2>&1 | grep -ao 'API_TOKEN=.*\|may lead [/a-z]*\|only by a tmpfs' | cut -c-20; }
        try docker run --rm -v "$PWD:/w/link" linked cat /w/.env
        try docker run --rm -v "$PWD:/var/run/app" linked cat /var/run/app/.env
        try docker run --rm -v "$PWD:/x/w" hidden cat /real/.env
        docker run --rm -v data:/d tiny ln -s /d /d/link
        try docker run --rm -v data:/d -v "$PWD:/d/link" tiny cat /d/.env
        try docker run --rm -v data:/d -v "$PWD:/d/plain" -v "$PWD/src:/d/plain/src" tiny cat /d/plain/src/.env
        docker run --name later -v "$PWD:/w" -v /x/y tiny sh -c 'mv /x /old; mkdir /x; ln -s /w/.git /x/y'
        try docker start -a later
        docker run --name kept -v "$PWD:/a/b" tiny sh -c '[ -e /once ] && mv /a /old && mkdir /a && ln -s /a /a/b; touch /once'
        try docker cp kept:/a/b/.env -; docker start -a kept
        try docker start -a kept; try docker cp kept:/a/.env -
        docker run -d --name memory -v "$PWD:/w" --tmpfs /w/src tiny sleep 600 >/dev/null
        try docker cp memory:/w/src/.env -
        try docker run --rm --volumes-from memory tiny cat /w/src/.env
END
        docker images -qa --filter label=reins.helper"#,
    );
    let masked = "API_TOKEN=XXXX";
    let expected = [
        masked,
        masked,
        "may lead /x/v",
        "may lead /d/link",
        masked,
        "may lead /x/y",
        masked,
        "may lead /a/b",
        "may lead /a/b",
        "only by a tmpfs",
        "only by a tmpfs",
    ];
    assert_eq!(shown.lines().count(), expected.len(), "{shown}");
    assert!(shown.lines().zip(expected).all(|(line, start)| line.starts_with(start)), "{shown}");
}

#[test]
fn an_anonymous_volume_follows_its_bind_through_an_images_symlink() {
    let world = World::new();
    world.put(".env", format!("API_TOKEN={SECRET}\n"));
    let shown = world.with_engine(
        r#"docker run --name base tiny sh -c 'mkdir -p /var /run; ln -s /run /var/run'; docker commit base linked >/dev/null
        run <<'END'
        docker run --rm -v "$PWD:/var/run/w" -v /var/run/w -v /var/run/w/src linked sh -c 'ls /var/run/w/src; cat /var/run/w/.env'
END"#,
    );
    assert!(shown.starts_with("API_TOKEN=XXXX"), "{shown}");
}

#[test]
fn the_host_and_the_users_own_are_asked_about() {
    let world = World::new();
    let rules = world.put("~/rules.rego", "deny if request.body.Image == \"banned\"\n");
    let policy = world.policy(format!("request_rules: [{}]\n", rules.display()));
    let shown = world.with_engine(&format!(
        r#"docker create --name mine -e DB_PASSWORD={SECRET} -v precious:/data tiny true >/dev/null
        docker volume create spare >/dev/null; ln -s ~/documents link; mkdir sub
        docker context create other --docker host=unix:///run/other.sock >/dev/null 2>&1
        DOCKER_HOST=tcp://127.0.0.1:2399 run {policy} <<'END' 2>/dev/null
        docker run --privileged tiny echo escaped
        unset DOCKER_HOST
        docker --context other run --pid host tiny echo escaped
        for way in '--network host' "-v $PWD/link:/h" '--device /dev/null' '-v precious:/h' '--volumes-from mine' \
            "--mount type=volume,dst=/h,volume-opt=type=none,volume-opt=o=bind,volume-opt=device=$HOME/.ssh" \
            '--log-driver syslog'; do docker run $way tiny echo escaped; done
        docker create --name late -v $PWD/sub:/h tiny ls /h >/dev/null; rmdir sub; ln -s ~/documents sub; docker start -a late
        docker inspect mine --format '{{{{.Config.Env}}}}'
        docker rm mine; docker container prune -f; docker volume prune -f; docker rmi tiny; docker swarm init
        docker run banned 2>&1 | grep -o 'rules.rego:1'
END
        docker ps -a --format {{{{.Names}}}}; docker volume ls -q"#
    ));
    assert_eq!(shown, "[DB_PASSWORD=[redacted]]\nrules.rego:1\nmine\nprecious\nspare\n");
    let mut asked = refused(&world);
    asked.dedup();
    let expected = [
        "privileged",
        "host-network",
        "bind:~/documents",
        "device:/dev/null",
        "others:precious",
        "others:mine",
        "bind:~/.ssh",
        "unknown:Type=syslog",
        "others:mine",
        "others:spare",
        "others:tiny",
        "unknown:POST /swarm/init",
    ];
    assert_eq!(asked, expected);
}

#[test]
fn events_and_history_hide_the_users_secrets() {
    let world = World::new();
    let shown = world.with_engine(&format!(
        r#"docker run -d --name mine -l api_key={SECRET} tiny sleep 600 >/dev/null
        docker exec mine true --password {SECRET}
        docker run --name made tiny true --token={SECRET}; docker commit made made >/dev/null
        run <<'END'
        docker events --since 1 --until "$(date +%s.%N)"; docker history --no-trunc made
        docker events --filter event=die --format '{{{{.Actor.Attributes.name}}}}' --since 0s >died &
        docker run --name own tiny true; until grep own died; do sleep 0.05; done; kill $!
END"#
    ));
    assert!(!shown.contains(SECRET) && shown.ends_with("\nown\n"), "{shown}");
    for masked in ["--password [redacted]", "api_key=[redacted]", "--token=[redacted]"] {
        assert!(shown.contains(masked), "{masked}: {shown}");
    }
}

#[test]
fn the_network_is_one_question() {
    let world = World::new();
    world.put("Dockerfile", "FROM tiny\nADD http://198.51.100.10/index.html /\n");
    let shown = world.with_engine(
        r#"run <<'END' 2>/dev/null
        docker build -q . || echo no download
        docker run --rm -p 81 tiny sh -c 'timeout 1 wget -qO- $(ip route | grep -o "via [0-9.]*" | cut -c5-) || echo no host'
END
        run --on-ask wait <<'END' 2>/dev/null &
        fetch='wget -qO- 198.51.100.10'
        docker run --rm tiny $fetch || echo none yet
        docker run --rm tiny $fetch
END
        until id=$(reins pending --json | grep -o '"id":"[^"]*' | cut -c7-); [ "$id" ]; do sleep 0.05; done
        reins approve $id >/dev/null; wait"#,
    );
    assert_eq!(shown, "no download\nno host\nnone yet\noutside\n");
    assert_eq!(world.records(json!({"verdict": "ask"})).len(), 1);
}

#[test]
fn what_a_killed_run_left_is_cleared_up_and_undone() {
    let world = World::new();
    let before = world.snapshot_for_undo();
    let shown = world.with_engine(
        r#"reins exec -- docker run --name left -v "$PWD:/w" -w /w tiny sh -c \
            'touch started; until [ -e go ]; do sleep 0.05; done; rm -r src go; mkdir -m 700 made; touch made/a done; sleep 600' &
        until [ -e started ]; do sleep 0.05; done
        kill -9 $!; wait; touch go
        until [ -e done ]; do sleep 0.05; done
        until reins gc 2>&1 | grep -o 'removed 1 container: left'; do sleep 0.05; done
        docker ps -aq; docker network ls -q --filter type=custom"#,
    );
    assert_eq!(shown, "removed 1 container: left\n");
    // Anyone could have removed `src`, but only the container could make root's files.
    assert!(world.reins(&["undo", "--yes"]).stderr.contains("left src: it changed while"));
    assert!(!world.exists("made") && !world.exists("done") && !world.exists("src"));
    assert_eq!(world.reins(&["undo", "--yes", "--force"]).status, 0);
    assert_eq!(world.snapshot_for_undo(), before);
}
