//! Answers the container proxy, by passing each of its calls to the part that handles it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reins_containers::{BindPlan, Exposure, HandBack, Host, Period, SharedFiles};
use reins_model::{Record, RecordKind};

use super::logins;
use super::shared::SharedFolders;

pub struct ContainerHost {
    pub shared: Arc<SharedFolders>,
    pub has_private_ports: bool,
}

impl Host for ContainerHost {
    fn plan_bind(&self, source: &Path, is_writable: bool) -> io::Result<BindPlan> {
        self.shared.covers.plan(source, is_writable)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.shared.create_folder(path)
    }

    fn share(&self, id: &str, files: &SharedFiles) -> Result<(), String> {
        self.shared.share(id, files)
    }

    fn catch_up(&self) {
        self.shared.catch_up();
    }

    fn record_changes(&self, ended: Option<&str>, period: Period, hand_back: HandBack<'_>) {
        self.shared.record_changes(ended, period, hand_back);
    }

    fn is_searched_for_secrets(&self, folder: &Path) -> bool {
        self.shared.run.policy.is_looked_into(folder)
    }

    fn new_secrets(&self, path: &Path) -> io::Result<Vec<PathBuf>> {
        self.shared.new_secrets(path)
    }

    fn report_exposure(&self, container: &str, secret: &Path, exposure: Exposure) {
        self.shared.exposures.report(&self.shared.run, container, secret, exposure);
    }

    fn record_volume_use(&self, volume: &str) {
        let record = Record::note(RecordKind::Effect.as_str(), volume);
        self.shared.run.decider.note(&mut Record { change: Some("volume".into()), ..record });
    }

    fn report_masked_password(&self, variable: &str, volume: &str) {
        self.shared.run.reporter.warn_at_end(format!(
            "the new volume {volume} was set up with a placeholder for {variable}, so a database \
             there turns your real password away. To start afresh: docker volume rm {volume}"
        ));
    }

    fn is_placeholder(&self, value: &str) -> bool {
        reins_secrets::is_placeholder(value)
    }

    fn with_names_fixed(&self, mount: &mut dyn FnMut()) {
        let _names = self.shared.names.write();
        mount();
    }

    fn set_own_port(&self, port: u16, real: Option<u16>) {
        let run = &self.shared.run;
        run.judge.set_container_port(port, real);
        if let Some(real) = real.filter(|real| *real != port) {
            run.announce_private_port(port, real, &run.background());
        }
    }

    fn has_private_ports(&self) -> bool {
        self.has_private_ports
    }

    fn redact(&self, text: &str) -> String {
        self.shared.run.policy.redact(text).into_owned()
    }

    fn login(&self, registry: &str) -> Option<(String, String)> {
        logins::find(&self.shared.run.policy, registry)
    }
}
