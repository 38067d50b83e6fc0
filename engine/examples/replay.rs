//! `replay FOLDER`: times the engine with no JavaScript and no IO, on the calls that a host once made.
//!
//! `bench/wide/tape.mjs` records the folder. The engine is deterministic, so each event and each output's length must
//! be as recorded. Prints the seconds that the timed parts took, a line for each run.

use leveret_engine::{Engine, LinkId, Options, Request};
use serde::Deserialize;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, error::Error, fs, hint::black_box};

const RUNS: usize = 3;
const DIVERGED: &str = "the replay differs from the recording; was the addon built from this source?";

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Call {
    Open(Box<Options>),
    /// The next so many bytes of the recorded input.
    Write(LinkId, usize),
    Turn(f64, f64),
    /// With the event that it gave.
    Poll(u32),
    /// With the length of the output.
    Read(LinkId, usize),
    Request(Box<Request>, f64, f64),
    StartTiming,
    StopTiming,
}

#[allow(clippy::disallowed_types, reason = "a benchmark needs the real time")]
fn replay(calls: Vec<Call>, mut input: &[u8]) -> Duration {
    let mut engine = Engine::new(Options::default());
    let mut output = Vec::new();
    let (mut start, mut timed) = (std::time::Instant::now(), Duration::ZERO);
    for call in calls {
        match call {
            Call::Open(options) => engine = Engine::new(*options),
            Call::Write(link, length) => {
                let bytes = input.split_off(..length).expect("the input is cut short");
                engine.input(link, length).expect(DIVERGED).copy_from_slice(bytes);
            }
            Call::Turn(monotonic, wall) => {
                engine.set_time(monotonic, wall);
                engine.turn();
            }
            Call::Poll(event) => assert_eq!(u32::from(engine.poll()), event, "{DIVERGED}"),
            Call::Read(link, length) => {
                output.clear();
                output.extend_from_slice(engine.output(link));
                assert_eq!(black_box(&output).len(), length, "{DIVERGED}");
                engine.consume_output(link);
            }
            Call::Request(request, monotonic, wall) => {
                engine.set_time(monotonic, wall);
                black_box(engine.answer(*request));
            }
            Call::StartTiming => start = std::time::Instant::now(),
            Call::StopTiming => timed += start.elapsed(),
        }
    }
    timed
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or("usage: replay FOLDER")?);
    let calls: Vec<Call> = serde_json::from_slice(&fs::read(folder.join("calls.json"))?)?;
    let input = fs::read(folder.join("input"))?;
    for _ in 0..RUNS {
        println!("{}", replay(calls.clone(), &input).as_secs_f64());
    }
    Ok(())
}
