//! Puts the user's real login in the place of the placeholder that the run has.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE, URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::exchange::Exchange;
use crate::decode::json::is_unset;

const ONE_LOGIN: &str = "X-Registry-Auth";
const ALL_LOGINS: &str = "X-Registry-Config";

impl Exchange<'_, '_> {
    /// Notes the registry of `image`. The engine sends the login there, whatever server it names.
    pub fn use_registry_of(&mut self, image: &str) {
        let registry = registry_of(image);
        self.edit_header(ONE_LOGIN, |exchange, login| exchange.make_real(registry, login));
        self.registry = Some(registry.to_owned());
    }

    /// A build has a login for each registry.
    pub fn use_all_logins(&mut self) {
        self.edit_header(ALL_LOGINS, |exchange, logins| {
            for (registry, login) in logins.as_object_mut().into_iter().flatten() {
                exchange.make_real(registry, login);
            }
        });
    }

    fn make_real(&self, registry: &str, login: &mut Value) {
        let has_password = !is_unset(&login["password"]) || !is_unset(&login["auth"]);
        if has_password && let Some((user, password)) = self.engine.host.login(registry) {
            *login = json!({"username": user, "password": password, "serveraddress": registry});
        }
    }

    fn edit_header(&mut self, name: &str, edit: impl FnOnce(&Self, &mut Value)) {
        let encoded = self.request.headers.get(name).unwrap_or_default();
        let encoded = encoded.trim_end_matches('=').replace('+', "-").replace('/', "_");
        let decoded = URL_SAFE_NO_PAD.decode(encoded).unwrap_or_default();
        if let Ok(mut value) = serde_json::from_slice(&decoded) {
            edit(self, &mut value);
            self.request.headers.set(name, URL_SAFE.encode(value.to_string()));
        }
    }
}

/// The name and the password that a client's settings have for a registry.
pub fn login_in(settings: &Value, registry: &str) -> Option<(String, String)> {
    let logins = settings["auths"].as_object()?;
    let (_, login) = logins.iter().find(|(server, _)| host_of(server) == host_of(registry))?;
    let pair = String::from_utf8(STANDARD.decode(login["auth"].as_str()?).ok()?).ok()?;
    let (user, password) = pair.split_once(':')?;
    Some((user.to_owned(), password.to_owned()))
}

/// A registry may be given as a URL, and Docker's own has several names.
fn host_of(server: &str) -> &str {
    let place = server.split_once("://").map_or(server, |(_, place)| place);
    match place.split('/').next().unwrap_or(place) {
        "index.docker.io" | "registry-1.docker.io" => "docker.io",
        host => host,
    }
}

fn registry_of(image: &str) -> &str {
    match image.split_once('/') {
        Some((first, _)) if first.contains(['.', ':']) || first == "localhost" => first,
        // A repository's name has no capitals, so the engine takes this for a host.
        Some((first, _)) if first.contains(char::is_uppercase) => first,
        _ => "docker.io",
    }
}
