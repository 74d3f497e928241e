//! `reins show --markdown`, as GitHub's own renderer reads it.

use std::collections::BTreeSet;

use crate::support::tools::require;
use crate::world::World;

const TEXTS: [&str; 7] = [
    "<img src=x> **bold** [link](other) www.example.com",
    "` @someone fixes #12 :smile:",
    "`` <b> ``` <i> ```` ~~gone~~ `",
    "one\n\n# two\r::error::three\n```\n| a | b |",
    "::warning::first",
    "a ##[error]b ###[error]c ##vso[task.complete]",
    "ends in a backslash\\",
];

#[test]
fn prompts_commands_and_names_stay_text() {
    require("cmark-gfm");
    let world = World::new();
    for (index, text) in TEXTS.iter().enumerate() {
        world.put(&format!("~/texts/{index}"), text);
    }
    let script = r#"for file in ~/texts/*; do
        text=$(<$file); reins checkpoint "$text"; bash -c "touch -- ${text@Q}"; touch ~/"$text"
    done; true"#;
    world.supervised(script, &[]);
    for flags in [&["show", "--markdown"][..], &["show", "--markdown", "--all", "--color=always"]] {
        let markdown = world.reins(flags).stdout;
        for line in markdown.split(['\n', '\r']).filter(|line| !line.is_empty()) {
            assert!(line.starts_with("###") || line.starts_with("- `"), "{line}");
            assert!(!line.contains("##[") && !line.contains("##vso["), "{line}");
        }
        world.put("~/summary.md", markdown);
        let html = world.unsupervised(
            "cmark-gfm --unsafe -e autolink -e table -e strikethrough -e tasklist ~/summary.md",
        );
        let mut tags = BTreeSet::new();
        for (tag, text) in html.split('<').filter_map(|part| part.split_once('>')) {
            tags.insert(tag.trim_start_matches('/'));
            let is_number = text.trim().trim_end_matches('.').bytes().all(|b| b.is_ascii_digit());
            assert!(tag == "code" || is_number, "{text:?} is outside code in {html}");
        }
        assert_eq!(Vec::from_iter(tags), ["code", "h3", "h4", "li", "ul"]);
        assert!(html.contains("<h4>2. <code>` @someone fixes #12 :smile:</code></h4>"), "{html}");
        assert!(html.contains("<li><code>::warning::first (added)</code></li>"), "{html}");
        assert!(html.contains("<li><code>refused to write"), "{html}");
    }
}

#[test]
fn a_long_history_fits_in_a_comment_and_an_empty_one_says_so() {
    let world = World::new();
    world.supervised("true", &[]);
    assert!(world.reins(&["show", "--markdown"]).stdout.starts_with("### `run "));
    let script = "long=$(printf %0240d 0)
        for n in {1..30}; do reins checkpoint step $n; touch $n-{1..8}-$long; done";
    world.supervised(script, &[]);
    let markdown = world.reins(&["show", "--markdown"]).stdout;
    assert!(markdown.len() < 65_536 && markdown.starts_with("_Left out: "), "{markdown:.200}");
    assert!(markdown.contains("#### 30. `step 30`") && !markdown.contains("`step 1`"));
    assert!(world.reins(&["show", "--markdown", "--all"]).stdout.contains("#### 1. `step 1`"));
}
