//! A Redis stream, with a set of the ids that it has seen. It indexes nothing else.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use redis::{AsyncConnectionConfig, Client, Cmd, aio::MultiplexedConnection, cmd};
use rustix::process::Signal;

use super::Peer;
use crate::{
    corpus::Entry,
    process::{Server, free_port},
};

/// It never pauses to rewrite its log, or to save.
const SETTINGS: [[&str; 2]; 5] = [
    ["--bind", "127.0.0.1"],
    ["--appendonly", "yes"],
    ["--appendfsync", "always"],
    ["--auto-aof-rewrite-percentage", "0"],
    ["--save", ""],
];
const ADD: &str = "local stored = 0
for at = 1, #ARGV, 2 do
  if redis.call('SADD', KEYS[1], ARGV[at]) == 1 then
    redis.call('XADD', KEYS[2], '*', 'entry', ARGV[at + 1])
    stored = stored + 1
  end
end
return stored";

pub(crate) struct Redis {
    client: Client,
    server: Server,
}

impl Redis {
    pub(crate) async fn start(dir: &Path) -> Result<Self> {
        fs::create_dir(dir)?;
        let (port, mut command) = (free_port()?, Command::new("redis-server"));
        command.args(SETTINGS.as_flattened()).args(["--port", &port.to_string(), "--dir"]).arg(dir);
        let mut server = Server::start(&mut command, &dir.with_extension("log"), Signal::KILL)?;
        let client = Client::open(("127.0.0.1", port))?;
        let mut connection = server.answer(async || open(&client).await).await?;
        redis::Script::new(ADD).load_async(&mut connection).await?;
        Ok(Self { client, server })
    }

    pub(crate) async fn version(&self) -> Result<String> {
        let info: redis::InfoDict = cmd("INFO").query_async(&mut self.connect().await?).await?;
        Ok(info.get("redis_version").unwrap_or_default())
    }
}

async fn open(client: &Client) -> Result<MultiplexedConnection> {
    let patient = AsyncConnectionConfig::new().set_response_timeout(None);
    Ok(client.get_multiplexed_async_connection_with_config(&patient).await?)
}

impl Peer for Redis {
    const NAME: &str = "Redis";
    type Client = MultiplexedConnection;
    type Request = Cmd;

    fn prepare(entries: Vec<Entry>) -> Result<Cmd> {
        let mut command = cmd("EVALSHA");
        command.arg(redis::Script::new(ADD).get_hash()).arg(2).arg("ids").arg("entries");
        for entry in entries {
            command.arg(&entry.turn_id).arg(serde_json::to_vec(&entry)?);
        }
        Ok(command)
    }

    async fn connect(&self) -> Result<Self::Client> {
        open(&self.client).await
    }

    async fn write(&self, client: &mut Self::Client, request: &Cmd) -> Result<usize> {
        Ok(request.query_async(client).await?)
    }

    async fn settle(&self) -> Result<()> {
        self.server.settle().await
    }
}
