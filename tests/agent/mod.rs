//! `loom agent` and `loom todo`, with a real loom, a real sandbox and a scripted model.

mod ask;
mod board;
mod code;
mod context;
mod decide;
mod dream;
mod limits;
mod memory;
mod plugins;
mod provider;
mod python;
mod resume;
mod room;
mod routes;
mod schedule;
mod streams;
mod swarm;
mod tools;
mod vendor;
mod vendors;
mod web;
mod wire;
mod workers;

use std::{fs, process::Command};

use serde_json::Value;

use self::{
    provider::{Provider, Reply},
    wire::Wire,
};
use crate::{
    contain::PATH,
    harness::{Loom, Ran, Running, run},
};

/// A loom, and a folder `work` for the agent.
fn workspace() -> Loom {
    let loom = Loom::running();
    loom.write_file("work/file", "kept");
    loom
}

fn configure(loom: &Loom, file: &str, contents: impl Into<Value>) {
    loom.write_file(&format!("home/entities/cairn/{file}.json"), contents.into().to_string());
}

/// `loom` in the workspace, as cairn.
fn in_workspace(loom: &Loom, arguments: &[&str]) -> Command {
    let mut command = loom.command(arguments);
    command.current_dir(loom.path("work")).envs([("PATH", PATH), ("LOOM_ENTITY", "cairn")]);
    command
}

fn agent(loom: &Loom, model: &Provider, arguments: &[&str]) -> Command {
    let mut command =
        in_workspace(loom, &["agent", "--model", "scripted", "--base-url", &model.url]);
    command.args(arguments);
    command
}

fn finish(command: &mut Command) -> Ran {
    run(command, b"")
}

fn start(command: &mut Command) -> Running {
    Running(command.spawn().unwrap())
}

/// Has the agent do a task.
fn work(loom: &Loom, model: &Provider, wire: Wire) -> Ran {
    finish(&mut agent(loom, model, &["--wire", wire.name(), "-p", "Do the task."]))
}

/// What the model was told of its calls, in a turn that ended well.
#[track_caller]
fn results(loom: &Loom, model: &Provider) -> Vec<String> {
    work(loom, model, Wire::OpenAi).ok();
    model.last().results()
}

/// A model that makes these calls in one reply.
fn calls(calls: impl Into<Vec<(&'static str, Value)>>) -> Provider {
    Provider::with([Reply::Turn(String::new(), calls.into())])
}

fn contents(loom: &Loom, path: &str) -> String {
    fs::read_to_string(loom.path(path)).unwrap_or_default()
}

/// Each text holds its part, and there are no more.
#[track_caller]
fn assert_each_holds(texts: &[String], parts: &[&str]) {
    let holds = texts.iter().zip(parts).all(|(text, part)| text.contains(part));
    assert!(holds && texts.len() == parts.len(), "expected {parts:#?} in {texts:#?}");
}
