//! OPA's functions for times, URL queries, hashes, YAML and tokens. The engine has most of them, but only with a
//! second time zone database and a Unicode library, which would slow every build.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp, ZonedDateTime};
use regorus::{Engine, Value};
use reins_sys::Sha256;
use serde_json::json;

/// `None` is undefined, which is what OPA makes of a wrong argument.
type Function = fn(&[Value]) -> Option<serde_json::Value>;

/// Each function's name and number of arguments.
const FUNCTIONS: [(&str, u8, Function); 13] = [
    ("time.now_ns", 0, |_| nanoseconds(Timestamp::now())),
    ("time.parse_rfc3339_ns", 1, |given| nanoseconds(text(&given[0])?.parse().ok()?)),
    ("time.parse_duration_ns", 1, parse_duration),
    ("time.add_date", 4, add_date),
    ("time.clock", 1, clock),
    ("time.date", 1, date),
    ("time.weekday", 1, |given| Some(json!(zoned(&given[0])?.strftime("%A").to_string()))),
    ("urlquery.encode", 1, encode_query),
    ("urlquery.decode", 1, decode_query),
    ("urlquery.decode_object", 1, decode_query_object),
    ("crypto.sha256", 1, |given| Some(hex::encode(Sha256::of(text(&given[0])?.as_bytes())).into())),
    ("yaml.unmarshal", 1, |given| serde_saphyr::from_str(text(&given[0])?).ok()),
    ("io.jwt.decode", 1, decode_token),
];

const MAX_ITEMS: u128 = 100_000;
/// The engine's functions that make a list of any length, each with a bound on that length.
const LISTS: [(&str, u8, Length); 3] = [
    ("numbers.range", 2, range_length),
    ("numbers.range_step", 3, range_length),
    ("net.cidr_expand", 1, block_length),
];

type Length = fn(&[Value]) -> Option<u128>;

fn range_length(given: &[Value]) -> Option<u128> {
    let distance = given[0].as_i128().ok()?.abs_diff(given[1].as_i128().ok()?);
    distance.checked_div(given.get(2).map_or(Some(1), |step| step.as_u128().ok())?)
}

fn block_length(given: &[Value]) -> Option<u128> {
    let (address, prefix) = text(&given[0])?.split_once('/')?;
    let bits: u32 = if address.contains(':') { 128 } else { 32 };
    Some(2_u128.saturating_pow(bits.checked_sub(prefix.parse().ok()?)?))
}

pub fn add_to(engine: &mut Engine) -> Result<(), String> {
    for (name, count, function) in FUNCTIONS {
        let call =
            move |given: Vec<Value>| Ok(function(&given).map_or(Value::Undefined, Value::from));
        engine
            .add_extension(name.into(), count, Box::new(call))
            .map_err(|error| error.to_string())?;
    }
    for (name, count, length) in LISTS {
        let arguments = Vec::from_iter((0..count).map(|index| format!("input[{index}]"))).join(",");
        let call = move |given: Vec<Value>| {
            let Some(length) = length(&given) else { return Ok(Value::Undefined) };
            if length > MAX_ITEMS {
                return Err(std::io::Error::other(format!(
                    "`{name}` would make over {MAX_ITEMS} items"
                ))
                .into());
            }
            let mut plain = Engine::new();
            plain.set_input(given.into());
            let results = plain.eval_query(format!("{name}({arguments})"), false)?.result;
            Ok(results.first().map_or(Value::Undefined, |first| first.expressions[0].value.clone()))
        };
        engine
            .add_extension(name.into(), count, Box::new(call))
            .map_err(|error| error.to_string())?;
    }
    Ok(())
}

pub fn has(name: &str) -> bool {
    FUNCTIONS.iter().any(|(known, ..)| *known == name)
}

fn text(value: &Value) -> Option<&str> {
    value.as_string().ok().map(|text| &**text)
}

fn nanoseconds(time: Timestamp) -> Option<serde_json::Value> {
    i64::try_from(time.as_nanosecond()).ok().map(Into::into)
}

/// A time is nanoseconds in UTC, or `[NANOSECONDS, ZONE]`.
fn zoned(value: &Value) -> Option<ZonedDateTime> {
    let (count, zone) = match value {
        Value::Array(_) => (&value[0], text(&value[1])?),
        _ => (value, ""),
    };
    let zone = match zone {
        "" | "UTC" => TimeZone::UTC,
        "Local" => TimeZone::system(),
        name => TimeZone::get(name).ok()?,
    };
    Some(Timestamp::from_nanosecond(count.as_i64().ok()?.into()).ok()?.to_zoned_datetime(zone))
}

fn parse_duration(given: &[Value]) -> Option<serde_json::Value> {
    let duration: SignedDuration = text(&given[0])?.parse().ok()?;
    i64::try_from(duration.as_nanos()).ok().map(Into::into)
}

/// As in Go, a day past the end of a month runs over into the next.
fn add_date(given: &[Value]) -> Option<serde_json::Value> {
    let start = zoned(&given[0])?;
    let years = given[1].as_i64().ok()?;
    let months = years.checked_mul(12)?.checked_add(given[2].as_i64().ok()?)?;
    let days = given[3].as_i64().ok()?.checked_add(i64::from(start.day()) - 1)?;
    let month = start.first_of_month().ok()?.checked_add(Span::new().try_months(months).ok()?);
    nanoseconds(month.ok()?.checked_add(Span::new().try_days(days).ok()?).ok()?.timestamp())
}

fn clock(given: &[Value]) -> Option<serde_json::Value> {
    let time = zoned(&given[0])?;
    Some(json!([time.hour(), time.minute(), time.second()]))
}

fn date(given: &[Value]) -> Option<serde_json::Value> {
    let time = zoned(&given[0])?;
    Some(json!([time.year(), time.month(), time.day()]))
}

fn encode_query(given: &[Value]) -> Option<serde_json::Value> {
    let encoded: String = form_urlencoded::byte_serialize(text(&given[0])?.as_bytes()).collect();
    // Go's escaping differs from the URL standard's in these two characters.
    Some(encoded.replace('*', "%2A").replace("%7E", "~").into())
}

fn decode_query(given: &[Value]) -> Option<serde_json::Value> {
    let spaced = text(&given[0])?.replace('+', " ");
    Some(percent_encoding::percent_decode_str(&spaced).decode_utf8_lossy().into())
}

/// Each name has the list of its values.
fn decode_query_object(given: &[Value]) -> Option<serde_json::Value> {
    let mut fields = std::collections::BTreeMap::<_, Vec<_>>::new();
    for (name, value) in form_urlencoded::parse(text(&given[0])?.as_bytes()) {
        fields.entry(name).or_default().push(value);
    }
    Some(json!(fields))
}

/// `[HEADER, CLAIMS, SIGNATURE]`, with no check of the signature.
fn decode_token(given: &[Value]) -> Option<serde_json::Value> {
    let parts = text(&given[0])?.split('.').map(|part| URL_SAFE_NO_PAD.decode(part).ok());
    let [header, claims, signature] = &parts.collect::<Option<Vec<_>>>()?[..] else { return None };
    let object = |bytes| serde_json::from_slice::<serde_json::Value>(bytes).ok();
    Some(json!([object(header)?, object(claims)?, hex::encode(signature)]))
}
