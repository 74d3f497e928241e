//! The fields of `request`.

/// Those that an HTTP request can have.
pub const HTTP_FIELDS: [&str; 16] = [
    "protocol",
    "host",
    "port",
    "scheme",
    "method",
    "path",
    "query",
    "headers",
    "body",
    "verb",
    "resource",
    "namespace",
    "name",
    "subresource",
    "refs",
    "deleted_refs",
];

/// Those that only a database's statement or an MCP tool's call has.
pub const NON_HTTP_FIELDS: [&str; 10] = [
    "tables",
    "unbounded",
    "sql",
    "database",
    "user",
    "keys",
    "arguments",
    "server",
    "tool",
    "destructive",
];
