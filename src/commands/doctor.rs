//! `reins doctor`.

use std::io::Write;

use anyhow::{Result, anyhow};
use clap::Args;
use reins_policy::Places;
use reins_supervisor::{BackendKind, Host, NAMESPACE_ADVICE, Protection};
use reins_vm::{Acceleration, Home, Survey};
use serde_json::json;

use crate::output::{Colour, Painter, When, stdout};

const CGROUP_ADVICE: &str = "start reins with `systemd-run --user --scope`, or from a cgroup \
    whose parent is delegated to you";

#[derive(Args)]
pub struct Doctor {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn run(self) -> Result<()> {
        let report = Report::probe();
        let mut out = stdout();
        if self.json {
            writeln!(out, "{}", report.to_json())?;
        } else {
            report.print(&mut out)?;
        }
        out.flush()?;
        report.backend.map_err(|cause| anyhow!(cause))?;
        Ok(())
    }
}

struct Report {
    host: Host,
    kernel: String,
    machine: String,
    backend: Result<BackendKind, String>,
    has_user_namespaces: bool,
    vm: VmReport,
}

/// What `--vm` would use.
struct VmReport {
    survey: Survey,
    kvm_obstacle: Option<&'static str>,
    is_prepared: bool,
}

impl VmReport {
    fn probe() -> Self {
        let home = Places::find().ok().map(|places| Home::new(&places.state));
        let choice = home.as_ref().and_then(|home| home.choice().ok());
        let survey = Survey::take(&choice.unwrap_or_default());
        let kvm_obstacle =
            home.as_ref().map_or_else(Acceleration::obstacle, Home::known_kvm_obstacle);
        let is_prepared = home
            .zip(survey.kernel.as_ref())
            .is_some_and(|(home, kernel)| home.is_prepared_for(kernel));
        Self { survey, kvm_obstacle, is_prepared }
    }

    fn parts(&self) -> [Option<String>; 3] {
        let kernel = self.survey.kernel.as_ref().map(|kernel| &kernel.image);
        [self.survey.qemu.as_ref(), self.survey.virtiofsd.as_ref(), kernel]
            .map(|path| path.map(|path| path.display().to_string()))
    }

    fn to_json(&self) -> serde_json::Value {
        let [qemu, virtiofsd, kernel] = self.parts();
        json!({
            "qemu": qemu,
            "virtiofsd": virtiofsd,
            "kernel": kernel,
            "kvm": self.kvm_obstacle.is_none(),
            "prepared": self.is_prepared,
            "remedy": self.survey.remedy(),
        })
    }

    fn print(&self, out: &mut impl Write) -> Result<()> {
        let [qemu, virtiofsd, kernel] = self.parts().map(|part| part.unwrap_or("none".into()));
        let speed = self.kvm_obstacle.map_or("KVM".into(), |why| format!("emulated, since {why}"));
        let initramfs = if self.is_prepared { "built" } else { "to be built at the first run" };
        writeln!(out, "\nFor --vm")?;
        writeln!(out, "QEMU             {qemu}")?;
        writeln!(out, "virtiofsd        {virtiofsd}")?;
        writeln!(out, "Guest kernel     {kernel}")?;
        writeln!(out, "Initramfs        {initramfs}")?;
        writeln!(out, "Speed            {speed}")?;
        if let Some(remedy) = self.survey.remedy() {
            writeln!(out, "     to fix it: {remedy}")?;
        }
        Ok(())
    }
}

impl Report {
    fn probe() -> Self {
        let host = Host::probe();
        let system = rustix::system::uname();
        Self {
            kernel: system.release().to_string_lossy().into_owned(),
            machine: system.machine().to_string_lossy().into_owned(),
            backend: host.choose(None),
            has_user_namespaces: Host::has_user_namespaces(),
            vm: VmReport::probe(),
            host,
        }
    }

    fn backend_name(&self) -> Option<&'static str> {
        self.backend.as_ref().ok().map(|backend| backend.as_str())
    }

    fn protections(&self) -> Vec<Protection> {
        let can_run = self.backend.is_ok();
        let of_the_kernel = self.host.protections();
        let landlock_advice = of_the_kernel[0].remedy;
        let mut protections = vec![Protection {
            name: "verdicts",
            promise: "verdicts, questions, the throttle, the log, undo and network policy",
            holds: can_run,
            remedy: "see the backend above",
        }];
        protections.extend(of_the_kernel);
        protections.push(Protection {
            name: "kernel-reads",
            promise: "--reads kernel",
            holds: can_run && self.host.landlock_abi > 0,
            remedy: landlock_advice,
        });
        protections.push(Protection {
            name: "namespaces",
            promise: "--isolate and --stage",
            holds: can_run && self.has_user_namespaces,
            remedy: NAMESPACE_ADVICE,
        });
        protections.push(Protection {
            name: "cgroup",
            promise: "caps on processes and memory for the whole run",
            holds: can_run && reins_engine::has_cgroup(),
            remedy: CGROUP_ADVICE,
        });
        protections
    }

    fn to_json(&self) -> serde_json::Value {
        let mut protections = Vec::new();
        for Protection { name, promise, holds, remedy } in self.protections() {
            let remedy = if holds { None } else { Some(remedy) };
            protections
                .push(json!({"name": name, "promise": promise, "holds": holds, "remedy": remedy}));
        }
        json!({
            "kernel": self.kernel,
            "machine": self.machine,
            "backend": self.backend_name(),
            "landlock_abi": self.host.landlock_abi,
            "yama": self.host.yama,
            "user_namespaces": self.has_user_namespaces,
            "protections": protections,
            "vm": self.vm.to_json(),
        })
    }

    fn print(&self, out: &mut impl Write) -> Result<()> {
        let mut backend = self.backend_name().unwrap_or("none").to_owned();
        if let Some(obstacle) = self.host.notify_obstacle {
            backend += &format!(", since {obstacle}");
        }
        let landlock = match self.host.landlock_abi {
            0 => "none".to_owned(),
            abi => abi.to_string(),
        };
        let yama = self.host.yama.map_or("none".to_owned(), |scope| scope.to_string());
        let namespaces = if self.has_user_namespaces { "allowed" } else { "refused" };
        writeln!(out, "Kernel           Linux {}, {}", self.kernel, self.machine)?;
        writeln!(out, "Backend          {backend}")?;
        writeln!(out, "Landlock ABI     {landlock}")?;
        writeln!(out, "Yama scope       {yama}")?;
        writeln!(out, "User namespaces  {namespaces}\n")?;

        let painter = Painter::new(When::Auto);
        for Protection { name, promise, holds, remedy } in self.protections() {
            if holds {
                writeln!(out, "{}  {name:<20} {promise}", painter.paint(Colour::Green, "yes"))?;
            } else {
                writeln!(out, "{}  {name:<20} {promise}", painter.paint(Colour::Yellow, "no "))?;
                writeln!(out, "     to fix it: {remedy}")?;
            }
        }
        if self.has_user_namespaces && self.backend.is_ok() {
            writeln!(out, "\nRecommended: {}.", super::init::ISOLATE_ADVICE)?;
        }
        self.vm.print(out)
    }
}
