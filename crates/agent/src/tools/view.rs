use loom_exec::Access;
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    helper::Task,
    message::Image,
    session_context::SessionContext,
    tool::{Context, Failure, Output, Tool, ToolResult, given, time_limit},
    web::{Proxy, address},
};

const VIDEOS: [&str; 8] = ["avi", "m4v", "mkv", "mov", "mp4", "mpeg", "mpg", "webm"];
const PAGES: [&str; 3] = ["htm", "html", "svg"];

/// Shows you an image, a video as a sheet of 12 frames, or a page as a browser draws it. Give a path or a url.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct View {
    path: Option<String>,
    url: Option<String>,
}

/// An image, and what it is of.
type Seen = Result<(Image, String), Failure>;

impl Tool for View {
    const NAME: &str = "view";

    fn is_read_only(&self) -> bool {
        true
    }

    async fn run(self, context: &Context) -> ToolResult {
        let session = &context.session;
        if !session.agent.model().limits().has_vision {
            return Err("This model is not known to take images. If it does, the operator can give --vision, or vision = true in its row.".into());
        }
        let (name, seen) = match (given(self.path.as_ref()), given(self.url.as_ref())) {
            (Some(path), None) => (path, context.unless_stopped(file(path, session)).await),
            (None, Some(url)) => (url, context.unless_stopped(site(url, session)).await),
            _ => return Err("That needs either a path or a url.".into()),
        };
        let (image, what) = seen.map_err(|why| why.of(&format!("Cannot view {name}")))?;
        let text = format!("{name}, at {} by {} pixels: {what}.", image.width, image.height);
        Ok(Output { image: Some(image), ..Output::of(text) })
    }
}

async fn file(path: &str, session: &SessionContext) -> Seen {
    let path = session.resolve(path);
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    if PAGES.contains(&&*extension) {
        // A browser would draw its own page of error.
        session.read(&path.to_string_lossy()).await?;
        let url = Url::from_file_path(&path).map_err(|()| "it has no address")?;
        return page(&url, Access::Files, session).await;
    }
    if VIDEOS.contains(&&*extension) {
        admit("ffmpeg", session).await?;
        let (sheet, seconds): (_, f64) = Task::Video { path }.run(session, Access::Files).await?;
        return Ok((sheet, format!("12 frames from its {seconds:.1} seconds, row by row")));
    }
    Ok((Task::Image { path }.run(session, Access::Files).await?, "an image".into()))
}

async fn site(url: &str, session: &SessionContext) -> Seen {
    let url = address(url)?;
    session.check_access(Access::Network).await?;
    session.agent.web().check(&url).await?;
    page(&url, Access::Network, session).await
}

async fn page(url: &Url, access: Access, session: &SessionContext) -> Seen {
    admit("chromium", session).await?;
    let has_network = session.check_access(Access::Network).await.is_ok();
    let proxy = Proxy::start(has_network.then(|| session.agent.web().guard.clone())).await?;
    let image = Task::Screenshot { url: url.to_string(), proxy: proxy.url.clone() }
        .run(session, access)
        .await;
    let refused = Some(proxy.refused().join(", ")).filter(|places| !places.is_empty());
    match (image, refused.map(|places| format!("these private addresses were refused: {places}"))) {
        (Ok(image), None) => Ok((image, "the top of the page".into())),
        (Ok(image), Some(refused)) => {
            Ok((image, format!("the top of the page, for which {refused}")))
        }
        (Err(why), refused) => Err(refused.map_or(why, Into::into)),
    }
}

/// The helper starts it, so the policy must allow it.
async fn admit(program: &str, session: &SessionContext) -> Result<(), Failure> {
    session.admit(session.request(vec![program.into()], time_limit(None)), program).await.map(drop)
}
