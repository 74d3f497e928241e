//! Finds where the user's package managers get packages. The ways are rows of registries.txt.
//!
//! The commands run unsupervised. So only programs and settings that no run can have changed are
//! used, and the commands get private caches, since they load code from the usual ones.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use reins_model::HostPort;
use reins_model::table::{self, Row};
use reins_policy::{Error, REGISTRIES, read_text, rewrite};
use reins_sys::Sha256;
use serde::{Deserialize, Serialize};

use super::reach::Reach;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// Notices changes to the settings that registries.txt does not list.
const CACHE_LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const CACHE_VERSION: u32 = 1;
const MAX_CACHE_ENTRIES: usize = 16;

/// Each registry, and a tool that uses it.
pub type Found = BTreeMap<HostPort, String>;

fn rows(class: &str) -> impl Iterator<Item = Row> {
    table::rows(REGISTRIES).filter(move |row| row.class() == class)
}

/// The registries that variables and settings files name. This is quick.
pub fn in_settings(reach: Reach<'_>) -> Found {
    let mut found = Found::new();
    for row in rows("variable") {
        for value in row.words(2).flat_map(|pattern| reach.policy.places.variables_like(pattern)) {
            add(&mut found, row, urls_in(&value.to_string_lossy()));
        }
    }
    for row in rows("file") {
        for file in settings_files(reach, row).filter(|file| reach.excludes(file)) {
            let text = read_text(&file).unwrap_or_default();
            add(&mut found, row, urls_in(&marked_lines(&text, row)));
        }
    }
    found
}

fn settings_files(reach: Reach<'_>, row: Row) -> impl Iterator<Item = PathBuf> {
    row.words(2).flat_map(|text| reach.policy.places.spellings(text)).filter(|file| file.is_file())
}

fn add(found: &mut Found, row: Row, hosts: Vec<HostPort>) {
    for host in hosts {
        found.entry(host).or_insert_with(|| row.cell(1).to_owned());
    }
}

/// The lines that hold one of the row's marks, and those that continue them with another URL.
fn marked_lines(text: &str, row: Row) -> String {
    let mut marked = String::new();
    let mut is_marked = false;
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
        let line = line.split(" #").next().unwrap_or(line);
        let first_word = line.trim_start_matches(['"', '\'']);
        if !first_word.starts_with("http://") && !first_word.starts_with("https://") {
            // In `proxy=http://registry.test`, the mark is no key.
            let key = line.split("://").next().unwrap_or(line);
            is_marked = row.words(3).any(|mark| key.contains(mark));
        }
        if is_marked || row.cell(3).is_empty() {
            marked = marked + line + "\n";
        }
    }
    marked
}

fn urls_in(text: &str) -> Vec<HostPort> {
    let words = text.split(|next: char| next.is_whitespace() || ",|\"'=()<>".contains(next));
    // Settings may take a password from a variable, which is no valid part of a URL.
    let without_password = |word: &str| {
        let (scheme, rest) = word.split_once("://")?;
        let server = rest.split('/').next()?.rsplit('@').next()?;
        HostPort::from_url(&format!("{scheme}://{server}"))
    };
    words.filter_map(without_password).collect()
}

/// One of the commands, with its program found.
struct Query {
    row: Row,
    program: PathBuf,
    arguments: Vec<String>,
}

/// The registries that the package managers name when asked. Their answers are kept for later runs.
pub fn by_asking(reach: Reach<'_>) -> Found {
    let queries = queries(reach);
    if queries.is_empty() {
        return Found::new();
    }
    let cache_file = reach.policy.places.state.join("registries.json");
    let key = fingerprint(reach, &queries);
    if let Some(entry) = Cache::read(&cache_file).entries.into_iter().find(|entry| entry.key == key)
    {
        return entry
            .hosts
            .into_iter()
            .filter_map(|(host, tool)| Some((host.parse().ok()?, tool)))
            .collect();
    }
    let mut found = Found::new();
    match run_all(reach, &queries, &mut found) {
        Err(error) => log::warn!("cannot ask every package manager for its registry: {error}"),
        Ok(()) => {
            if let Err(error) = Cache::add(&cache_file, key, &found) {
                log::warn!("cannot remember the registries: {error}");
            }
        }
    }
    found
}

fn queries(reach: Reach<'_>) -> Vec<Query> {
    let query = |row: Row| {
        let settings = rows("file").filter(|file_row| file_row.cell(1) == row.cell(1));
        if !settings
            .flat_map(|file_row| settings_files(reach, file_row))
            .all(|file| reach.excludes(&file))
        {
            return None;
        }
        let mut arguments = shlex::split(row.cell(2))?;
        let program = reach.trusted_program(&arguments.remove(0))?;
        Some(Query { row, program, arguments })
    };
    rows("command").filter_map(query).collect()
}

/// Changes when the answers may have.
fn fingerprint(reach: Reach<'_>, queries: &[Query]) -> String {
    let mut hasher = Sha256::default();
    hasher.update(REGISTRIES.as_bytes());
    let programs = queries.iter().map(|query| query.program.clone());
    for path in programs.chain(rows("file").flat_map(|row| settings_files(reach, row))) {
        let modified = path.metadata().and_then(|metadata| metadata.modified()).ok();
        hasher.update(format!("{path:?} {modified:?}\n").as_bytes());
    }
    hex::encode(hasher.finish())
}

fn run_all(reach: Reach<'_>, queries: &[Query], found: &mut Found) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&reach.policy.places.state)?;
    let private = tempfile::tempdir_in(&reach.policy.places.state)?;
    let deadline = Instant::now() + COMMAND_TIMEOUT;
    let mut running = Vec::new();
    for (index, query) in queries.iter().enumerate() {
        let output = private.path().join(format!("output-{index}"));
        match spawn(reach, query, private.path(), &output) {
            Ok(child) => running.push((child, query.row, output)),
            Err(error) => log::debug!("cannot start {}: {error}", query.program.display()),
        }
    }
    let mut outcome = Ok(());
    for (mut child, row, output) in running {
        outcome = outcome.and(wait_until(&mut child, deadline));
        let text = fs::read_to_string(output).unwrap_or_default();
        add(found, row, hosts_in_answer(row, &text));
    }
    outcome
}

fn spawn(reach: Reach<'_>, query: &Query, private: &Path, output: &Path) -> io::Result<Child> {
    let mut command = Command::new(&query.program);
    // Away from the project, whose own settings are not the user's.
    command.args(&query.arguments).current_dir("/").env_clear();
    for name in table::list(REGISTRIES, "passed") {
        if let Some(value) = reach.policy.places.variable(name) {
            command.env(name, value);
        }
    }
    command
        .env("PATH", std::env::join_paths(reach.trusted_search_path()).map_err(io::Error::other)?);
    for name in ["TMPDIR", "XDG_CACHE_HOME", "CARGO_HOME", "npm_config_cache"] {
        command.env(name, private);
    }
    command.envs([
        ("COLUMNS", "500"),
        ("CARGO_LOG", "cargo::sources=debug"),
        // None of them may fetch a tool, or look for a newer one.
        ("COREPACK_ENABLE_NETWORK", "0"),
        ("GOTOOLCHAIN", "local"),
        ("RUSTUP_AUTO_INSTALL", "0"),
        ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
        ("npm_config_update_notifier", "false"),
    ]);
    let output = File::create(output)?;
    // Errors often hold a link to the tool's documentation, which is no registry.
    let errors =
        if query.row.cell(1) == "cargo" { output.try_clone()?.into() } else { Stdio::null() };
    command.stdin(Stdio::null()).stdout(output).stderr(errors).spawn()
}

fn wait_until(child: &mut Child, deadline: Instant) -> io::Result<()> {
    // An error means that another thread of the supervisor has reaped it.
    while let Ok(None) = child.try_wait() {
        if Instant::now() > deadline {
            child.kill()?;
            child.wait()?;
            return Err(io::ErrorKind::TimedOut.into());
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

fn hosts_in_answer(row: Row, answer: &str) -> Vec<HostPort> {
    let lines = marked_lines(answer, row);
    let mut hosts = urls_in(&lines);
    match row.cell(1) {
        "cargo" => hosts = cargo_hosts(&lines).unwrap_or_default(),
        // GOSUMDB is a bare name, with an optional key after a `+`.
        "go" => {
            let checksums = lines.lines().nth(1).and_then(|line| line.split(['+', ' ']).next());
            hosts.extend(
                checksums.filter(|name| name.contains('.')).and_then(|name| name.parse().ok()),
            );
        }
        _ => {}
    }
    hosts
}

/// Cargo keeps an index in `registry/index/HOST-HASH`. Its default one, `index.DOMAIN`, has its
/// files on `static.DOMAIN`.
fn cargo_hosts(log: &str) -> Option<Vec<HostPort>> {
    let folder = log.split("registry/index/").nth(1)?.split('/').next()?;
    let (index, _hash) = folder.rsplit_once('-')?;
    let files = index.strip_prefix("index.").map(|domain| format!("static.{domain}"));
    [index.to_owned()].into_iter().chain(files).map(|host| host.parse().ok()).collect()
}

#[derive(Default, Serialize, Deserialize)]
struct Cache {
    version: u32,
    /// The newest first. Projects differ in their `PATH`, so there are several.
    entries: Vec<CacheEntry>,
}

#[derive(Serialize, Deserialize)]
struct CacheEntry {
    key: String,
    written: SystemTime,
    hosts: BTreeMap<String, String>,
}

impl Cache {
    fn read(path: &Path) -> Self {
        let stored =
            fs::read(path).ok().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        let mut cache = stored.filter(|cache| cache.version == CACHE_VERSION).unwrap_or_default();
        cache.entries.retain(|entry| entry.written.elapsed().is_ok_and(|age| age < CACHE_LIFETIME));
        cache
    }

    fn add(path: &Path, key: String, found: &Found) -> Result<(), Error> {
        rewrite(path, || {
            let mut entries = Self::read(path).entries;
            let hosts = found.iter().map(|(host, tool)| (host.to_string(), tool.clone())).collect();
            entries.insert(0, CacheEntry { key, written: SystemTime::now(), hosts });
            entries.truncate(MAX_CACHE_ENTRIES);
            serde_json::to_string(&Self { version: CACHE_VERSION, entries })
                .map_err(|cause| Error::in_file(path, cause))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_in_each_tools_syntax() {
        for (tool, text, expected) in [
            (
                "npm",
                "@a:registry=https://me:${TOKEN}@a.test/\r\nproxy=http://registry.test\r\n",
                "a.test:443",
            ),
            (
                "npm",
                "; registry=https://old.test\nregistry = \"http://a.test:81\" # https://b.test",
                "a.test:81",
            ),
            (
                "pip",
                "extra-index-url =\n  https://a.test\n  https://b.test\nproxy = http://c.test",
                "a.test:443 b.test:443",
            ),
            ("cargo", "[source.m]\nregistry = \"sparse+https://a.test/\"", "a.test:443"),
        ] {
            let row = rows("file").find(|row| row.cell(1) == tool).unwrap();
            let hosts: Vec<_> =
                urls_in(&marked_lines(text, row)).iter().map(HostPort::to_string).collect();
            assert_eq!(hosts.join(" "), expected, "{text}");
        }
    }
}
