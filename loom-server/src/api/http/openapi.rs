//! The OpenAPI 3.1 document, made from the table of routes and the wire types.

use loom_schemas::{Filter, Parameter, Problem};
use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{
    routes,
    routes::{Content, Route},
};

pub(super) fn document() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut generator = settings.into_generator();
    let mut paths = json!({});
    for route in routes::all() {
        paths[route.path][route.method.to_lowercase()] = operation(&route, &mut generator);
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
    let filters = if route.parameters.is_empty() { &[] } else { Filter::PARAMETERS };
    let parameters: Vec<_> =
        in_path.chain(route.parameters.iter().chain(filters).map(in_query)).collect();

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
    if (route.method, route.path) == ("POST", "/v1/entries") {
        let either = json!({"application/json": reply["application/json"], "application/problem+json": problem["application/problem+json"]});
        operation["responses"]["4XX"] = json!({"description": "Some entries were not stored; the others were", "content": either});
    }
    operation
}

fn in_query(parameter: &Parameter) -> Value {
    let one = json!({"type": parameter.kind});
    let schema = if parameter.repeatable { json!({"type": "array", "items": one}) } else { one };
    json!({"name": parameter.name, "in": "query", "description": parameter.about, "required": parameter.name == "q", "schema": schema})
}

fn content(content: &Content, generator: &mut SchemaGenerator) -> Value {
    match content {
        Content::Json(schema) => json!({"application/json": {"schema": schema(generator)}}),
        Content::Other(media_type) => json!({*media_type: {}}),
    }
}
