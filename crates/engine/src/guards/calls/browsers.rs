//! What is particular about a browser's connections. Being taken for a browser gains a program
//! nothing: its connections are still asked about, or refused.

use std::path::Path;

const PROGRAMS: [&str; 8] = [
    "chromium",
    "chrome",
    "chrome-headless-shell",
    "headless_shell",
    "msedge",
    "brave",
    "electron",
    "firefox",
];

/// Where Chromium goes by itself, whatever page it shows, for things that it can do without.
const HOUSEKEEPING_HOSTS: [&str; 9] = [
    "android.clients.google.com",
    "clients2.google.com",
    "clientservices.googleapis.com",
    "content-autofill.googleapis.com",
    "mtalk.google.com",
    "optimizationguide-pa.googleapis.com",
    "redirector.gvt1.com",
    "safebrowsing.googleapis.com",
    "update.googleapis.com",
];

pub fn is_browser(program: &Path) -> bool {
    PROGRAMS.iter().any(|name| program.ends_with(name))
}

pub fn is_housekeeping_host(name: &str) -> bool {
    HOUSEKEEPING_HOSTS.contains(&name)
}
