//! The top of `reins --help`, with the commands grouped by task.

use clap::Command;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Start work", &["exec", "init", "setup", "acp", "mcp"]),
    ("See what happened", &["status", "show", "diff", "runs", "log", "verify"]),
    ("Keep it or take it back", &["undo", "redo", "checkpoint", "apply", "discard", "clone"]),
    ("Answer questions", &["review", "dashboard", "pending", "approve", "deny", "allow"]),
    ("Reach a live run", &["attach", "shell", "wait", "stop", "restart"]),
    ("Tune the policy", &["check", "answers", "learn", "trust", "canary"]),
];
/// Takes every command that no group names.
const LAST_GROUP: &str = "Look after this machine";

/// clap has headings for options, but not for commands.
pub fn grouped(command: Command) -> Command {
    let styles = command.get_styles();
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    let is_grouped = |name: &&str| GROUPS.iter().any(|(_, names)| names.contains(name));
    let visible = command.get_subcommands().filter(|each| !each.is_hide_set());
    let others = Vec::from_iter(visible.map(Command::get_name).filter(|name| !is_grouped(name)));

    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS.into_iter().chain([(LAST_GROUP, &others[..])]) {
        template += &format!("\n{heading}{title}:{heading:#}\n");
        for each in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let about = each.get_about().unwrap_or_default();
            template += &format!("  {literal}{:<12}{literal:#} {about}\n", each.get_name());
        }
    }
    template += &format!("\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    command.help_template(template)
}
