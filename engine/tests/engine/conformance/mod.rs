//! Replays every case of `tests/conformance`, whose README gives the format.
//!
//! Two observations belong to amqplib rather than to the broker. `shape` is not compared. For `error.client` the call
//! must fail without a reply code, but the wording is not compared.

mod calls;
mod notation;
mod replay;

use replay::Replay;
use serde_json::{Value as Json, json};
use std::panic::catch_unwind;
use std::{fs, path::Path};

#[test]
fn every_recorded_case_replays() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/conformance/cases");
    let (mut count, mut failures) = (0, Vec::new());
    for entry in fs::read_dir(folder).unwrap() {
        let file: Json = serde_json::from_slice(&fs::read(entry.unwrap().path()).unwrap()).unwrap();
        for case in file["cases"].as_array().unwrap() {
            count += 1;
            let outcome = catch_unwind(|| play(case)).unwrap_or(Err("panicked".into()));
            failures.extend(outcome.err().map(|report| format!("{}: {report}", case["name"])));
        }
    }
    println!("replayed {count} cases");
    assert!(count > 0, "no cases were found");
    assert!(failures.is_empty(), "{} of {count} cases failed\n{}", failures.len(), failures.join("\n"));
}

fn play(case: &Json) -> Result<(), String> {
    let mut replay = Replay::new();
    for (index, step) in case["steps"].as_array().unwrap().iter().enumerate() {
        let mut seen = replay.step(step);
        for path in step["skip"].as_object().into_iter().flat_map(|skip| skip.keys()) {
            mask(&mut seen, &path.split('.').collect::<Vec<_>>());
        }
        for key in ["result", "error", "events", "confirms"] {
            compare(step.get(key), seen.get(key), key)
                .map_err(|difference| format!("step {} ({}) at {difference}", index + 1, step["op"]))?;
        }
    }
    Ok(())
}

fn mask(seen: &mut Json, path: &[&str]) {
    let [key, rest @ ..] = path else { return *seen = json!("<skipped>") };
    let children: Vec<(String, &mut Json)> = match seen {
        Json::Object(entries) => {
            if rest.is_empty() && *key != "*" {
                entries.entry(*key).or_insert(Json::Null);
            }
            entries.iter_mut().map(|(name, child)| (name.clone(), child)).collect()
        }
        Json::Array(items) => items.iter_mut().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
        _ => return,
    };
    children.into_iter().filter(|(name, _)| *key == "*" || name == key).for_each(|(_, child)| mask(child, rest));
}

fn compare(expected: Option<&Json>, seen: Option<&Json>, path: &str) -> Result<(), String> {
    match (expected, seen) {
        (Some(Json::Object(expected)), Some(Json::Object(seen))) => {
            expected.keys().chain(seen.keys()).try_for_each(|key| match key.as_str() {
                "shape" if expected.contains_key("routingKey") => Ok(()),
                "client" if path == "error" && expected.contains_key(key) && seen.contains_key(key) => Ok(()),
                "text" | "textStarts" if expected.contains_key("textStarts") => {
                    let start = expected["textStarts"].as_str().unwrap();
                    match seen.get("text").and_then(Json::as_str) {
                        Some(text) if text.starts_with(start) => Ok(()),
                        text => Err(format!("{path}: expected a text that starts {start:?}, got {text:?}")),
                    }
                }
                _ => compare(expected.get(key), seen.get(key), &format!("{path}.{key}")),
            })
        }
        (Some(Json::Array(expected)), Some(Json::Array(seen))) => (0..expected.len().max(seen.len()))
            .try_for_each(|index| compare(expected.get(index), seen.get(index), &format!("{path}.{index}"))),
        // JavaScript has one type of number.
        (Some(Json::Number(expected)), Some(Json::Number(seen))) if expected.as_f64() == seen.as_f64() => Ok(()),
        _ if expected == seen => Ok(()),
        _ => {
            let show = |value: Option<&Json>| value.map_or("nothing".into(), Json::to_string);
            Err(format!("{path}: expected {}, got {}", show(expected), show(seen)))
        }
    }
}
