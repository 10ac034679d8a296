//! A [tower](https://github.com/tower-rs/tower) layer that makes a request of each call to a service.
//!
//! With axum's `Router` or tonic's `Server`, add `.layer(dawdle::tower::RequestLayer::http())`. A request lasts until
//! the service has a response, so the streaming of a body is not part of it.
//!
//! ```
//! # use std::task::{Context, Poll};
//! use tower_layer::Layer;
//! use tower_service::Service;
//!
//! # struct Shop;
//! # impl Service<http::Request<()>> for Shop {
//! #     type Response = ();
//! #     type Error = ();
//! #     type Future = std::future::Ready<Result<(), ()>>;
//! #     fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ()>> { Poll::Ready(Ok(())) }
//! #     fn call(&mut self, _: http::Request<()>) -> Self::Future {
//! #         assert_ne!(dawdle::activity(), 0);
//! #         std::future::ready(Ok(()))
//! #     }
//! # }
//! let mut service = dawdle::tower::RequestLayer::http().layer(Shop);
//! // This begins a request named `GET /cart/{id}`.
//! let response = service.call(http::Request::get("/cart/17").body(()).unwrap());
//! ```

mod namer;

use std::task::{Context, Poll};

pub use namer::{MethodAndPath, Namer};
use tower_layer::Layer;
use tower_service::Service;

use crate::{FutureExt, InActivity, Request};

/// Wraps services in [`RequestService`].
#[derive(Clone, Copy, Debug)]
pub struct RequestLayer<N = MethodAndPath> {
    namer: N,
}

impl RequestLayer {
    /// Names each `http::Request` like `GET /cart/{id}`; see [`MethodAndPath`].
    pub fn http() -> RequestLayer {
        RequestLayer { namer: MethodAndPath }
    }
}

impl<N> RequestLayer<N> {
    /// Names each request with a closure.
    ///
    /// ```
    /// struct Query {
    ///     is_write: bool,
    /// }
    /// let layer = dawdle::tower::RequestLayer::new(|query: &Query| if query.is_write { "write" } else { "read" });
    /// ```
    pub fn new(namer: N) -> RequestLayer<N> {
        RequestLayer { namer }
    }
}

impl<S, N: Clone> Layer<S> for RequestLayer<N> {
    type Service = RequestService<S, N>;

    fn layer(&self, inner: S) -> RequestService<S, N> {
        RequestService { inner, namer: self.namer.clone() }
    }
}

/// Begins a request at each call, and ends it when the response is ready or is given up.
#[derive(Clone, Debug)]
pub struct RequestService<S, N = MethodAndPath> {
    inner: S,
    namer: N,
}

impl<R, S: Service<R>, N: Namer<R>> Service<R> for RequestService<S, N> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = InActivity<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, message: R) -> Self::Future {
        let request = Request::begin(self.namer.name(&message).as_ref());
        let _working = request.enter();
        self.inner.call(message).in_request(request)
    }
}
