//! `reins doctor`.

use std::io::Write;

use anyhow::{Result, anyhow};
use clap::Args;
use reins_supervisor::{Backend, Host, NAMESPACE_ADVICE, Protection};
use serde_json::json;

use crate::output::{Colour, Painter, When, stdout};

#[derive(Args)]
pub struct Doctor {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn protections(host: &Host, can_run: bool, has_namespaces: bool) -> Vec<Protection> {
    let row = |name, promise, holds, remedy| Protection {
        name,
        promise,
        holds: holds && can_run,
        remedy,
    };
    let verdicts = row(
        "verdicts",
        "verdicts, questions, the throttle, the log, undo and network policy",
        true,
        "see the backend above",
    );
    let options = [
        row("kernel-reads", "--reads kernel", host.landlock_abi > 0, host.protections()[0].remedy),
        row("namespaces", "--isolate and --stage", has_namespaces, NAMESPACE_ADVICE),
        row(
            "cgroup",
            "caps on processes and memory for the whole run",
            crate::run::Caps::has_cgroup(),
            "start reins with `systemd-run --user --scope`, or from a cgroup whose parent is delegated to you",
        ),
    ];
    [verdicts].into_iter().chain(host.protections()).chain(options).collect()
}

impl Doctor {
    pub fn run(self) -> Result<()> {
        let (host, has_namespaces, system) =
            (Host::probe(), Host::has_user_namespaces(), rustix::system::uname());
        let (kernel, machine) =
            (system.release().to_string_lossy(), system.machine().to_string_lossy());
        let chosen = host.choose(None);
        let (backend, protections) = (
            chosen.clone().ok().map(Backend::as_str),
            protections(&host, chosen.is_ok(), has_namespaces),
        );
        let (mut out, painter) = (stdout(), Painter::new(When::Auto));
        if self.json {
            let rows = protections.iter().map(|row| json!({"name": row.name, "promise": row.promise, "holds": row.holds, "remedy": (!row.holds).then_some(row.remedy)}));
            let facts = json!({
                "kernel": kernel,
                "machine": machine,
                "backend": backend,
                "landlock_abi": host.landlock_abi,
                "yama": host.yama,
                "user_namespaces": has_namespaces,
                "protections": rows.collect::<Vec<_>>(),
            });
            writeln!(out, "{facts}")?;
        } else {
            let why = host
                .notify_obstacle
                .map(|obstacle| format!(", since {obstacle}"))
                .unwrap_or_default();
            writeln!(out, "Kernel           Linux {kernel}, {machine}")?;
            writeln!(out, "Backend          {}{why}", backend.unwrap_or("none"))?;
            writeln!(
                out,
                "Landlock ABI     {}",
                if host.landlock_abi == 0 { "none".into() } else { host.landlock_abi.to_string() }
            )?;
            writeln!(
                out,
                "Yama scope       {}",
                host.yama.map_or("none".into(), |scope| scope.to_string())
            )?;
            writeln!(
                out,
                "User namespaces  {}\n",
                if has_namespaces { "allowed" } else { "refused" }
            )?;
            for Protection { name, promise, holds, remedy } in protections {
                let mark = if holds {
                    painter.paint(Colour::Green, "yes")
                } else {
                    painter.paint(Colour::Yellow, "no ")
                };
                writeln!(out, "{mark}  {name:<20} {promise}")?;
                (!holds).then(|| writeln!(out, "     to fix it: {remedy}")).transpose()?;
            }
        }
        out.flush()?;
        chosen.map(drop).map_err(|cause| anyhow!(cause))
    }
}
