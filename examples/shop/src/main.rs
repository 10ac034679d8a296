//! A shop whose `GET /cart` usually takes microseconds, and now and then 200 ms. A CPU flame graph shows only `render`,
//! because the slow requests are not running: they wait for a lock that `POST /reindex` holds while it syncs.
//!
//! ```text
//! cargo build --release --manifest-path examples/shop/Cargo.toml
//! dawdle record -- examples/shop/target/release/shop 8080
//! wrk -t1 -c3 -d10s http://127.0.0.1:8080/cart     # in another terminal; then Ctrl-C the shop
//! dawdle explain --slowest 3
//! ```
//!
//! The shop sends itself `POST /reindex` every two seconds. With port 0 it picks a port, and prints it.

mod scheduler;
mod store;

use std::{
    env,
    error::Error,
    net::Ipv4Addr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::{
    Router,
    extract::State,
    routing::{get, post},
};
use store::{Cart, Index};
use tokio::{net::TcpListener, runtime};

type SharedIndex = Arc<Mutex<Index>>;

fn main() -> Result<(), Box<dyn Error>> {
    let port = env::args().nth(1).and_then(|port| port.parse().ok()).ok_or("usage: shop PORT")?;
    let started = AtomicUsize::new(0);
    let runtime = runtime::Builder::new_multi_thread()
        .worker_threads(4)
        .thread_name_fn(move || format!("worker-{}", started.fetch_add(1, Ordering::Relaxed)))
        .enable_io()
        .build()?;
    runtime.block_on(serve(port))
}

async fn serve(port: u16) -> Result<(), Box<dyn Error>> {
    let app = Router::new()
        .route("/cart", get(show_cart))
        .route("/reindex", post(reindex))
        .layer(dawdle::tower::RequestLayer::http()) // All that dawdle needs.
        .with_state(Arc::new(Mutex::new(Index::new())));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    let address = listener.local_addr()?;
    println!("listening on http://{address}");
    scheduler::start(address)?;
    Ok(axum::serve(listener, app).await?)
}

async fn show_cart(State(index): State<SharedIndex>) -> String {
    Cart::load(&index).render()
}

async fn reindex(State(index): State<SharedIndex>) {
    Index::rebuild(&index);
}
