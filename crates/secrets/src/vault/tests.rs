use std::path::Path;

use serde_json::{Value, json};

use super::{Owner, Slots, Vault};

const KEY: &str = "sk-ant-api03-Zq7xT2mK9vB4Zq7xT2mK9vB4Zq7xT2mK9vB4";

fn file() -> &'static Path {
    "/home/me/.agent/auth.json".as_ref()
}

fn vault() -> Vault {
    let keys = ["login.access", "login.refresh", "approved.*"].map(String::from).into();
    Vault::new(Slots {
        keys,
        variables: vec!["MODEL_KEY".into()],
        servers: vec!["shop".into()],
        ..Slots::default()
    })
}

fn hide(vault: &mut Vault, real: &Value) -> Value {
    let copy = vault.hide(file(), real.to_string().as_bytes(), &|_| Vec::new()).unwrap();
    serde_json::from_slice(&copy).unwrap()
}

fn restore(vault: &mut Vault, edit: &Value, current: &Value) -> Option<Value> {
    let [edit, current] = [edit, current].map(|value| value.to_string().into_bytes());
    serde_json::from_slice(&vault.restore(file(), &edit, &current, &|_| Vec::new()).ok()?).ok()
}

fn login(number: u8) -> Value {
    json!({"login": {"access": format!("eyJh.eyJj.signature{number}"), "refresh": format!("refresh-token-{number}")}})
}

#[test]
fn a_placeholder_keeps_a_prefix_or_claims_and_nothing_else() {
    let mut vault = vault();
    let key = vault.hide_variable("MODEL_KEY", Owner::Agent, KEY).unwrap();
    assert!(key.starts_with("sk-ant-api03-XXXX") && key.len() == KEY.len(), "{key}");
    let copy = hide(&mut vault, &login(1));
    assert!(copy["login"]["access"].as_str().unwrap().starts_with("eyJh.eyJj.XXXX"), "{copy}");
    assert_eq!(restore(&mut vault, &copy, &login(1)), Some(login(1)));
    assert_eq!(vault.hide_variable("MODEL_KEY", Owner::Agent, "not-needed"), None);
}

#[test]
fn saving_an_old_login_keeps_the_newest_refresh_token() {
    let mut vault = vault();
    let old_copy = hide(&mut vault, &login(1));
    let saved = restore(&mut vault, &old_copy, &login(2)).unwrap();
    assert_eq!(saved["login"]["refresh"], "refresh-token-2");
}

#[test]
fn a_refresh_is_stored_and_then_handed_in_as_placeholders() {
    let mut vault = vault();
    let copy = hide(&mut vault, &login(1));
    let response =
        br#"{"access_token": "eyJh.eyJj.signature2", "refresh_token": "refresh-token-2"}"#;
    let key = &vault
        .tokens()
        .iter()
        .find(|token| token.is_for_refresh())
        .unwrap()
        .place
        .clone()
        .unwrap()
        .1;
    let stored =
        Vault::with_refreshed(file(), login(1).to_string().as_bytes(), key, response).unwrap();
    assert_eq!(stored, login(2).to_string().as_bytes());

    let new_copy = hide(&mut vault, &login(2));
    let handed_in: Value = serde_json::from_slice(&vault.hide_issued(response)).unwrap();
    assert_eq!(handed_in["refresh_token"], copy["login"]["refresh"]);
    assert_eq!(handed_in["access_token"], new_copy["login"]["access"]);
    assert_ne!(handed_in["access_token"], copy["login"]["access"]);
}

#[test]
fn a_new_login_is_saved_even_under_unknown_keys() {
    let mut vault = vault();
    let issued: Value =
        serde_json::from_slice(&vault.hide_issued(br#"{"refresh_token": "refresh-token-7"}"#))
            .unwrap();
    assert!(vault.has_unsaved_login());
    let edit = json!({"elsewhere": issued["refresh_token"]});
    let saved = restore(&mut vault, &edit, &json!({})).unwrap();
    assert_eq!(saved, json!({"elsewhere": "refresh-token-7"}));
    assert_eq!(hide(&mut vault, &saved), edit);
}

#[test]
fn a_key_is_remembered_by_the_ending_of_its_placeholder() {
    let mut vault = vault();
    let key = vault.hide_variable("MODEL_KEY", Owner::Agent, KEY).unwrap();
    let approving = |key: &str| json!({"approved": {"keys": [key[key.len() - 20..]]}});
    assert_eq!(restore(&mut vault, &approving(&key), &json!({})), Some(approving(KEY)));
    assert_eq!(hide(&mut vault, &approving(KEY)), approving(&key));
}

#[test]
fn a_token_becomes_real_only_where_it_stays_masked_and_its_owners() {
    let mut vault = vault();
    let server = json!({"env": {"API_TOKEN": "k3Vd9Qw1zPp0", "PORT": "8080"}, "args": ["--api-key", "h7Tq2LmX0aa1"]});
    let real = json!({"env": {"MODEL_KEY": KEY}, "mcpServers": {"shop": server}});
    let copy = hide(&mut vault, &real);
    let owners = Vec::from_iter(vault.tokens().iter().map(|token| token.owner.clone()));
    assert_eq!(owners, [Owner::Agent, Owner::Server("shop".into()), Owner::Server("shop".into())]);

    let mut edit = copy.clone();
    edit["note"] = copy["env"]["MODEL_KEY"].clone();
    edit["mcpServers"]["shop"]["env"]["MODEL_KEY"] = copy["env"]["MODEL_KEY"].clone();
    assert_eq!(restore(&mut vault, &edit, &real).unwrap().to_string().matches(KEY).count(), 1);
    edit["env"] = json!({});
    assert_eq!(restore(&mut vault, &edit, &real), None);
}
