//! Sharing a model that takes few requests at once.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{
    contents, finish, in_workspace,
    provider::{Provider, Reply, call, say},
    start, workspace,
};
use crate::{
    fleet_rig::Rig,
    harness::{Loom, Running, each, eventually, free_port, in_parallel, items, text_of},
};

/// A model server that says when it starts and ends, and is loading for its first moments.
const SERVER: &str = r#"
import http.server, json, signal, sys, time
name, port, ready = sys.argv[1], int(sys.argv[2]), time.time() + 0.3
def note(what):
    with open("../events", "a") as events: events.write(f"{what} {name}\n")
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404 if "api" in self.path else 200 if time.time() > ready else 503); self.end_headers()
    def do_POST(self):
        assert time.time() > ready
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200); self.send_header("content-type", "text/event-stream"); self.end_headers()
        event = {"choices": [{"delta": {"content": name}, "finish_reason": "stop"}]}
        self.wfile.write(f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n".encode())
signal.signal(signal.SIGTERM, lambda *_: (note("stopped"), sys.exit()))
note("started")
http.server.HTTPServer(("127.0.0.1", port), Handler).serve_forever()
"#;

fn share(home: &Loom, model: &Provider, slots: u32) {
    home.write_file("work/file", "");
    home.write_file(
        "home/routes.toml",
        format!("[models.m]\nbase_url = {:?}\nslots = {slots}\n", model.url),
    );
}

fn claims(loom: &Loom) -> Vec<Value> {
    items(&loom.get("/v1/room")["claims"]).to_vec()
}

/// Sends a claim over HTTP, and returns its state.
fn claim(loom: &Loom, id: &str, priority: &str, state: &str) -> String {
    let claim = json!({"id": id, "entity": "cairn", "host": "h", "room": "r", "model": "m", "slots": 1,
        "priority": priority, "lease_seconds": 1, "state": state});
    text_of(&loom.post("/v1/room", claim)["state"])
}

#[test]
fn a_persons_turn_waits_only_for_the_request_in_flight_on_any_machine() {
    let gate = Arc::new(Mutex::new(()));
    let (closed, own_gate) = (gate.lock().unwrap(), gate.clone());
    let model = Provider::new(move |_| own_gate.lock().map(|_| say("Done.")).unwrap());
    let (mut loom, other) = (workspace(), Loom::embedded());
    share(&loom, &model, 1);
    share(&other, &model, 1);
    let mut agents: Vec<Running> = Vec::new();
    for (home, priority) in
        [(&loom, "job"), (&loom, "review"), (&other, "job"), (&loom, "worker"), (&other, "person")]
    {
        let mut command = in_workspace(
            home,
            &["agent", "--priority", priority, "-p", &format!("As {priority}.")],
        );
        agents.push(start(command.env("LOOM_URL", loom.url(""))));
        eventually("it has its claim", || claims(&loom).len() == agents.len());
    }
    assert_eq!(each(&claims(&loom), "priority"), ["job", "person", "worker", "job", "review"]);
    let shown = loom.run(&["room"]).ok();
    assert!(
        shown.contains("holding") && shown.contains("waiting") && shown.contains("FREE MEMORY"),
        "{shown}"
    );
    assert_eq!(model.asked().len(), 1);

    loom.restart();
    assert_eq!((claims(&loom).len(), model.asked().len()), (5, 1), "a restart keeps the queue");

    drop(closed);
    assert!(agents.iter_mut().all(|agent| agent.0.wait().unwrap().success()));
    let order: Vec<_> =
        model.asked().iter().map(|it| it.told().rsplit("As ").next().unwrap().to_owned()).collect();
    assert_eq!(order, ["job.", "person.", "worker.", "job.", "review."]);
    assert!(claims(&loom).is_empty());
}

#[test]
fn a_delegate_is_a_worker_and_its_return_comes_before_that() {
    let model =
        Provider::new(|asked| match (asked.told().contains("You are a worker"), asked.step()) {
            (false, 0) => call("delegate", json!({"task": "Count."})),
            _ => say("Done."),
        });
    let loom = workspace();
    share(&loom, &model, 1);
    finish(&mut in_workspace(&loom, &["agent", "-p", "Go."])).ok();
    let records = loom.list("source=loom&event_type=room_claim&after=0");
    let held = records.iter().map(|it| &it["context"]).filter(|it| it["state"] == "holding");
    let mut priorities = each(&held.cloned().collect::<Vec<_>>(), "priority");
    assert_eq!(priorities.pop().unwrap(), "return");
    assert!(priorities[0] == "person" && priorities.contains(&"worker".into()), "{priorities:?}");
}

#[test]
fn a_dead_holders_claim_lapses_and_nobody_starves() {
    let rig = Rig::running();
    assert_eq!(claim(&rig, "dead", "job", "waiting"), "holding");
    assert_eq!(claim(&rig, "p0", "person", "waiting"), "waiting");
    rig.wait("2s");
    assert_eq!(claim(&rig, "p0", "person", "waiting"), "holding");

    assert_eq!(claim(&rig, "job", "job", "waiting"), "waiting");
    let person = |number: usize, state| claim(&rig, &format!("p{number}"), "person", state);
    let passed = (1..).take_while(|next| {
        assert_eq!(person(*next, "waiting"), "waiting");
        person(next - 1, "released");
        person(*next, "waiting") == "holding"
    });
    assert_eq!(passed.count(), 8);
    assert_eq!(claim(&rig, "job", "job", "waiting"), "holding");
    claim(&rig, "job", "job", "released");
    claim(&rig, "job", "job", "holding");
    assert_eq!(person(9, "waiting"), "holding", "a late renewal revives nothing");
}

#[test]
fn a_suspended_holder_keeps_nobody_out_for_good() {
    let (loom, model) = (workspace(), Provider::with([Reply::Nothing]));
    share(&loom, &model, 1);
    let holder = start(&mut in_workspace(&loom, &["agent", "-p", "Go."]));
    eventually("it holds the model", || model.asked().len() == 1);
    kill_process(Pid::from_child(&holder.0), Signal::STOP).unwrap();
    // With no loom, there is only the lock to wait for.
    let mut next = in_workspace(&loom, &["agent", "-p", "Go."]);
    finish(next.env("LOOM_URL", format!("http://127.0.0.1:{}", free_port())))
        .fails(0, "Waiting for m");
}

#[test]
fn a_slot_is_given_once_however_many_ask_at_once() {
    let rig = Rig::running();
    let states = in_parallel(16, |number| claim(&rig, &format!("c{number}"), "worker", "waiting"));
    assert_eq!(states.iter().filter(|state| *state == "holding").count(), 1);
}

#[test]
fn with_the_loom_away_a_machine_keeps_to_the_limit_alone() {
    let (now, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let own_most = most.clone();
    let model = Provider::new(move |_| {
        own_most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        thread::sleep(Duration::from_millis(500));
        now.fetch_sub(1, SeqCst);
        say("Done.")
    });
    let loom = Loom::stopped();
    share(&loom, &model, 2);
    in_parallel(5, |_| finish(&mut in_workspace(&loom, &["agent", "-p", "Go."])).ok());
    assert!(most.load(SeqCst) <= 2 && model.asked().len() == 5);
}

#[test]
fn a_silent_model_is_started_once_and_stops_the_one_that_it_displaces() {
    let (loom, ports) = (workspace(), [free_port(), free_port()]);
    loom.write_file("server.py", SERVER);
    let row = |name, port, line: &str| {
        format!("[models.{name}]\nbase_url = \"http://127.0.0.1:{port}\"\nstart = \"{line}\"\n")
    };
    let served = |name, port| {
        row(name, port, &format!("exec python3 ../server.py {name} {port} </dev/null"))
    };
    let rows = [
        served("a", ports[0]),
        served("b", ports[1]),
        served("c", ports[1]),
        row("bad", ports[0], "echo No such file; false"),
    ];
    loom.write_file("home/routes.toml", rows.concat());
    let ask = |name| finish(&mut in_workspace(&loom, &["agent", "--model", name, "-p", "Who?"]));
    assert_eq!(in_parallel(3, |_| ask("a").ok()), ["a\n"; 3]);
    assert_eq!(ask("b").ok(), "b\n");
    loom.write_file("second/routes.toml", rows.concat());
    let from_second_home = ["agent", "--home", "../second", "--model", "c", "-p", "Who?"];
    assert_eq!(finish(&mut in_workspace(&loom, &from_second_home)).ok(), "c\n");
    assert!(loom.run(&["room"]).ok().contains("Loom has started c here"));
    assert_eq!(loom.run(&["room", "stop"]).ok(), "c is stopped.\n");
    let events = "started a\nstopped a\nstarted b\nstopped b\nstarted c\nstopped c\n";
    assert_eq!(contents(&loom, "events"), events);
    ask("bad").fails(3, "server.log ends with \"No such file\"");
    assert!(claims(&loom).is_empty());
}

#[test]
fn a_bad_row_is_refused_by_name() {
    let loom = workspace();
    for (host, line, saying) in [
        ("127.0.0.1:1", "slots = 0", "models.m: slots must be from 1"),
        ("127.0.0.1:1", "slots = \"two\"", "models.m.slots"),
        ("127.0.0.1:1", "start = \" \"", "models.m: start is empty"),
        ("127.0.0.1:1", "room = \"\"", "models.m: room is empty"),
        ("models.invalid", "start = \"serve\"", "base_url must be on loopback"),
    ] {
        loom.write_file(
            "home/routes.toml",
            format!("[models.m]\nbase_url = \"http://{host}\"\n{line}\n"),
        );
        finish(&mut in_workspace(&loom, &["agent", "-p", "Go."])).fails(2, saying);
    }
}
