//! Keeps the JSON Schemas in `json/` the same as the types. `LOOM_BLESS=1` rewrites them.

use std::{env, fs, path::Path};

use loom_schemas::{
    AlertPost, AnchorReply, EntityConfig, Entry, Fleet, Heartbeat, HeartbeatReply, LensConfig,
    LensReply, LensRequest, NewEntry, Receipt, ThreadContext,
};
use schemars::schema_for;

#[test]
fn the_committed_schemas_match_the_types() {
    let schemas = [
        ("alert-post", schema_for!(AlertPost)),
        ("anchor-reply", schema_for!(AnchorReply)),
        ("entity-file", schema_for!(EntityConfig)),
        ("entry", schema_for!(Entry)),
        ("fleet", schema_for!(Fleet)),
        ("heartbeat", schema_for!(Heartbeat)),
        ("heartbeat-reply", schema_for!(HeartbeatReply)),
        ("lens-file", schema_for!(LensConfig)),
        ("lens-reply", schema_for!(LensReply)),
        ("lens-request", schema_for!(LensRequest)),
        ("new-entry", schema_for!(NewEntry)),
        ("receipt", schema_for!(Receipt)),
        ("thread-context", schema_for!(ThreadContext)),
    ];
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("json");
    for (name, schema) in &schemas {
        let path = dir.join(format!("{name}.schema.json"));
        let generated = serde_json::to_string_pretty(schema).unwrap() + "\n";
        if env::var_os("LOOM_BLESS").is_some() {
            fs::write(&path, &generated).unwrap();
        }
        assert!(
            fs::read_to_string(&path).unwrap() == generated,
            "{name} has drifted; run with LOOM_BLESS=1"
        );
    }
    assert_eq!(fs::read_dir(dir).unwrap().count(), schemas.len(), "a schema has no type");
}
