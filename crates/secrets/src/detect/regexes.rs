//! Compiles the regexes of rules and allowlists.

use regex::bytes::{Regex, RegexBuilder};

/// The default is too little for some rules that gitleaks takes.
const MAX_REGEX_BYTES: usize = 512 << 20;

pub fn compile(source: &str) -> Result<Regex, regex::Error> {
    let build =
        |unicode| RegexBuilder::new(source).unicode(unicode).size_limit(MAX_REGEX_BYTES).build();
    build(false).or_else(|_| build(true))
}
