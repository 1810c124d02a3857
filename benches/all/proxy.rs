//! The proxy beside mitmdump and nginx, and the replay server.

use std::{
    convert::Infallible,
    net::{TcpListener, TcpStream},
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    body::Body,
    extract::Request,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use callscope::net::{Loopback, read_body};
use fastrand::Rng;
use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::{
    inputs::{prose, tool_loop},
    measure::*,
    shapes::deltas,
    support::{
        home::{Home, Server, eventually},
        *,
    },
};

const EVENTS: usize = 2000;

/// Requests of about `bytes` that share their history and each end in a new message.
fn requests(bytes: usize) -> impl Iterator<Item = Bytes> {
    let mut rng = Rng::with_seed(1);
    let history: Vec<_> =
        (0..bytes / 4400 * 2).map(|n| message(["user", "assistant"][n % 2], &[text(&prose(&mut rng, 2100))])).collect();
    let start = json!({"model": "claude-sonnet-5-5", "max_tokens": 9, "stream": true, "messages": history}).to_string();
    (0..).map(move |n| {
        format!(r#"{},{{"role":"user","content":"Question {n}"}}]}}"#, start.strip_suffix("]}").unwrap()).into()
    })
}

/// How upstream sends its events, chosen by the request's query.
const PACES: [(&str, &str, usize); 3] =
    [("burst", "events in one burst", 40), ("apart", "a write for each event", 40), ("paced", "events 1 ms apart", 5)];

async fn answer(frames: Arc<[Bytes]>, request: Request) -> Response {
    let pace = request.uri().query().unwrap_or_default().to_owned();
    read_body(request.into_body()).await.unwrap();
    let (is_apart, is_paced) = (pace == "apart", pace == "paced");
    let events = stream::iter(frames.to_vec()).enumerate().then(move |(n, frame)| async move {
        if is_paced && n > 0 {
            tokio::time::sleep(Duration::from_micros(1)).await;
        } else if is_apart {
            tokio::task::yield_now().await;
        }
        Ok::<_, Infallible>(frame)
    });
    ([("content-type", "text/event-stream")], Body::from_stream(events)).into_response()
}

/// The median times to the first event and to the last.
async fn exchange(url: &str, pace: &str, bodies: impl Iterator<Item = Bytes>, pause: Duration) -> [Duration; 2] {
    let url = format!("{url}/v1/messages?{pace}").parse().unwrap();
    let (client, mut first, mut last) = (callscope::net::http_client(&url).unwrap(), Vec::new(), Vec::new());
    for body in bodies {
        let start = Instant::now();
        let mut response = client.post(url.clone()).body(body).send().await.unwrap().error_for_status().unwrap();
        response.chunk().await.unwrap();
        first.push(start.elapsed());
        while response.chunk().await.unwrap().is_some() {}
        last.push(start.elapsed());
        std::thread::sleep(pause);
    }
    [first, last].map(|times| percentile(times, 50))
}

fn peer(home: &Home, program: &str, args: impl Fn(u16) -> Vec<String>) -> Option<Server> {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let child = is_installed(program).then(|| {
        home.program(program, &[]).args(args(port)).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    })?;
    eventually("the peer listened", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    Some(Server { child, url: format!("http://127.0.0.1:{port}") })
}

pub fn run() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let upstream = |events: usize| {
        let frames: Arc<[Bytes]> =
            deltas(events).split_inclusive("\n\n").map(|frame| frame.to_owned().into()).collect();
        runtime.block_on(Loopback::start(0, move |request| answer(frames.clone(), request))).unwrap()
    };
    let api = upstream(EVENTS);
    let home = Home::with_api(&api.base_url);
    let ours = |home: &Home, mode: &[&str]| {
        Some(Server::start(
            home.command(&[&["proxy", "--headless", "--port", "0"], mode].concat()).stderr(Stdio::null()),
        ))
    };
    home.write("allow.toml", rig::ALLOW_ALL)
        .write("stream.py", "def responseheaders(flow):\n    flow.response.stream = True\n");
    let mitmdump = peer(&home, "mitmdump", |port| {
        format!("-q --mode reverse:{} --listen-host 127.0.0.1 -p {port} -s stream.py --set store_streamed_bodies=true -w flows", api.base_url).split(' ').map(String::from).collect()
    });
    let nginx = peer(&home, "nginx", |port| {
        let server = format!(
            "listen 127.0.0.1:{port}; location / {{ proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection ''; proxy_set_header Host 127.0.0.1; proxy_buffering off; proxy_request_buffering off; }}"
        );
        let upstream =
            format!("upstream api {{ server {}; keepalive 4; }}", api.base_url.trim_start_matches("http://"));
        home.write("nginx.conf", format!("daemon off; master_process off; pid pid; events {{}} http {{ access_log off; client_max_body_size 0; client_body_buffer_size 4m; {upstream} server {{ {server} }} }}"));
        format!("-e stderr -p {} -c nginx.conf", home.path("").display()).split(' ').map(String::from).collect()
    });
    let proxies = [
        ("callscope --record", ours(&home, &["--record"])),
        ("callscope, all allowed", ours(&home, &["--config", "allow.toml"])),
        ("mitmdump", mitmdump),
        ("nginx", nginx),
    ];
    for ((pace, what, count), bytes) in PACES.into_iter().flat_map(|pace| [(pace, 20_000), (pace, 2_000_000)]) {
        println!("{} kB request, {what}", bytes / 1000);
        let times =
            |url: &str| runtime.block_on(exchange(url, pace, requests(bytes).take(count), Duration::from_millis(20)));
        let direct = times(&api.base_url);
        for (name, proxy) in proxies.iter().filter_map(|(name, proxy)| Some((name, proxy.as_ref()?))) {
            let before = cpu_of(proxy.child.id());
            let (proxied, cpu) = (times(&proxy.url), cpu_of(proxy.child.id()) - before);
            let [first, last] = [0, 1].map(|event| ms(proxied[event].saturating_sub(direct[event])));
            row(
                &format!("  {name}"),
                format!("adds {first} to the first event, {last} to the last; {} of CPU", ms(cpu / count as u32)),
            );
        }
    }

    let api = upstream(20);
    let home = Home::with_api(&api.base_url);
    let (proxy, mut bodies) = (ours(&home, &["--record", "--session", "s.jsonl"]).unwrap(), requests(20_000));
    for (done, more) in [(1000, 1000), (10_000, 9000)] {
        runtime.block_on(exchange(&proxy.url, "burst", bodies.by_ref().take(more), Duration::ZERO));
        row(
            &format!("memory after {done} requests of 20 kB"),
            format!("{:.1} MB", megabytes_of(proxy.child.id(), "VmRSS")),
        );
    }
    let server = Server::start(&mut home.command(&["serve", "s.jsonl"]));
    row(
        "serve, first event of one of 10,000 responses",
        ms(runtime.block_on(exchange(&server.url, "burst", requests(20_000).take(500), Duration::ZERO))[0]),
    );
    for calls in [1000, 10_000] {
        let proxy = ours(home.write("allow.toml", rig::ALLOW_ALL), &["--config", "allow.toml"]).unwrap();
        let body = Bytes::from(json!({"messages": tool_loop(calls)}).to_string());
        let [first, _] = runtime.block_on(exchange(&proxy.url, "burst", [body].into_iter(), Duration::ZERO));
        row(&format!("gates on, joining a conversation of {calls} calls"), ms(first));
    }
}
