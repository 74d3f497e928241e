//! Tells which placeholder a database client logs in with, and whether it may become real.

use std::io;
use std::sync::Arc;

use reins_model::text;

use crate::authorizer::CredentialUse;
use crate::connection::Connection;
use crate::credentials::Credential;

/// Tells whether what a client sent was made from a given password.
pub type Proof = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// What a login's password has turned out to be.
pub enum Password {
    /// No placeholder for this server. It goes as it is.
    Other,
    /// A placeholder that is to become real.
    Approved(Arc<Credential>),
    /// One that may not. This is the reason.
    Refused(String),
}

impl Connection {
    pub fn has_placeholders(&self) -> bool {
        !self.network.broker.passwords().is_empty()
    }

    /// May wait for a person.
    pub async fn password_of(self: &Arc<Self>, proof: &Proof) -> io::Result<Password> {
        let candidates = self.network.broker.passwords_for(&self.to);
        let Some(password) = self.find(candidates, proof).await? else {
            return Ok(Password::Other);
        };
        if let Some(approval) = password.approval.clone()
            && let Err(why) = self.use_credential(approval).await
        {
            return Ok(Password::Refused(why.to_string()));
        }
        Ok(Password::Approved(password))
    }

    /// For a login that went as it was, and failed. If it had a placeholder, this tells the user,
    /// and returns what to add to the server's error.
    pub async fn explain_failed_login(
        self: &Arc<Self>,
        proof: &Proof,
    ) -> io::Result<Option<String>> {
        let why = "it becomes real only at the server that is named with it";
        self.explain_if_placeholder(proof, why).await
    }

    /// The same, where the reason is another.
    pub async fn explain_if_placeholder(
        self: &Arc<Self>,
        proof: &Proof,
        why: &str,
    ) -> io::Result<Option<String>> {
        let password = self.find(self.network.broker.passwords(), proof).await?;
        Ok(password.map(|password| self.explain_placeholder(&password, why)))
    }

    /// Tells the user why a placeholder did not work, and returns the same for the client.
    pub fn explain_placeholder(&self, password: &Credential, why: &str) -> String {
        let Credential { name, approval, .. } = password;
        let mut line =
            format!("the login to {} had a placeholder for `{name}`", self.to.endpoint());
        match approval {
            Some(CredentialUse { file, .. }) => {
                let file = text::of_path(file);
                line += &format!(
                    " in {file}, and {why}. For the real value, run with --allow read:{file}"
                );
            }
            None => line += &format!(" of the policy's `credentials`, and {why}"),
        }
        self.network.authorizer.warn(line.clone());
        format!("reins: {line}")
    }

    /// Testing a proof can take milliseconds, so it has a thread of its own.
    async fn find(
        self: &Arc<Self>,
        candidates: Vec<Arc<Credential>>,
        proof: &Proof,
    ) -> io::Result<Option<Arc<Credential>>> {
        if candidates.is_empty() {
            return Ok(None);
        }
        let proof = proof.clone();
        self.blocking(move |_| candidates.into_iter().find(|each| proof(&each.placeholder))).await
    }
}
