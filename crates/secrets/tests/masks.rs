//! Masking and writing back, on tables of cases and on generated files.

use reins_secrets::{Error, Finder, Mask, Meant};

use Meant::{ForSecrets, ForSettings};

fn no_formats(_: &str) -> Vec<std::ops::Range<usize>> {
    Vec::new()
}

fn hide(mask: &mut Mask, text: &str) -> Result<String, Error> {
    mask.hide(text.as_bytes(), &no_formats).map(|copy| String::from_utf8_lossy(&copy).into_owned())
}

fn restore(mask: &mut Mask, text: &str) -> Result<String, Error> {
    mask.restore(text.as_bytes(), &no_formats)
        .map(|real| String::from_utf8_lossy(&real).into_owned())
}

/// In each text, what is to be masked stands between « and ».
const CASES: &[(&str, Meant, &str)] = &[
    (
        ".env",
        ForSecrets,
        "PORT=3000\nNODE_ENV=development\nTITLE=\"My fine app\"\nDEBUG=true\nEMPTY=\n",
    ),
    (
        ".env",
        ForSecrets,
        "API_URL=https://api.example.test/v1\nAWS_REGION=us-east-1\nDATA=./data\nTO=a@b.test\n",
    ),
    (
        ".env",
        ForSecrets,
        "DB_PASSWORD=postgres\nAPI_KEY=your-key-here\nTOKEN=${OTHER}\nBIN=$HOME/bin\n",
    ),
    (
        ".env",
        ForSecrets,
        "export A_TOKEN = '«k3 V#d»' # ours\r\nB_KEY=«k3Vd9Qw1z#live»\r\nC_PW: «hunter»\r\n",
    ),
    (".env", ForSecrets, "\u{feff}ODD=«k3Vd9Qw1z»\nPHRASE=«correct horse battery staple»\n"),
    (
        ".env",
        ForSecrets,
        "KEY=\"«-----BEGIN KEY-----»\n«MIIEvQIBADANBg==»\n«-----END KEY-----»\"\nA=1\n",
    ),
    (".env", ForSecrets, "# OLD_PASSWORD=«two words»\n# it was «hunter22» once\n# PORT=1\n"),
    (".env", ForSecrets, "DATABASE_URL=postgres://app:«p/w#1x»@db.test:5432/app?sslmode=require\n"),
    (
        ".env",
        ForSecrets,
        "HOOK_URL=https://chat.test/hooks/«k3Vd9Qw1zk3Vd9Qw1z»\nTOKEN=${T:-«k3Vd9Qw1z»}\n",
    ),
    (
        ".profile",
        ForSettings,
        "export EDITOR=vi A_TOKEN=«k3Vd9Qw1z»; FZF_KEY=ctrl-t\nexport B_TOKEN=\"$(pass b)\"\n",
    ),
    (
        ".bashrc",
        ForSettings,
        "alias x='PGPASSWORD=«hunter» psql'\nread -p \"Password: \" x\nlocal token=$1\n",
    ),
    (
        ".bashrc",
        ForSettings,
        "if [ -f x ]; then\n  export DB_PASSWORD=«'it'\\''s'»\nfi # the token: see below\n",
    ),
    ("config.fish", ForSettings, "set -gx API_TOKEN «k3Vd9Qw1z»\nset -x EDITOR vi\n"),
    (
        ".npmrc",
        ForSettings,
        "registry=https://r.test/\n//r.test/:_authToken=«k3Vd9Qw1z»\n//s.test/:_authToken=${T}\n",
    ),
    (
        ".gitconfig",
        ForSettings,
        "[url \"https://me:«k3Vd9Qw1z»@g.test/\"]\n\tinsteadOf = g:\n[user]\n\tsigningkey = 4AEE18F83AFDEB23\n",
    ),
    (".git-credentials", ForSettings, "https://me:«k3V%40d9Qw1z»@g.test\n"),
    (
        ".aws/credentials",
        ForSecrets,
        "[default]\nregion = eu-west-1\naws_secret_access_key = «k3V/d9Qw1z»\n",
    ),
    (
        ".netrc",
        ForSettings,
        "machine a.test login me password «hunter»\ndefault\n login me\n password \"«a b c»\"\n",
    ),
    (".pgpass", ForSecrets, "db.test:5432:*:app:«hunter»\n"),
    (
        "a.json",
        ForSettings,
        "{\"a\": [{\"apiKey\": \"«k3\\\"Vd»\", \"n\": 5}], // \"token\": \"«k3Vd9Qw1z»\"\n\"password\": «12345678»}",
    ),
    (
        "a.json",
        ForSettings,
        "{\"db\": \"Server=a;Password=«hunter»;Pool=5\", \"Authorization\": \"Bearer «k3Vd9Qw1z»\"}",
    ),
    (
        "a.yaml",
        ForSettings,
        "é: ü\nusers:\n- token: «k3Vd9Qw1z» # ours\n  password: '«it''s»'\n  secret: |\n    «one1»\n    «two2»\nb: {token: \"«k3Vd»\"}\n",
    ),
    (
        "a.yaml",
        ForSettings,
        "x: &a «hunter»\npassword: *a\nenv:\n- name: DB_PASSWORD\n  value: «tiger»\n",
    ),
    (
        "a.toml",
        ForSettings,
        "[registry]\ntoken = \"«k3Vd9Qw1z»\"\nb = { password = '«a\\b c»' }\nsecret = \"\"\"\n«one1»\n\"\"\"\n",
    ),
    ("settings.xml", ForSettings, "<server><id>a</id><password>«hunter»</password></server>\n"),
    ("unnamed", ForSecrets, "a:\n  b: «k3Vd9Qw1z»\n  port: 80\n"),
];

#[test]
fn exactly_the_secrets_are_masked() {
    let mut failures = Vec::new();
    for (name, meant, marked) in CASES {
        let text = marked.replace(['«', '»'], "");
        let wanted: Vec<_> = marked.split(['«', '»']).skip(1).step_by(2).collect();
        let mut mask = Mask::new(name.as_ref(), *meant);
        let copy = hide(&mut mask, &text).unwrap_or_else(|error| panic!("{marked}: {error}"));
        let mut rest = copy.as_str();
        let mut is_exact =
            copy.len() == text.len() && wanted.iter().all(|secret| !copy.contains(secret));
        for (index, piece) in marked.split(['«', '»']).enumerate() {
            let (shown, after) = rest.split_at(piece.len());
            is_exact &= if index % 2 == 0 {
                shown == piece
            } else {
                shown.chars().all(char::is_alphanumeric)
            };
            rest = after;
        }
        if !is_exact || restore(&mut mask, &copy) != Ok(text) {
            failures.push(format!("{marked:?}\n{copy:?}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn there_is_no_copy_where_secrets_cannot_be_told_from_the_rest() {
    let large = "A=1\n".repeat(300_000);
    for (name, text, error) in [
        (".env", "A=1\nk3Vd9Qw1z\n", Error::Syntax { syntax: "dotenv", line: 2 }),
        (".env", "A\0=\0b\0", Error::NotText),
        (".env", large.as_str(), Error::TooLarge),
        ("secrets.json", "{\"a\": ", Error::Syntax { syntax: "JSON", line: 1 }),
        ("server.key", "a=b", Error::UnknownSyntax),
        ("secrets.txt", "the safe opens with hunter\n", Error::UnknownSyntax),
    ] {
        assert_eq!(hide(&mut Mask::new(name.as_ref(), ForSecrets), text), Err(error), "{name}");
    }
}

#[test]
fn a_placeholder_becomes_real_only_under_its_own_key() {
    let lose = || Err(Error::WouldLose("`A_TOKEN`".into()));
    for (edit, wanted) in [
        (
            "B_KEY='{b}'\nNEW=1\nA_TOKEN=\"{a}\"\n",
            Ok("B_KEY='p w#1x9Qw'\nNEW=1\nA_TOKEN=\"k3Vd9Qw1z\"\n"),
        ),
        ("B_KEY={b}\n", Ok("B_KEY='p w#1x9Qw'\n")),
        ("# A_TOKEN={a}\n", Ok("# A_TOKEN=k3Vd9Qw1z\n")),
        ("A_TOKEN=another1\n", Ok("A_TOKEN=another1\n")),
        ("A_TOKEN={a}\nPUBLIC={a}\n", Ok("A_TOKEN=k3Vd9Qw1z\nPUBLIC={a}\n")),
        ("PUBLIC={a}\n", lose()),
        ("A_TOKEN={b}\nB_KEY={a}\n", lose()),
        ("A_TOKEN=XXX", lose()),
        ("A_TOKEN=XXXXOFANOTHERFILE\n", lose()),
        ("A_TOKEN=${{a}}\n", Err(Error::WouldExpose("`A_TOKEN`".into()))),
        ("B_KEY=x-{b}\n", Err(Error::Requoted("`B_KEY`".into()))),
    ] {
        let mut mask = Mask::new(".env".as_ref(), ForSecrets);
        let copy = hide(&mut mask, "A_TOKEN=k3Vd9Qw1z\nB_KEY='p w#1x9Qw'\n").unwrap();
        let fill = |text: &str| text.replace("{a}", &copy[8..17]).replace("{b}", &copy[25..34]);
        assert_eq!(restore(&mut mask, &fill(edit)), wanted.map(fill), "{edit}");
    }
}

#[test]
fn what_the_run_wrote_itself_is_not_hidden_from_it() {
    let mut mask = Mask::new(".env".as_ref(), ForSecrets);
    let edited = hide(&mut mask, "A_TOKEN=k3Vd9Qw1z\n").unwrap() + "B_TOKEN=m4Xe0Rt2y\n";
    let real = restore(&mut mask, &edited).unwrap();
    assert_eq!(hide(&mut mask, &real), Ok(edited));
}

#[test]
fn a_secret_is_for_the_hosts_named_beside_it() {
    let kubeconfig = "clusters:\n- {name: a, cluster: {server: 'https://a.test:6443'}}\n\
        - {name: b, cluster: {server: 'https://b.test'}}\n\
        contexts:\n- {name: c, context: {cluster: a, user: me}}\n\
        users:\n- {name: me, user: {token: k3Vd9Qw1z}}\n";
    for (name, text, hosts) in [
        (".npmrc", "//r.test:4873/a/:_authToken=k3Vd9Qw1z", "r.test:4873"),
        (".npmrc", "registry=https://r.test/\n_auth=bWU6azNWZDlRdzF6", "r.test"),
        (".netrc", "machine a.test login me password k3Vd9Qw1z", "a.test"),
        (".git-credentials", "https://me:k3Vd9Qw%31z@g.test", "g.test"),
        (".pypirc", "[a]\nrepository = https://p.test/\npassword = k3Vd9Qw1z", "p.test"),
        ("gh/hosts.yml", "g.test:\n  oauth_token: k3Vd9Qw1z", "api.g.test g.test"),
        (
            ".env",
            "SHOP_URL=https://s.test\nOTHER_URL=https://o.test\nSHOP_TOKEN=k3Vd9Qw1z",
            "s.test",
        ),
        (".env", "OTHER_URL=https://o.test\nSHOP_TOKEN=k3Vd9Qw1z", ""),
        (".kube/config", kubeconfig, "a.test:6443"),
    ] {
        let mut mask = Mask::new(name.as_ref(), ForSettings);
        hide(&mut mask, text).unwrap();
        let found: Vec<_> =
            mask.credentials().map(|found| (found.real, found.hosts.join(" "))).collect();
        assert_eq!(found, [("k3Vd9Qw1z".to_owned(), hosts.to_owned())], "{text}");
    }
}

#[test]
fn a_password_is_for_the_database_named_beside_it() {
    for (name, text, servers) in [
        (".env", "URL=postgresql+asyncpg://me:k3V%64@a.test,b.test:1/app", "a.test:5432 b.test:1"),
        (".env", "URL='rediss://:k3Vd@a.test'", "a.test:6379"),
        (".env", "URL=jdbc:mysql://a.test/app?user=me&password=k3Vd", "a.test:3306"),
        (".env", "DB_HOST=a.test\nDB_PORT=1\nDB_TEST_HOST=b.test\nDB_PASSWORD=k3Vd", "a.test:1"),
        (".env", "HOST=b.test\nPGHOST=a.test\nPGPASSWORD=k3Vd", "a.test:5432"),
        (".env", "PORT=3000\nREDIS_PASSWORD=k3Vd", "localhost:6379"),
        ("database.yml", "test:\n  host: a.test\n  password: k3Vd", "a.test:5432 a.test:3306"),
        ("a.properties", "x.url=jdbc:postgresql://a.test/b\nx.password=k3Vd", "a.test:5432"),
        (".env", "SMTP_HOST=a.test\nSMTP_PASSWORD=k3Vd", ""),
        (".env", "URL=https://me:k3Vd@a.test", ""),
    ] {
        let mut mask = Mask::new(name.as_ref(), ForSecrets);
        hide(&mut mask, text).unwrap();
        let found = mask.credentials().find(|found| found.real == "k3Vd");
        assert_eq!(
            found.map(|found| found.databases.join(" ")).unwrap_or_default(),
            servers,
            "{text}"
        );
    }
}

/// Writes files of one syntax, and says which secrets it put in them.
struct Generator {
    random: fastrand::Rng,
    secrets: Vec<String>,
}

impl Generator {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.random.usize(..choices.len())]
    }

    /// Random at both ends, with some of `symbols` between.
    fn secret(&mut self, symbols: &[&str]) -> String {
        let mut secret = String::new();
        for part in 0..2 {
            let length = self.random.usize(6..20);
            let text: String = (0..length).map(|_| self.random.alphanumeric()).collect();
            self.secrets.push(format!("{text}7"));
            secret += &format!("{text}7");
            for _ in 0..self.random.usize(..3) * (1 - part) {
                secret += self.pick(symbols);
            }
        }
        secret
    }

    fn quoted(&mut self) -> String {
        match self.random.usize(..3) {
            0 => self.secret(&["-", "/", "+", "_", "."]),
            1 => format!("'{}'", self.secret(&[" ", "#", "\"", "$", "=", ": ", "é"])),
            _ => self.double_quoted(),
        }
    }

    fn double_quoted(&mut self) -> String {
        format!("\"{}\"", self.secret(&[" ", "#", "'", "\\\"", "\\\\", "=", ";", "é"]))
    }

    fn setting(&mut self, file: &str, index: usize) -> String {
        let name = format!("{}{index}", self.pick(&["API_TOKEN", "db_password", "clientSecret"]));
        match file {
            ".env" => {
                let start = self.pick(&["", "export ", "# "]);
                let sign = self.pick(&["=", " = "]);
                format!("{start}{name}{sign}{}{}", self.quoted(), self.pick(&["", " # note"]))
            }
            ".profile" => format!("export {name}={}{}", self.quoted(), self.pick(&["", "; true"])),
            "a.ini" => {
                format!("[s{index}]\n{name}{}{}", self.pick(&["=", " = ", ": "]), self.quoted())
            }
            ".npmrc" => format!("//r{index}.test/:_authToken={}", self.quoted()),
            "a.json" => format!("\"o{index}\": [{{\"{name}\": {}}}],", self.double_quoted()),
            "a.yaml" => {
                format!("o{index}:\n  - {name}: {}{}", self.quoted(), self.pick(&["", " # note"]))
            }
            "a.toml" => format!("[s{index}]\n{name} = {}", self.double_quoted()),
            ".netrc" => {
                format!("machine m{index}.test login me password {}", self.secret(&["#", "="]))
            }
            _ => format!("https://me:{}@h{index}.test/a", self.secret(&["%40", "!", "@", ":"])),
        }
    }

    fn file(&mut self, file: &str) -> String {
        let mut lines: Vec<_> =
            (0..self.random.usize(1..6)).map(|index| self.setting(file, index)).collect();
        let harmless = match file {
            "a.json" => "\"port\": 3000",
            "a.yaml" => "port: 3000",
            ".netrc" => "machine a port 3000",
            ".git-credentials" => "https://h.test:3000",
            _ => "port=3000",
        };
        lines.push(harmless.into());
        let text = lines.join("\n") + self.pick(&["", "\n"]);
        let text = if file == "a.json" { format!("{{{text}}}") } else { text };
        self.pick(&["", "", "\u{feff}"]).to_owned()
            + &text.replace('\n', self.pick(&["\n", "\r\n"]))
    }
}

const FILES: [&str; 9] = [
    ".env",
    ".profile",
    "a.ini",
    ".npmrc",
    "a.json",
    "a.yaml",
    "a.toml",
    ".netrc",
    ".git-credentials",
];

#[test]
fn masking_and_writing_back_loses_and_leaks_nothing() {
    for seed in 0..900 {
        let file = FILES[seed % FILES.len()];
        let meant = [ForSecrets, ForSettings][seed % 2];
        let mut generator =
            Generator { random: fastrand::Rng::with_seed(seed as u64), secrets: Vec::new() };
        let text = generator.file(file);
        let leaks = |copy: &str| generator.secrets.iter().any(|secret| copy.contains(secret));

        let mut mask = Mask::new(file.as_ref(), meant);
        let copy = hide(&mut mask, &text).unwrap_or_else(|error| panic!("{error}: {text}"));
        assert!(copy.len() == text.len() && !leaks(&copy), "{text}\n{copy}");
        assert!(
            Finder::new(file.as_ref(), ForSecrets).secrets(copy.as_bytes(), &no_formats).is_ok(),
            "{copy}"
        );
        // Another run makes the same copy, so it can write this one back.
        let mut mask = Mask::new(file.as_ref(), meant);
        assert_eq!(hide(&mut mask, &text).as_ref(), Ok(&copy));
        assert_eq!(restore(&mut mask, &copy.replace("3000", "40")), Ok(text.replace("3000", "40")));

        // Whatever an edit does, it is refused or shows no secret to the next run.
        for _ in 0..8 {
            let mut edited = copy.clone();
            let from = edited.floor_char_boundary(generator.random.usize(..edited.len()));
            let to = edited.floor_char_boundary(from + generator.random.usize(..12));
            let inserted = ["", "\n", "#", "\"", "'", "${", " ", "=", "\\", "://", "é"];
            edited.replace_range(from..to, inserted[generator.random.usize(..inserted.len())]);
            if let Ok(saved) = restore(&mut mask.clone(), &edited)
                && let Ok(next) = hide(&mut Mask::new(file.as_ref(), meant), &saved)
            {
                assert!(!leaks(&next), "{edited}\n{next}");
            }
        }
    }
}
