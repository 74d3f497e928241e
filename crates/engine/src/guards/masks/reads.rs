//! A read that gets, or may get, a masked copy.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use reins_model::{Action, Answer, Evidence, Reason, Record, Verdict};
use reins_policy::{Judgement, Masking};
use reins_secrets::{Finder, Meant};
use reins_supervisor::{Call, Permit, Pinned};
use reins_sys::file::fd_path;
use rustix::fs::{Mode, OFlags};
use rustix::io::Result;

use super::files::{MaskedFiles, content_of, errno};
use crate::decide::{ActionRequest, Approval, Conclusion, Request, allow_as_copy};
use crate::support::memory_file;

/// They check that what they opened is what they looked up. See [`reins_supervisor::Masks`].
const CLONING_PROGRAMS: [&str; 2] = ["cp", "install"];
const PASSWORD_WARNING: &str = "with the masked copy, a new database would keep a placeholder as its \
    password, and Compose would want to replace your own containers. With the real file, the run \
    can get its secrets from Compose";

struct ReadRequest<'a> {
    inner: ActionRequest<'a>,
    path: &'a Path,
    /// Whether the copy hides anything, or why there is none.
    copy: std::result::Result<bool, String>,
    /// For ssh, the public key that stands in for a private one.
    public_key: Option<String>,
    /// As of the last judgement.
    masking: Cell<Option<Masking>>,
}

impl<'a> Request<'a> for ReadRequest<'a> {
    fn judge(&self) -> Judgement {
        let mut judgement = self.inner.judge();
        let policy = self.inner.judge.policy();
        let masking = match judgement.verdict {
            Verdict::Allow => None,
            Verdict::Ask if self.public_key.is_some() => Some(Masking::Applied),
            _ => policy.masking(self.path, self.inner.evidence),
        };
        self.masking.set(match (masking, &self.copy) {
            (None, _) => None,
            (Some(_), Err(why)) => {
                if let Some(reason) = judgement.reasons.first_mut() {
                    reason.text += &format!(", and has no masked copy: {why}");
                }
                None
            }
            (Some(Masking::Suggested), Ok(false)) => Some(Masking::Applied),
            (masking, Ok(_)) => masking,
        });
        if self.masking.get() == Some(Masking::Applied) {
            allow_as_copy(&mut judgement);
        } else if self.lasts_the_run() {
            let reason =
                Reason { source: "mask".into(), score: 0.0, text: PASSWORD_WARNING.into() };
            judgement.reasons.push(reason);
        }
        judgement
    }

    fn describe(&self) -> Record<'a> {
        self.inner.describe()
    }

    fn masking(&self) -> Option<Masking> {
        self.masking.get()
    }

    /// Compose reads the file several times in each command, and must get the same each time.
    fn lasts_the_run(&self) -> bool {
        self.masking.get() == Some(Masking::Suggested)
            && self.inner.judge.policy().sets_password(self.path, self.inner.evidence)
    }

    fn program(&self, judgement: &Judgement) -> Option<String> {
        self.inner.program(judgement)
    }

    fn observe(&self, judgement: &Judgement, conclusion: Conclusion) {
        self.inner.observe(judgement, conclusion);
    }
}

pub struct ReadPermit<'a> {
    approval: Approval<'a, 'a, ReadRequest<'a>>,
    copy: Option<OwnedFd>,
}

impl Permit for ReadPermit<'_> {
    fn still_holds(&self) -> bool {
        self.approval.still_holds()
    }

    fn begin(&mut self) -> Result<()> {
        Ok(self.approval.begin()?)
    }

    fn end(&mut self, outcome: Result<()>) {
        match outcome {
            // The run has learnt no secret from a copy.
            Ok(()) if self.copy.is_some() => {}
            Ok(()) => self.approval.succeeded(),
            Err(errno) => self.approval.failed(errno),
        }
    }

    fn masked_copy(&mut self) -> Option<OwnedFd> {
        self.copy.take()
    }
}

impl MaskedFiles {
    /// Decides a read. Returns `None` if no copy could take the file's place.
    pub fn permit_read<'a>(
        &'a self,
        action: &'a Action<'a>,
        file: &'a Pinned,
        call: &'a Call<'a>,
    ) -> Result<Option<ReadPermit<'a>>> {
        let path = file.path.as_path();
        if !file.metadata().is_file()
            || self.run.judge.judge(action, call).verdict == Verdict::Allow
        {
            return Ok(None);
        }
        let Ok(real) = content_of(&file.file) else { return Ok(None) };
        let public_key = self.ssh.stand_in_for(path, &real, call);
        let copy = match public_key {
            Some(_) => Ok(true),
            None if self.run.policy.masking(path, call).is_none() => return Ok(None),
            None => self.check_copy(path, &real, call),
        };
        let inner = ActionRequest { judge: &self.run.judge, action, evidence: call, actor: call };
        let request = ReadRequest {
            inner,
            path,
            copy,
            public_key: public_key.clone(),
            masking: Cell::new(None),
        };
        let mut approval = self.run.decider.decide(request, call)?;
        let is_applied = approval.request().masking() == Some(Masking::Applied);
        let Some(record) = approval.record.as_mut().filter(|record| record.masked || is_applied)
        else {
            return Ok(Some(ReadPermit { approval, copy: None }));
        };
        record.masked = true;
        if record.answer == Some(Answer::Unattended) {
            self.tell_of_copy(record, call);
        }
        let copy = match public_key {
            Some(line) => memory_file(line.as_bytes(), &file.file).map(OwnedFd::from),
            None => self.open_copy(file, call),
        };
        let copy = copy.inspect_err(|error| log::warn!("cannot mask {}: {error}", path.display()));
        Ok(Some(ReadPermit { approval, copy: Some(copy.map_err(|error| errno(&error))?) }))
    }

    /// The content of a file that is harmless now, so that its reader gets no later secret.
    pub fn snapshot_of(
        &self,
        path: &Path,
        file: BorrowedFd<'_>,
        call: &Call<'_>,
    ) -> Option<OwnedFd> {
        let policy = &self.run.policy;
        if !policy.may_gain_secret(path)
            || policy.settings.vm
            || CLONING_PROGRAMS.iter().any(|name| policy.is_installed_program(name, call))
            || policy.judge(&Action::Read { path }, call).recorded
        {
            return None;
        }
        let file = file.try_clone_to_owned().ok()?;
        Some(memory_file(&content_of(&file).ok()?, &file).ok()?.into())
    }

    /// Whether the copy would hide anything, or why there is none.
    fn check_copy(
        &self,
        path: &Path,
        real: &[u8],
        call: &Call<'_>,
    ) -> std::result::Result<bool, String> {
        let files = self.files.lock();
        let copy = self.prepare(&files, path, real).map_err(|error| error.to_string())?;
        let policy = &*self.run.policy;
        if copy.hides_anything && policy.would_commit(path, call) {
            return Err("git would commit its placeholders".into());
        }
        // The policy saw a token there, so finding none proves nothing.
        let finds_none = || {
            let secrets = Finder::new(path, Meant::ForSettings)
                .secrets(real, &|text| policy.secret_spans(text));
            secrets.is_ok_and(|secrets| secrets.is_empty())
        };
        let is_settings =
            policy.meant(path) == Meant::ForSettings && !policy.rules.has_mask_rule(path, call);
        if !copy.hides_anything && !files.contains_key(path) && is_settings && finds_none() {
            return Err(reins_secrets::Error::UnknownSyntax.to_string());
        }
        Ok(copy.hides_anything)
    }

    fn tell_of_copy(&self, record: &Record<'_>, call: &Call<'_>) {
        let flag = record.rules.first().map(reins_policy::allow_flag).unwrap_or_default();
        let line = format!(
            "{} was read as a masked copy, with a placeholder for each secret, as nobody was there to ask. \
             For the real values, run with {flag}",
            record.target
        );
        self.run.reporter.tell_once(call, &format!("masked {}", record.target), &line);
        self.run.reporter.warn_at_end(line);
    }

    fn open_copy(&self, file: &Pinned, call: &Call<'_>) -> io::Result<OwnedFd> {
        self.save_closed_drafts(Some(call));
        for output in call.outputs() {
            self.note_written(&output);
        }
        let mut files = self.files.lock();
        let real = content_of(&file.file)?;
        let copy = self.prepare(&files, &file.path, &real).map_err(io::Error::other)?;
        if let Some(draft) = &self.activate(&mut files, &file.path, copy.mask).draft {
            return Ok(File::open(fd_path(&draft.open.file))?.into());
        }
        let is_cloning =
            CLONING_PROGRAMS.iter().any(|name| self.run.policy.is_installed_program(name, call));
        // With both access bits set, a descriptor can neither read nor write.
        let flags = OFlags::ACCMODE | OFlags::CLOEXEC;
        if is_cloning
            && let Ok(handle) = rustix::fs::open(fd_path(&file.file), flags, Mode::empty())
        {
            self.clones.lock().insert((file.metadata().dev(), file.metadata().ino()), copy.content);
            return Ok(handle);
        }
        Ok(memory_file(&copy.content, &file.file)?.into())
    }
}
