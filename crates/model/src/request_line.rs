//! What an HTTP request asks for.

/// The start of an HTTP request.
#[derive(Clone, Debug)]
pub struct RequestLine {
    /// The method, such as `GET`.
    pub method: String,
    /// The path, without the query.
    pub path: String,
    /// Whether a query follows the path.
    pub has_query: bool,
    /// Whether a body follows.
    pub has_body: bool,
}
