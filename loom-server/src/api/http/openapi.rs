//! The OpenAPI 3.1 document, made from the table of routes and the wire types.

use loom_schemas::Problem;
use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{
    route::{Content, Route},
    routes,
};

pub(super) fn document() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut generator = settings.into_generator();
    let mut paths = json!({});
    for route in routes::all() {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(&route, &mut generator);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Loom", "version": env!("CARGO_PKG_VERSION"), "summary": "The shared memory of a fleet of AI agents"},
        "paths": paths,
        "security": [{}, {"token": []}],
        "components": {
            "schemas": generator.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn operation(route: &Route, generator: &mut SchemaGenerator) -> Value {
    let in_path =
        route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = in_path.map(
        |name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}),
    );
    let own =
        route.parameters.iter().filter_map(|schema| schema["properties"].as_object()).flatten();
    let in_query = own.map(|(name, schema)| {
        let required = route.parameters.and_then(|schema| schema["required"].as_array());
        let is_required = required.is_some_and(|required| required.contains(&json!(name)));
        let plain = match &schema["items"]["type"] {
            Value::Null => json!({"type": schema["type"]}),
            kind => json!({"type": "array", "items": {"type": kind}}),
        };
        json!({"name": name, "in": "query", "description": schema["description"], "required": is_required, "schema": plain})
    });
    let parameters: Vec<_> = in_path.chain(in_query).collect();
    let problem =
        json!({"application/problem+json": {"schema": generator.subschema_for::<Problem>()}});
    let reply = content(&route.reply, generator);
    let mut operation = json!({
        "summary": route.summary,
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done", "content": reply},
            "default": {"description": "A problem", "content": problem},
        },
    });
    if let Some(request) = &route.request {
        operation["requestBody"] = json!({"content": content(request, generator)});
    }
    if (route.method.as_str(), route.path) == ("POST", "/v1/entries") {
        let either = json!({"application/json": reply["application/json"], "application/problem+json": problem["application/problem+json"]});
        operation["responses"]["4XX"] = json!({"description": "Some entries were not stored; the others were", "content": either});
    }
    operation
}

fn content(content: &Content, generator: &mut SchemaGenerator) -> Value {
    match content {
        Content::Json(schema) => json!({"application/json": {"schema": schema(generator)}}),
        Content::Other(media_type) => json!({*media_type: {}}),
    }
}
