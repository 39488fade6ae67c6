//! `web` and `view`, against sites on loopback. One that is not named must get no connection at all.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use image::RgbImage;
use serde_json::{Value, json};

use super::{
    agent, assert_each_holds, calls, configure, finish,
    provider::{Asked, Provider, call, refusal, say},
    results,
    wire::Wire,
    workspace,
};
use crate::{contain::shell, harness::Loom};

struct Site {
    address: String,
    /// The target of each connection's request.
    asked: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// `answer` gives the status with any header lines, and the body.
    fn new(answer: impl Fn(&str) -> (String, Vec<u8>) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site =
            Self { address: listener.local_addr().unwrap().to_string(), asked: Arc::default() };
        let shared = Arc::new((answer, site.asked.clone()));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || {
                    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                    let target =
                        head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
                    shared.1.lock().unwrap().push(target.into());
                    let (status, body) = shared.0(target);
                    let head = format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n");
                    let _ = stream.write_all(&[head.as_bytes(), &body].concat());
                });
            }
        });
        site
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }
}

fn page(html: &str) -> (String, Vec<u8>) {
    ("200 OK\r\ncontent-type: text/html".into(), html.into())
}

fn redirect(to: &str) -> (String, Vec<u8>) {
    (format!("302 Found\r\nlocation: {to}"), Vec::new())
}

fn allow(loom: &Loom, site: &Site) {
    loom.write_file("home/loom.toml", format!("[web]\nallow = ['{}']", site.address));
}

fn fetch(url: &str) -> (&'static str, Value) {
    ("web", json!({"action": "fetch", "url": url}))
}

#[test]
fn a_page_is_fetched_as_readable_text() {
    let site = Site::new(|path| match path {
        "/old" => redirect("/guide"),
        "/guide" => page(
            "<title>Guide</title><script>junk()</script><nav>junk</nav><h1>Ports</h1><p>Use <a href='/p'>8443</a> for caf&eacute;.",
        ),
        "/latin" => {
            ("200 OK\r\ncontent-type: text/plain; charset=ISO-8859-1".into(), b"na\xefve".into())
        }
        "/meta" => (page("").0, b"<meta charset='latin1'><p>na\xefve".into()),
        "/long" => page(&"<p>some words</p>".repeat(5000)),
        "/deep" => page(&"<div>".repeat(5000)),
        "/huge" => page(&"x".repeat(6 << 20)),
        "/zip" => ("200 OK\r\ncontent-type: application/zip".into(), Vec::new()),
        "/loop" => redirect("/loop"),
        _ => ("404 Not Found".into(), Vec::new()),
    });
    let loom = workspace();
    allow(&loom, &site);
    let mut all = ["/old", "/latin", "/meta", "/long", "/deep", "/huge", "/zip", "/loop", "/gone"]
        .map(|it| fetch(&site.url(it)))
        .to_vec();
    all.push(("web", json!({"action": "fetch", "url": site.url("/long"), "offset": 59_990})));
    let results = results(&loom, &calls(all));
    let expected = [
        "# Ports\n\nUse [8443](/p) for café.",
        "naïve",
        "naïve",
        "It goes on at offset",
        "/deep",
        "over 5 MiB",
        "no text",
        "more than 10 times",
        "404",
        "]\nme words",
    ];
    assert_each_holds(&results, &expected);
    assert!(!results[0].contains("junk"));
}

#[test]
fn a_private_address_is_refused_however_it_is_reached() {
    let (loom, private) = (workspace(), Site::new(|_| page("secret")));
    let port = private.address.split(':').next_back().unwrap().to_owned();
    let away = private.url("/");
    let named =
        Site::new(move |path| redirect(if path == "/file" { "file:///etc/passwd" } else { &away }));
    allow(&loom, &named);
    let spellings =
        ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "a@127.0.0.1"];
    let mut all = spellings.map(|host| fetch(&format!("http://{host}:{port}/"))).to_vec();
    all.push(fetch(&named.url("/")));
    assert_each_holds(&results(&loom, &calls(all)), &["is a private address"; 7]);
    let model = calls([fetch("file:///etc/passwd"), fetch(&named.url("/file"))]);
    assert_each_holds(&results(&loom, &model), &["must start with http"; 2]);

    for (policy, saying) in [
        (json!({"capabilities": ["fs.read"]}), "no capability network"),
        (json!({"sandbox_tier": "t3"}), "t3 has no network"),
    ] {
        configure(&loom, "entity", policy);
        assert_each_holds(&results(&loom, &calls([fetch(&named.url("/"))])), &[saying]);
    }
    assert_eq!((private.asked.lock().unwrap().len(), named.asked.lock().unwrap().len()), (0, 2));
}

#[test]
fn a_search_goes_to_the_searxng_that_the_user_names() {
    let loom = workspace();
    let search = |query: &str| ("web", json!({"action": "search", "query": query}));
    assert_each_holds(&results(&loom, &calls([search("relay")])), &["web.searxng in loom.toml"]);
    let engine = Site::new(|target| {
        let hits = json!({"results": [{"title": "Relays", "url": "https://a.example/", "content": "All about them."}, {"url": "https://b.example/", "content": null}]});
        (
            if target.contains("q=html") { "403 Forbidden" } else { "200 OK" }.into(),
            hits.to_string().into(),
        )
    });
    loom.write_file("home/loom.toml", format!("[web]\nsearxng = '{}'", engine.url("/")));
    let model = calls([search("c++ & format=x #1"), search("html"), fetch(&engine.url("/config"))]);
    let expected =
        ["Relays\nhttps://a.example/\nAll about them.", "search.formats", "private address"];
    assert_each_holds(&results(&loom, &model), &expected);
    assert!(
        engine
            .asked
            .lock()
            .unwrap()
            .contains(&"/search?q=c%2B%2B+%26+format%3Dx+%231&format=json".into())
    );
}

/// The images in a request, in any wire's form.
fn images(asked: &Asked) -> Vec<RgbImage> {
    let body = asked.body.to_string();
    let starts = body.split("base64,").skip(1).chain(body.split("\"data\":\"").skip(1));
    let decode = |text: &str| BASE64_STANDARD.decode(text.split('"').next().unwrap()).unwrap();
    starts.map(|text| image::load_from_memory(&decode(text)).unwrap().into_rgb8()).collect()
}

/// Which of red, green and blue is the strongest there.
fn colour(image: &RgbImage, x: u32, y: u32) -> &'static str {
    image.get_pixel(x, y).0.into_iter().zip(["red", "green", "blue"]).max().unwrap().1
}

#[test]
fn an_image_reaches_a_model_with_vision_on_every_wire_and_is_never_stored() {
    for wire in Wire::ALL {
        let loom = workspace();
        let red = RgbImage::from_pixel(2000, 100, [200, 0, 0].into());
        red.save_with_format(loom.path("work/shot.jpg"), image::ImageFormat::Png).unwrap();
        let model =
            calls([("view", json!({"path": "shot.jpg"})), ("view", json!({"path": "file"}))]);
        let flags = ["--wire", wire.name(), "--vision"];
        finish(agent(&loom, &model, &flags).args(["-p", "Go."])).ok();
        assert_each_holds(&model.last().results(), &["1568 by 78 pixels", "it is no PNG"]);
        let [image] = &images(&model.last())[..] else { panic!("{:?}", model.last()) };
        assert_eq!((image.width(), colour(image, 9, 9)), (1568, "red"));
        assert!(loom.files_holding("home", "iVBORw0KGgo").is_empty());

        finish(agent(&loom, &model, &flags).args(["--resume", "last", "-p", "And?"])).ok();
        assert!(
            images(&model.last()).is_empty() && model.last().results()[0].contains("was not kept")
        );
    }
    let model = calls([("view", json!({"path": "file"}))]);
    assert_each_holds(&results(&workspace(), &model), &["give --vision"]);
}

#[test]
fn an_image_that_the_provider_refuses_costs_only_that_image() {
    let loom = workspace();
    RgbImage::new(9, 9).save(loom.path("work/a.png")).unwrap();
    let model = Provider::new(|asked| match asked.step() {
        0 => call("view", json!({"path": "a.png"})),
        _ if images(asked).is_empty() => say("Done."),
        _ => refusal(500, "image input is not supported"),
    });
    finish(&mut agent(&loom, &model, &["--vision", "-p", "Go."])).fails(0, "no more images");
    assert_each_holds(&model.last().results(), &["cannot be shown"]);
}

#[test]
fn a_video_is_a_sheet_of_frames_from_its_start_to_its_end() {
    let loom = workspace();
    let film = "ffmpeg -v error -f lavfi -i color=red:s=64x48:d=2 -f lavfi -i color=blue:s=64x48:d=2 \
        -filter_complex concat -c:v mpeg4 'work/-a: b.MP4'; echo x > work/broken.mp4";
    shell(&loom, &[], film).ok();
    let model =
        calls([("view", json!({"path": "-a: b.MP4"})), ("view", json!({"path": "broken.mp4"}))]);
    finish(&mut agent(&loom, &model, &["--vision", "-p", "Go."])).ok();
    assert_each_holds(
        &model.last().results(),
        &["12 frames from its 4.0 seconds", "Cannot view broken.mp4"],
    );
    let sheet = &images(&model.last())[0];
    assert_eq!(
        [colour(sheet, 9, 9), colour(sheet, sheet.width() - 9, sheet.height() - 9)],
        ["red", "blue"]
    );
}

#[test]
fn a_browser_draws_a_page_and_reaches_no_private_address_for_it() {
    let (loom, private) = (workspace(), Site::new(|_| page("secret")));
    let html = format!(
        "<body><img src='{}'><script>document.body.style.background = 'green'</script>",
        private.url("/a.png")
    );
    loom.write_file("work/a page.html", &html);
    let away = private.url("/");
    let site = Site::new(move |path| if path == "/away" { redirect(&away) } else { page(&html) });
    allow(&loom, &site);
    let model = Provider::with(
        [
            json!({"url": site.url("/")}),
            json!({"path": "a page.html"}),
            json!({"url": site.url("/away")}),
            json!({"url": private.url("/")}),
        ]
        .map(|arguments| call("view", arguments)),
    );
    finish(&mut agent(&loom, &model, &["--vision", "-p", "Go."])).ok();
    let refused = &format!("were refused: {}", private.address);
    assert_each_holds(
        &model.last().results(),
        &[refused, refused, refused, "is a private address"],
    );
    assert!(images(&model.last())[..2].iter().all(|image| colour(image, 600, 400) == "green"));
    assert!(private.asked.lock().unwrap().is_empty());
}
