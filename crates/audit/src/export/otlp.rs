//! The OpenTelemetry protocol: logs as JSON over HTTP, set up by the standard `OTEL_*` variables.

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Response, Uri};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::sink::{Delivery, Entry, SEND_TIMEOUT, Sink};

/// The only statuses after which the specification lets a client send a batch again.
const RETRYABLE: [u16; 4] = [429, 502, 503, 504];
const MAX_RESPONSE: u64 = 64 << 10;

pub struct Collector {
    url: Uri,
    headers: HeaderMap,
    /// From `OTEL_RESOURCE_ATTRIBUTES`.
    resource: Vec<(String, String)>,
    authorities: Vec<Certificate<'static>>,
    client_certificate: Option<ClientCert>,
    /// Made on the exporter's thread, since reading the system's roots would delay the run.
    agent: OnceLock<Agent>,
}

impl Collector {
    pub fn new(url: String) -> io::Result<Self> {
        let url = url.parse().map_err(|error| invalid(&url, error))?;
        let mut headers = HeaderMap::new();
        if let Some((variable, text)) = setting("HEADERS") {
            for (name, value) in pairs(&variable, &text)? {
                let name = HeaderName::try_from(name).map_err(|error| invalid(&variable, error))?;
                let value =
                    HeaderValue::try_from(value).map_err(|error| invalid(&variable, error))?;
                headers.append(name, value);
            }
        }
        let attributes = std::env::var("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
        Ok(Self {
            url,
            headers,
            // The specification has a malformed list dropped whole.
            resource: pairs("OTEL_RESOURCE_ATTRIBUTES", &attributes).unwrap_or_default(),
            authorities: certificates("CERTIFICATE")?,
            client_certificate: client_certificate()?,
            agent: OnceLock::new(),
        })
    }

    fn make_agent(&self) -> Agent {
        let mut config = Agent::config_builder()
            .timeout_global(Some(SEND_TIMEOUT))
            .http_status_as_error(false)
            // ureq would follow a redirect with a GET, and the batch would seem delivered.
            .max_redirects(0)
            .user_agent(concat!("reins/", env!("CARGO_PKG_VERSION")))
            .tls_config(self.tls_config());
        let host = self.url.host().unwrap_or_default().trim_matches(['[', ']']);
        if host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
            config = config.proxy(None);
        }
        config.build().new_agent()
    }

    fn tls_config(&self) -> TlsConfig {
        let mut roots = self.authorities.clone();
        if roots.is_empty() && self.url.scheme_str() == Some("https") {
            let system = rustls_native_certs::load_native_certs().certs;
            roots.extend(system.iter().map(|root| Certificate::from_der(root).to_owned()));
        }
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly")]
        let provider = rustls::crypto::ring::default_provider();
        TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .root_certs(RootCerts::new_with_certs(&roots))
            .client_cert(self.client_certificate.clone())
            .build()
    }

    /// An `ExportLogsServiceRequest`.
    fn request(&self, run: &str, batch: &[Entry]) -> Value {
        let mut resource = vec![attribute("reins.run", run)];
        resource.extend(self.resource.iter().map(|(key, value)| attribute(key, value)));
        if self.resource.iter().all(|(key, _)| key != "service.name") {
            resource.insert(0, attribute("service.name", "reins"));
        }
        let records: Vec<_> = batch.iter().map(log_record).collect();
        json!({"resourceLogs": [{
            "resource": {"attributes": resource},
            "scopeLogs": [{"scope": {"name": "reins"}, "logRecords": records}],
        }]})
    }
}

impl Sink for Collector {
    fn send(&self, run: &str, batch: &[Entry]) -> Delivery {
        let mut request = self.agent.get_or_init(|| self.make_agent()).post(&self.url);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        match request.content_type("application/json").send(self.request(run, batch).to_string()) {
            Ok(response) => delivery(response, batch.len()),
            Err(error) => Delivery::Failed { why: error.to_string(), retry_after: None },
        }
    }
}

fn delivery(mut response: Response<Body>, count: usize) -> Delivery {
    let status = response.status();
    let why = format!("the collector answered {status}");
    if RETRYABLE.contains(&status.as_u16()) {
        return Delivery::Failed { why, retry_after: retry_after(response.headers()) };
    }
    let body = response.body_mut().with_config().limit(MAX_RESPONSE).read_to_vec();
    let body: Value = serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default();
    if !status.is_success() {
        return Delivery::Rejected { count, why: with_message(why, &body["message"]) };
    }
    let partial = &body["partialSuccess"];
    // A 64-bit number may come as a string.
    match partial["rejectedLogRecords"].to_string().trim_matches('"').parse() {
        Ok(count @ 1..) => {
            Delivery::Rejected { count, why: with_message(why, &partial["errorMessage"]) }
        }
        _ => Delivery::Sent(count),
    }
}

fn with_message(why: String, message: &Value) -> String {
    match message.as_str() {
        Some(message) => format!("{why}: {}", reins_model::text::shown(message)),
        None => why,
    }
}

/// The header holds seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("retry-after")?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse::<u32>() {
        return Some(Duration::from_secs(seconds.into()));
    }
    let time = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
    time.duration_since(Timestamp::now()).try_into().ok()
}

fn attribute(key: &str, value: &str) -> Value {
    json!({"key": key, "value": {"stringValue": value}})
}

fn log_record(Entry { record, line }: &Entry) -> Value {
    let (number, name) = if record.is_refusal() { (13, "WARN") } else { (9, "INFO") };
    let time = record.time.as_nanosecond().to_string();
    json!({
        "timeUnixNano": time,
        "observedTimeUnixNano": time,
        "severityNumber": number,
        "severityText": name,
        "body": {"stringValue": line},
        "attributes": [
            attribute("reins.action", &record.action),
            attribute("reins.target", &record.target),
            attribute("reins.verdict", record.verdict.map_or("", |verdict| verdict.as_str())),
        ],
    })
}

/// The name and value of a variable. The one for logs takes precedence, and empty means unset.
fn setting(name: &str) -> Option<(String, String)> {
    ["OTEL_EXPORTER_OTLP_LOGS_", "OTEL_EXPORTER_OTLP_"].into_iter().find_map(|prefix| {
        let variable = format!("{prefix}{name}");
        let value = std::env::var(&variable).ok().filter(|value| !value.is_empty())?;
        Some((variable, value))
    })
}

/// Reads `KEY=VALUE,KEY=VALUE`, where values are percent-encoded.
fn pairs(variable: &str, text: &str) -> io::Result<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    for item in text.split(',').filter(|item| !item.trim().is_empty()) {
        let Some((key, value)) = item.split_once('=') else {
            return Err(invalid(variable, "expected KEY=VALUE, separated by commas"));
        };
        let value = percent_decode_str(value.trim()).decode_utf8_lossy();
        pairs.push((key.trim().to_owned(), value.into_owned()));
    }
    Ok(pairs)
}

/// The certificates in the file that a variable names, if it is set.
fn certificates(name: &str) -> io::Result<Vec<Certificate<'static>>> {
    let Some((variable, path)) = setting(name) else { return Ok(Vec::new()) };
    let pem = std::fs::read(path).map_err(|error| invalid(&variable, error))?;
    let mut found = Vec::new();
    for item in ureq::tls::parse_pem(&pem) {
        if let PemItem::Certificate(each) = item.map_err(|error| invalid(&variable, error))? {
            found.push(each);
        }
    }
    if found.is_empty() {
        return Err(invalid(&variable, "the file holds no PEM certificate"));
    }
    Ok(found)
}

fn client_certificate() -> io::Result<Option<ClientCert>> {
    let Some((variable, path)) = setting("CLIENT_KEY") else { return Ok(None) };
    let pem = std::fs::read(path).map_err(|error| invalid(&variable, error))?;
    let key = PrivateKey::from_pem(&pem).map_err(|error| invalid(&variable, error))?;
    let chain = certificates("CLIENT_CERTIFICATE")?;
    if chain.is_empty() {
        return Err(invalid(&variable, "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE is not set"));
    }
    Ok(Some(ClientCert::new_with_certs(&chain, key)))
}

fn invalid(what: &str, cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("export: {what}: {cause}"))
}
