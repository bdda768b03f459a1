//! Which headers each part of Procura removes or forbids.

use std::ops::BitOr;

use super::name::alike;

/// The user's own token, as DataRobot's gateway passes it on.
pub const GATEWAY_TOKEN: &str = "x-datarobot-external-access-token";

/// A column of the table of headers, or several joined with `|`.
#[derive(Clone, Copy, Debug)]
pub struct Column(u8);

/// It concerns one connection, so no proxy passes it on and nobody may set it.
pub const HOP: Column = Column(1);
/// The guard removes it from every request, and no policy may set it. An agent could take it for a
/// credential, for the guard's word or for the request's path.
pub const GUARD: Column = Column(1 << 1);
/// The guard removes it from a call that it has inspected, or the agent could read another call.
pub const INSPECTED: Column = Column(1 << 2);
/// No policy may set it or replace its value, because it is a user's secret.
pub const SECRET: Column = Column(1 << 3);
/// No policy may set it, because it says how to read the request.
pub const FRAMING: Column = Column(1 << 4);
/// The egress passes it on in neither direction.
pub const EGRESS: Column = Column(1 << 5);
/// It has a meaning of its own, so it cannot carry a field of the identity.
pub const NO_IDENTITY: Column = Column(1 << 6);

/// A name that ends in `*` stands for every name that starts so.
const TABLE: &[(&str, Column)] = &[
    ("connection", HOP),
    ("keep-alive", HOP),
    ("proxy-connection", HOP),
    ("te", HOP),
    ("trailer", HOP),
    ("transfer-encoding", HOP.union(INSPECTED)),
    ("upgrade", HOP),
    // Credentials and users. An agent may believe the default edge headers even if the guard does not.
    ("authorization", GUARD),
    ("dpop", GUARD),
    ("proxy-authorization", GUARD),
    ("x-end-user-id", GUARD),
    ("x-omnia-*", GUARD),
    ("x-procura-*", GUARD.union(NO_IDENTITY)),
    ("x-user-email", GUARD),
    ("x-user-id", GUARD),
    ("x-user-roles", GUARD),
    ("cookie", SECRET),
    (GATEWAY_TOKEN, SECRET),
    // Some frameworks copy every inbound header to their own calls.
    ("authorization*", EGRESS),
    ("proxy-*", EGRESS),
    ("x-end-user-*", EGRESS),
    ("x-user-*", EGRESS),
    // They would tie one user's session to the next.
    ("alt-svc", EGRESS),
    ("set-cookie", EGRESS),
    // Some servers route by these. Gunicorn takes the first two from any peer on loopback.
    ("path_info", GUARD),
    ("script_name", GUARD),
    ("x-original-url", GUARD),
    ("x-rewrite-url", GUARD),
    ("x-http-method", INSPECTED),
    ("x-http-method-override", INSPECTED),
    ("x-method-override", INSPECTED),
    // They say how to read the message.
    ("a2a-version", FRAMING.union(NO_IDENTITY)),
    ("accept-encoding", NO_IDENTITY),
    ("content-*", NO_IDENTITY),
    ("content-encoding", FRAMING.union(INSPECTED)),
    ("content-length", FRAMING.union(EGRESS)),
    ("content-type", FRAMING),
    ("expect", FRAMING.union(EGRESS)),
    ("host", FRAMING.union(EGRESS).union(NO_IDENTITY)),
    ("last-event-id", FRAMING.union(NO_IDENTITY)),
    ("mcp-method", FRAMING.union(NO_IDENTITY)),
    ("mcp-name", FRAMING.union(NO_IDENTITY)),
    ("mcp-protocol-version", FRAMING.union(NO_IDENTITY)),
    ("mcp-session-id", FRAMING.union(NO_IDENTITY)),
];

/// For each first letter, the rows that start with it, so that a look-up skips the others.
const ROWS_BY_INITIAL: [u64; 128] = {
    let (mut rows, mut row) = ([0; 128], 0);
    while row < TABLE.len() {
        rows[TABLE[row].0.as_bytes()[0] as usize] |= 1 << row;
        row += 1;
    }
    rows
};

/// For each set of columns, the rows that are in any of them.
const ROWS_BY_COLUMNS: [u64; 256] = {
    let (mut rows, mut set) = ([0; 256], 0);
    while set < rows.len() {
        let mut row = 0;
        while row < TABLE.len() {
            rows[set] |= ((TABLE[row].1.0 as usize & set != 0) as u64) << row;
            row += 1;
        }
        set += 1;
    }
    rows
};

impl Column {
    const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether the header of this lower-case name is in the column, with any punctuation.
    pub fn has(self, name: &str) -> bool {
        let initial = name.bytes().next().map(usize::from);
        let mut rows = initial
            .and_then(|it| ROWS_BY_INITIAL.get(it))
            .map_or(0, |it| it & ROWS_BY_COLUMNS[usize::from(self.0)]);
        while rows != 0 {
            let (pattern, _) = TABLE[rows.trailing_zeros() as usize];
            let is_named = match pattern.strip_suffix('*') {
                Some(prefix) => name.get(..prefix.len()).is_some_and(|it| alike(it, prefix)),
                None => alike(name, pattern),
            };
            if is_named {
                return true;
            }
            rows &= rows - 1;
        }
        false
    }
}

impl BitOr for Column {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.union(other)
    }
}
