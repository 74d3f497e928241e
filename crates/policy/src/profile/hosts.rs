//! The hosts that an agent may reach with no rule: its usual ones, and those that the user chose.

use reins_model::{HostPort, Verdict};

use super::Profile;
use super::variables::Variables;
use crate::Places;
use crate::pattern::{Anchors, DestinationPattern};

impl Profile {
    /// Each is `HOST:PORT`, and may start with `*.`.
    pub(crate) fn model_hosts(&self, places: &Places) -> Vec<String> {
        let variables = Variables::new(&self.variable_settings, places);
        let mut urls = Vec::from_iter(self.base_urls.iter().flat_map(|name| variables.like(name)));
        for file in places.expand_all(&self.base_url_settings.files) {
            urls.extend(self.base_url_settings.texts_in(&file));
        }
        let mut hosts = self.hosts.clone();
        hosts.extend(urls.iter().filter_map(|url| Some(HostPort::from_url(url)?.to_string())));
        for (switch, more) in &self.hosts_if_set {
            if variables.is_on(switch) {
                hosts.extend(more.iter().flat_map(|host| with_variable(host, &variables)));
            }
        }
        hosts
    }

    /// What to tell a user whose agent has a proxy that reins does not know of.
    pub(crate) fn proxy_notice(&self, places: &Places) -> Option<String> {
        let variables = Variables::new(&self.variable_settings, places);
        let variable = variables.proxy_in_settings()?;
        Some(format!(
            "{}'s settings set {variable}, so its requests may fail here; set that in your shell instead, and reins will use the proxy",
            self.name
        ))
    }

    pub(super) fn check_hosts(&self, places: &Places) -> Result<(), String> {
        let anchors = Anchors { home: places.home.clone(), base: places.current.clone() };
        for host in self.hosts.iter().chain(&self.login.hosts) {
            DestinationPattern::parse(host, &anchors, Verdict::Allow)
                .map_err(|cause| format!("bad host `{host}`: {cause}"))?;
        }
        Ok(())
    }
}

/// `host` once for each value of its `$NAME` that is one label of a host name.
fn with_variable(host: &str, variables: &Variables<'_>) -> Vec<String> {
    let Some((before, rest)) = host.split_once('$') else { return vec![host.to_owned()] };
    let after = rest.trim_start_matches(|c: char| c.is_ascii_uppercase() || "_*".contains(c));
    let is_label = |value: &String| {
        !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let values = variables.like(&rest[..rest.len() - after.len()]);
    values.into_iter().filter(is_label).map(|value| format!("{before}{value}{after}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Claude's hosts with these variables, settings and AWS settings.
    fn hosts(variables: &str, env: &str, aws: &str) -> Vec<String> {
        let home = tempfile::tempdir().unwrap();
        for (folder, name, text) in [
            (".claude", "settings.json", &*format!(r#"{{"env": {{{env}}}}}"#)),
            (".aws", "config", aws),
        ] {
            std::fs::create_dir(home.path().join(folder)).unwrap();
            std::fs::write(home.path().join(folder).join(name), text).unwrap();
        }
        let variables = variables.split(' ').filter_map(|each| each.split_once('='));
        let variables = variables.map(|(name, value)| (name.into(), value.into()));
        let variables = variables.chain([("HOME".into(), home.path().into())]).collect();
        let places = Places::new(home.path().into(), variables).unwrap();
        Profile::built_in("claude").unwrap().unwrap().model_hosts(&places)
    }

    #[test]
    fn a_provider_is_known_in_each_spelling() {
        let bedrock = "CLAUDE_CODE_USE_BEDROCK=1";
        let vertex = "CLAUDE_CODE_USE_VERTEX=true";
        let sso = "[profile a]\r\nregion=eu-west-3 # Paris\r\n[sso-session b]\r\nsso_region = us-west-2\r\n";
        for (variables, env, aws, expected) in [
            (bedrock, "", "", "bedrock-runtime.us-east-1.amazonaws.com"),
            (
                "AWS_DEFAULT_REGION=ap-south-1",
                r#""CLAUDE_CODE_USE_BEDROCK": 1"#,
                "",
                "bedrock-runtime.ap-south-1.amazonaws.com",
            ),
            (
                bedrock,
                r#""AWS_REGION": "us-gov-west-1""#,
                "",
                "bedrock.us-gov-west-1.amazonaws.com",
            ),
            (bedrock, "", sso, "bedrock-runtime.eu-west-3.amazonaws.com"),
            (bedrock, "", sso, "portal.sso.us-west-2.amazonaws.com"),
            (vertex, r#""CLOUD_ML_REGION": "eu""#, "", "aiplatform.eu.rep.googleapis.com"),
            (
                vertex,
                r#""VERTEX_REGION_CLAUDE_4_1_OPUS": "europe-west1""#,
                "",
                "europe-west1-aiplatform.googleapis.com",
            ),
            (
                "CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_RESOURCE=acme",
                "",
                "",
                "acme.services.ai.azure.com",
            ),
            ("", r#""ANTHROPIC_BASE_URL": "https://gateway.test/v1""#, "", "gateway.test"),
        ] {
            assert!(hosts(variables, env, aws).contains(&format!("{expected}:443")), "{expected}");
        }
    }

    #[test]
    fn a_provider_that_is_off_or_a_false_region_adds_no_host() {
        assert_eq!(hosts("CLAUDE_CODE_USE_BEDROCK=False", "", ""), hosts("", "", ""));
        let on = "CLAUDE_CODE_USE_BEDROCK=1";
        for region in ["s3", "s3-us-west-2", "us-east-1.test"] {
            assert_eq!(hosts(&format!("{on} AWS_REGION={region}"), "", ""), hosts(on, "", ""));
        }
    }
}
