//! Sends each request by the route that holds at that moment, behind a circuit breaker.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures_util::future::BoxFuture;
use loom_client::{Client, Json, parse_toml};
use loom_exec::Breaker;
use loom_schemas::{EntityConfig, Object};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    Answer, Effort, Limits, Model, Request, Show, Spending,
    failure::{Kind, ProviderFailure},
    meter::Meter,
    ollama,
    room::Room,
    routes::{Need, RESERVE, Route, Table},
    stream::Caller,
};
use crate::{Error, Event, Result, Routing};

/// With a health check that passes in between, a request gets two rounds of the breaker's three.
const TRIES: u32 = 6;
/// How often one request may be changed to suit a refusal.
const ADAPTATIONS: u32 = 3;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_mins(5);

pub(crate) struct Router {
    loom: Client,
    home: PathBuf,
    /// As the agent was started.
    first: Source,
    current: Mutex<Current>,
    caller: Caller,
    room: Room,
    meter: Arc<Meter>,
}

#[derive(Clone)]
struct Source {
    path: PathBuf,
    need: Need,
    needs_prices: bool,
}

struct Current {
    source: Source,
    /// The table as it was last read, well or not.
    text: Result<String, String>,
    route: Arc<Route>,
    /// Those of every table that has been in force.
    key_variables: Vec<String>,
    /// What is wrong with a new table, until that has been said.
    problem: Option<String>,
}

impl Router {
    /// `config` is `None` if the entity's could not be had.
    pub(crate) fn new(
        loom: &Client,
        home: &Path,
        mut routing: Routing,
        budget: Option<f64>,
        config: Option<&EntityConfig>,
    ) -> Result<Self> {
        if routing.model.is_none() && routing.base_url.is_none() {
            routing.model = config.and_then(|config| config.model.clone());
        }
        let path = routing.table.clone().unwrap_or_else(|| home.join("routes.toml"));
        let groups = config.map(|config| config.groups.clone().unwrap_or_default());
        let source =
            Source { path, need: Need { routing, groups }, needs_prices: budget.is_some() };
        Self::of(loom, home, source, Arc::new(Meter::new(budget)))
    }

    fn of(loom: &Client, home: &Path, source: Source, meter: Arc<Meter>) -> Result<Self> {
        let (text, mut key_variables) =
            (source.read(), Vec::from_iter(source.need.routing.key_env.clone()));
        let route = Arc::new(source.route(&text, &mut key_variables).map_err(Error::setting)?);
        Ok(Self {
            loom: loom.clone(),
            home: home.to_owned(),
            first: source.clone(),
            current: Mutex::new(Current { source, text, route, key_variables, problem: None }),
            caller: Caller::default(),
            room: Room::new(loom, home.to_owned()),
            meter,
        })
    }

    pub(crate) fn table_path(&self) -> &Path {
        &self.first.path
    }

    pub(crate) fn key_variables(&self) -> Vec<String> {
        self.current.lock().key_variables.clone()
    }

    pub(crate) fn spending(&self) -> Spending {
        self.meter.spending()
    }

    /// The table's aliases and rows.
    pub(crate) fn names(&self) -> Vec<String> {
        self.first.table(&self.first.read()).map(|table| table.names()).unwrap_or_default()
    }

    pub(crate) fn effort(&self) -> Option<Effort> {
        self.current.lock().route.effort
    }

    /// Goes on with another model. What the flags said of the first does not hold for another row.
    pub(crate) fn choose_model(&self, name: &str) -> Result<()> {
        let (first, model) = (self.first.need.routing.clone(), Some(name.to_owned()));
        self.reroute(match () {
            () if first.model == model => first,
            () if first.base_url.is_some() && !self.names().iter().any(|row| row == name) => {
                Routing { model, prices: None, ..first }
            }
            () => {
                Routing { model, table: first.table, timeout: first.timeout, ..Routing::default() }
            }
        })
    }

    /// A router to another row of the table, under the same budget.
    pub(crate) fn to_row(&self, name: &str) -> Result<Self> {
        let Source { need: Need { routing, groups }, .. } = self.first.clone();
        let (model, table, timeout) = (Some(name.into()), routing.table, routing.timeout);
        let routing = Routing { table, model, timeout, ..Routing::default() };
        let source = Source { need: Need { routing, groups }, ..self.first.clone() };
        Self::of(&self.loom, &self.home, source, self.meter.clone())
    }

    /// `None` leaves it to the row.
    pub(crate) fn choose_effort(&self, effort: Option<Effort>) -> Result<()> {
        let routing = self.current.lock().source.need.routing.clone();
        self.reroute(Routing { effort, ..routing })
    }

    fn reroute(&self, routing: Routing) -> Result<()> {
        let (mut source, mut current) = (self.first.clone(), self.current.lock());
        source.need.routing = routing;
        let text = source.read();
        let route = source.route(&text, &mut current.key_variables).map_err(Error::setting)?;
        (current.source, current.text, current.route) = (source, text, Arc::new(route));
        Ok(())
    }

    /// Keeps what has been learnt of a route, unless another has taken its place meanwhile.
    fn amend(&self, before: &Arc<Route>, after: Route) {
        let mut current = self.current.lock();
        if Arc::ptr_eq(&current.route, before) {
            current.route = Arc::new(after);
        }
    }

    /// For a heartbeat.
    pub(crate) fn report(&self) -> Json {
        let mut report: Object = Json::of(&self.spending()).to().unwrap_or_default();
        report.set("model", &self.current.lock().route.limits.model);
        Json::of(&report)
    }

    /// A table that has become unusable does not stop the work: the last route stands.
    fn route(&self) -> Arc<Route> {
        let (text, current) = (self.first.read(), &mut *self.current.lock());
        if text != current.text {
            match current.source.route(&text, &mut current.key_variables) {
                Ok(route) => (current.route, current.problem) = (Arc::new(route), None),
                Err(problem) => current.problem = Some(problem),
            }
            current.text = text;
        }
        current.route.clone()
    }

    async fn insist(&self, request: &Request<'_>, show: Show<'_>) -> Result<Answer> {
        let (mut tries, mut adaptations) = (0, 0);
        loop {
            let route = self.route();
            let problem = self.current.lock().problem.take();
            if let Some(problem) = problem {
                show(Event::Warning(&format!(
                    "{problem}. Until that is mended, the last route stands"
                )));
            }
            ollama::overflow(&route, request.tokens)
                .map_or(Ok(()), |it| Err(Error::TooLong(it)))?;
            let (title, origin) = (route.title(), request.origin);
            let seat = Box::pin(self.room.enter(&route, request, &self.caller, show)).await?;
            let breaker = Breaker::of(&self.home, &origin.source, &title);
            if breaker.is_open() {
                if let Err(why) = self.caller.check_health(&route).await {
                    let problem = format!(
                        "calls to {title} are stopped: it has had three faults in a row, and fails its health check: {why}"
                    );
                    return Err(Error::ModelAway(
                        breaker.give_up(&self.loom, origin, &problem).await,
                    ));
                }
                show(Event::Note(
                    "After three faults in a row, the provider passed its health check.",
                ));
                breaker.close().await;
            }
            let called = self.call(&route, request, show).await;
            if let Some(seat) = seat {
                seat.leave().await;
            }
            let fault = match called? {
                Ok(answer) => {
                    breaker.succeed(&self.loom, origin, &format!("The model {title}")).await;
                    return Ok(answer);
                }
                Err(fault) => fault,
            };
            // Some servers answer 500 for what they cannot take.
            let is_refusal = matches!(fault.kind, Kind::Denied | Kind::Rejected | Kind::Away);
            if is_refusal
                && adaptations < ADAPTATIONS
                && let Some(adapted) = route.adapted_to(&fault.message, request.has_images())
            {
                if adapted.limits.has_vision != route.limits.has_vision {
                    show(Event::Warning(&format!(
                        "{title}: {}. It is sent no more images",
                        fault.message
                    )));
                }
                adaptations += 1;
                self.amend(&route, adapted);
                continue;
            }
            tries += 1;
            let problem = format!("{title}: {}", fault.message);
            match fault.kind {
                Kind::Denied => return Err(Error::Denied(problem)),
                Kind::Rejected => return Err(Error::Rejected(problem)),
                Kind::TooLong => {
                    return Err(Error::TooLong(format!(
                        "{problem}. If the model's window is smaller than Loom takes it for, give --window"
                    )));
                }
                Kind::Busy => {}
                Kind::Away | Kind::Broken => breaker.fault().await,
            }
            if fault.kind == Kind::Away && tries >= TRIES {
                let problem = format!("calls to {title} go on failing: {}", fault.message);
                return Err(Error::ModelAway(breaker.give_up(&self.loom, origin, &problem).await));
            }
            let wait = fault.retry_after.unwrap_or(FIRST_WAIT * (1 << (tries - 1).min(4)));
            if wait > LONGEST_WAIT {
                let minutes = wait.as_secs().div_ceil(60);
                return Err(Error::ModelAway(format!(
                    "{problem}. It asks for a wait of {minutes} minutes"
                )));
            }
            if fault.kind == Kind::Broken || tries >= TRIES {
                return Err(Error::ModelAway(problem));
            }
            let wait = wait + wait.min(FIRST_WAIT * 8).mul_f64(fastrand::f64() / 2.0);
            show(Event::Warning(&format!(
                "{problem}. Trying again in {:.1} s",
                wait.as_secs_f64()
            )));
            sleep(wait).await;
        }
    }

    async fn call(
        &self,
        route: &Arc<Route>,
        request: &Request<'_>,
        show: Show<'_>,
    ) -> Result<Result<Answer, ProviderFailure>> {
        let mut tab = self.meter.open(route.prices, request.tokens, route.limits.reserve).await?;
        if request.needs_full_room && tab.max_output < route.limits.reserve.min(RESERVE) {
            return Err(self.meter.exhausted());
        }
        let started = Instant::now();
        let answer = self.caller.call(route, request, &mut tab, show).await;
        self.meter.count(answer.is_ok().then(|| started.elapsed()));
        if let Ok((_, is_ollamas)) = answer
            && route.quirks.cuts_prompts.is_none()
        {
            let examined = ollama::examined(&self.caller, route, is_ollamas).await;
            let overflow = ollama::overflow(&examined, request.tokens);
            self.amend(route, examined);
            overflow.map_or(Ok(()), |problem| Err(Error::TooLong(problem)))?;
        }
        Ok(answer.map(|(answer, _)| answer))
    }
}

impl Model for Router {
    fn limits(&self) -> Limits {
        self.route().limits.clone()
    }

    fn reply<'a>(
        &'a self,
        request: &'a Request<'a>,
        show: Show<'a>,
    ) -> BoxFuture<'a, Result<Answer>> {
        Box::pin(self.insist(request, show))
    }
}

impl Source {
    fn read(&self) -> Result<String, String> {
        match fs::read(&self.path) {
            Err(error)
                if error.kind() == io::ErrorKind::NotFound && self.need.routing.table.is_none() =>
            {
                Ok(String::new())
            }
            Err(error) => Err(format!("{}: {error}", self.path.display())),
            Ok(bytes) => Ok(loom_schemas::encoding::text_of(&bytes).into_owned()),
        }
    }

    fn table(&self, text: &Result<String, String>) -> Result<Table, String> {
        parse_toml(&self.path, text.as_ref()?).map_err(|error| error.to_string())
    }

    fn route(
        &self,
        text: &Result<String, String>,
        key_variables: &mut Vec<String>,
    ) -> Result<Route, String> {
        let table = self.table(text)?;
        key_variables.extend(table.key_variables().cloned());
        let route = table.route(&self.need, &self.path)?;
        if self.needs_prices && route.prices.is_none() {
            return Err(format!(
                "a budget needs the prices of {}: give --prices, or prices in its row",
                route.limits.model
            ));
        }
        Ok(route)
    }
}
