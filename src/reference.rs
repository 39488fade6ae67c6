//! Keeps `docs/reference.md` true, by writing it from the command line's definition and from what
//! a running server says of itself. `LOOM_BLESS=1` rewrites the file.

use std::{env, fs, path::Path};

use clap::{Arg, Command, CommandFactory};
use loom_schemas::{Filter, Query};
use loom_server::{Options, Server};
use serde_json::{Value, json};

use crate::{cli::Cli, exit::Exit};

#[tokio::test]
async fn the_reference_describes_this_program() {
    let home = tempfile::TempDir::new().unwrap();
    let server =
        Server::bind(Options::new(home.path(), "127.0.0.1:0".parse().unwrap())).await.unwrap();
    let url = format!("http://{}", server.address());
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let mut replies = Vec::new();
    let ask = async {
        let list =
            http.post(format!("{url}/mcp")).header("accept", "application/json, text/event-stream");
        let list = list.header("content-type", "application/json");
        let list =
            list.body(json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).to_string());
        for request in [http.get(format!("{url}/openapi.json")), list] {
            replies.push(
                serde_json::from_slice::<Value>(
                    &request.send().await.unwrap().bytes().await.unwrap(),
                )
                .unwrap(),
            );
        }
    };
    server.run(ask).await.unwrap();

    let codes = table(
        ["Code", "Meaning"],
        Exit::table().map(|(code, meaning)| [code.to_string(), meaning.to_owned()]),
    );
    let generated = [
        "# Reference\n\nEvery route, MCP tool, command and exit code. A test writes this page from the program itself.\n".to_owned(),
        routes(&replies[0]),
        tools(&replies[1]["result"]["tools"]),
        commands(),
        format!("## Exit codes\n\n{codes}"),
    ]
    .join("\n");
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference.md");
    if env::var_os("LOOM_BLESS").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == generated,
        "docs/reference.md has drifted; run with LOOM_BLESS=1"
    );
}

fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let row = |cells: [String; N]| {
        format!(
            "| {} |\n",
            cells.map(|cell| cell.replace('|', "\\|").replace('\n', " ")).join(" | ")
        )
    };
    let rows: String = rows.into_iter().map(row).collect();
    if rows.is_empty() {
        rows
    } else {
        format!("{}|{}\n{rows}", row(heads.map(Into::into)), "---|".repeat(N))
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn routes(openapi: &Value) -> String {
    let is_filter = |name: &str| Filter::schema()["properties"].get(name).is_some();
    let schema = |content: &Value| {
        let name = text(&content["content"]["application/json"]["schema"]["$ref"]);
        fields(&openapi["components"]["schemas"][name.rsplit('/').next().unwrap()]["properties"])
    };
    let mut parts = vec!["## Routes\n\nErrors are RFC 9457 problem documents. `/openapi.json` has every type in full.\n".to_owned()];
    for (path, methods) in fields(&openapi["paths"]) {
        for (method, operation) in fields(methods) {
            let in_query = || {
                operation["parameters"].as_array().unwrap().iter().filter(|it| it["in"] == "query")
            };
            let has_filters = in_query().any(|parameter| parameter["name"] == "history");
            let filters = if has_filters { " It takes the [filters](#filters)." } else { "" };
            let reply: Vec<_> =
                schema(&operation["responses"]["200"]).map(|(name, _)| name.as_str()).collect();
            let reply = if reply.is_empty() {
                String::new()
            } else {
                format!(" The reply is `{{{}}}`.", reply.join(", "))
            };
            parts.push(format!(
                "### `{} {path}`\n\n{}.{filters}{reply}\n",
                method.to_uppercase(),
                text(&operation["summary"])
            ));
            let own = in_query().filter(|it| !has_filters || !is_filter(&text(&it["name"])));
            parts.push(table(
                ["Parameter", "Meaning"],
                own.map(|it| [format!("`{}`", text(&it["name"])), text(&it["description"])]),
            ));
            let body = schema(&operation["requestBody"]).filter(|_| path != "/v1/redact");
            parts.push(table(
                ["Field", "Meaning"],
                body.map(|(name, field)| [format!("`{name}`"), text(&field["description"])]),
            ));
        }
    }
    let repeats = |repeatable| if repeatable { " Repeatable." } else { "" };
    let filters = fields(&Filter::schema()["properties"]).map(|(name, filter)| {
        [format!("`{name}`"), text(&filter["description"]) + repeats(filter["type"] == "array")]
    });
    parts.push(format!("### Filters\n\n{}", table(["Parameter", "Meaning"], filters)));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn tools(tools: &Value) -> String {
    let tool = |tool: &Value| {
        let schema = &tool["inputSchema"];
        let argument = |(name, property): (&String, &Value)| {
            let is_required = schema["required"]
                .as_array()
                .is_some_and(|required| required.contains(&json!(name)));
            let kind = text(&property["type"]) + if is_required { ", required" } else { "" };
            [format!("`{name}`"), kind, text(&property["description"])]
        };
        let arguments =
            table(["Argument", "Type", "Meaning"], fields(&schema["properties"]).map(argument));
        format!("### `{}`\n\n{}\n\n{arguments}", text(&tool["name"]), text(&tool["description"]))
    };
    format!(
        "## MCP tools\n\n{}",
        tools.as_array().unwrap().iter().map(tool).collect::<Vec<_>>().join("\n")
    )
}

fn commands() -> String {
    fn is_filter(argument: &Arg) -> bool {
        argument.get_help_heading() == Some("Filters")
    }
    fn options<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
        let row = |argument: &Arg| {
            let short = argument.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
            let values: Vec<_> =
                argument.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
            let takes_value = argument.get_num_args().is_some_and(|range| range.takes_values());
            let mut help = argument.get_help().unwrap().to_string();
            help.extend(
                (takes_value && !values.is_empty())
                    .then(|| format!(" [values: {}]", values.join(", "))),
            );
            help.extend(argument.get_env().map(|name| format!(" [env: {}]", name.display())));
            help.extend(
                argument
                    .get_default_values()
                    .first()
                    .filter(|_| takes_value)
                    .map(|value| format!(" [default: {}]", value.display())),
            );
            [format!("`{short}{argument}`"), help]
        };
        table(
            ["Argument", "Meaning"],
            arguments.filter(|arg| !matches!(arg.get_id().as_str(), "help" | "version")).map(row),
        )
    }
    fn describe(command: &Command, name: &str, parts: &mut Vec<String>) {
        for command in
            command.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help")
        {
            let name = format!("{name} {}", command.get_name());
            if command.has_subcommands() {
                describe(command, &name, parts);
                continue;
            }
            let filters = if command.get_arguments().any(is_filter) {
                " It takes the [filter options](#filter-options)."
            } else {
                ""
            };
            parts.push(format!("### `{name}`\n\n{}.{filters}\n", command.get_about().unwrap()));
            parts.push(options(
                command.get_arguments().filter(|arg| !arg.is_global_set() && !is_filter(arg)),
            ));
        }
    }

    let mut loom = Cli::command();
    loom.build();
    let mut parts = vec![format!(
        "## Commands\n\nEvery command takes these.\n\n{}",
        options(loom.get_arguments())
    )];
    describe(&loom, "loom", &mut parts);
    let filters = loom.find_subcommand("log").unwrap().get_arguments().filter(|arg| is_filter(arg));
    parts.push(format!("### Filter options\n\n{}", options(filters)));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}
