//! `reins init`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use clap::Args;
use reins_policy::{Kind, Places, RuleText, Verdict};

use crate::output::say;

/// How each package manager says where it gets packages: a command, and the words that mark the
/// lines of its output to read.
const QUERIES: [(&str, &[&str], &[&str]); 4] = [
    ("npm", &["config", "get", "registry"], &[""]),
    ("go", &["env", "GOPROXY"], &[""]),
    ("pip", &["config", "list"], &["index-url"]),
    ("pip", &["install", "--help"], &["(default http"]),
];
/// pip's default index keeps its files on a second host.
const PIPS_OWN_HOSTS: &str = "from pip._internal.models.index import PyPI
print(PyPI.url, 'https://' + PyPI.file_storage_domain)";
const VARIABLES: [(&str, &str); 5] = [
    ("npm", "npm_config_registry"),
    ("pip", "PIP_INDEX_URL"),
    ("pip", "PIP_EXTRA_INDEX_URL"),
    ("uv", "UV_DEFAULT_INDEX"),
    ("go", "GOPROXY"),
];
const FILES: [(&str, &str, &[&str]); 4] = [
    ("npm", ".npmrc", &["registry"]),
    ("pip", ".config/pip/pip.conf", &["index-url"]),
    ("uv", ".config/uv/uv.toml", &["url"]),
    ("cargo", ".cargo/config.toml", &["registry", "index"]),
];

#[derive(Args)]
pub struct Init {
    /// Write the user's policy, not the workspace's reins.yaml
    #[arg(long)]
    user: bool,
}

/// `HOST:PORT` for each URL on the marked lines, without any password.
fn hosts_in(text: &str, marks: &[&str]) -> Vec<String> {
    let lines = text.lines().filter(|line| {
        !line.trim_start().starts_with(['#', ';']) && marks.iter().any(|mark| line.contains(mark))
    });
    let urls = lines
        .flat_map(|line| line.split([' ', ',', '|', '"', '\'', '=', '(', ')']))
        .filter_map(|word| word.split_once("://"));
    let hosts = urls.filter(|(scheme, _)| scheme.contains("http")).filter_map(|(scheme, rest)| {
        let host = rest
            .split('/')
            .next()?
            .rsplit('@')
            .next()
            .filter(|host| !host.is_empty() && !host.contains(['$', '{']))?;
        Some(if host.contains(':') {
            host.to_owned()
        } else {
            format!("{host}:{}", if scheme.ends_with('s') { 443 } else { 80 })
        })
    });
    hosts.collect()
}

/// Cargo has no way to ask, but keeps each registry that it has used under the registry's name.
fn cargo_hosts(home: &Path) -> Vec<String> {
    let folder = std::env::var_os("CARGO_HOME")
        .map_or_else(|| home.join(".cargo"), PathBuf::from)
        .join("registry/index");
    let indexes = folder.read_dir().into_iter().flatten().flatten().filter_map(|index| {
        let downloads = hosts_in(
            &std::fs::read_to_string(index.path().join("config.json")).ok()?.replace(',', "\n"),
            &["\"dl\""],
        );
        let host = index.file_name().to_str()?.rsplit_once('-')?.0.to_owned();
        let is_named = downloads.iter().any(|download| download.starts_with(&format!("{host}:")));
        Some(downloads.into_iter().chain((!is_named).then(|| format!("{host}:443"))))
    });
    indexes.flatten().collect()
}

fn output_of(tool: &str, words: &[&str]) -> String {
    let mut command = Command::new(tool);
    // Away from the project, whose own settings are not the user's.
    command.args(words).current_dir("/").env("COLUMNS", "500").stdin(Stdio::null());
    let output = command.output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&output).into_owned()
}

fn registries(places: &Places) -> BTreeMap<String, &'static str> {
    let mut found = BTreeMap::new();
    let mut add =
        |tool, hosts: Vec<String>| found.extend(hosts.into_iter().map(|host| (host, tool)));
    for (tool, words, marks) in QUERIES {
        add(tool, hosts_in(&output_of(tool, words), marks));
    }
    for (tool, variable) in VARIABLES {
        add(tool, hosts_in(&std::env::var(variable).unwrap_or_default(), &[""]));
    }
    for (tool, file, marks) in FILES {
        add(
            tool,
            hosts_in(&std::fs::read_to_string(places.home.join(file)).unwrap_or_default(), marks),
        );
    }
    add("cargo", cargo_hosts(&places.home));
    if let [index, files] = &hosts_in(&output_of("python3", &["-c", PIPS_OWN_HOSTS]), &[""])[..]
        && let Some(&tool) = found.get(index)
    {
        found.insert(files.clone(), tool);
    }
    found
}

impl Init {
    pub fn run(self) -> Result<()> {
        let places = Places::find()?;
        let path = if self.user {
            places.config.join("policy.yaml")
        } else {
            places.current.join("reins.yaml")
        };
        let rule = |(pattern, tool)| {
            format!(
                "  {}  # where {tool} gets packages\n",
                RuleText { kind: Kind::Connect, pattern }.to_yaml(Verdict::Allow)
            )
        };
        let text = include_str!("starter.yaml").to_owned()
            + &registries(&places).into_iter().map(rule).collect::<String>();
        std::fs::create_dir_all(&places.config)?;
        std::fs::File::create_new(&path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
        if !self.user {
            reins_policy::trust(&places, &places.current, true)?;
        }
        say(format!(
            "wrote {}{}",
            path.display(),
            if self.user { "" } else { "; after you edit it, run `reins trust`" }
        ));
        Ok(())
    }
}
