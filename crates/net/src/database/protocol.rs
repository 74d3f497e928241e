//! The kinds of database.

use std::str::FromStr;

/// A database protocol that the proxy reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatabaseProtocol {
    /// PostgreSQL.
    Postgres,
    /// MySQL and MariaDB.
    Mysql,
    /// Redis and Valkey.
    Redis,
}

impl DatabaseProtocol {
    /// Its name in `request.protocol`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
            Self::Redis => "redis",
        }
    }

    /// The port that its servers usually have.
    pub fn usual_port(self) -> u16 {
        match self {
            Self::Postgres => 5432,
            Self::Mysql => 3306,
            Self::Redis => 6379,
        }
    }
}

/// From the scheme of a database's URL.
impl FromStr for DatabaseProtocol {
    type Err = String;

    fn from_str(scheme: &str) -> Result<Self, String> {
        match scheme.to_ascii_lowercase().as_str() {
            "postgres" | "postgresql" => Ok(Self::Postgres),
            "mysql" | "mariadb" => Ok(Self::Mysql),
            "redis" | "rediss" | "valkey" | "valkeys" => Ok(Self::Redis),
            _ => Err(format!("`{scheme}` is not postgres, mysql or redis")),
        }
    }
}
