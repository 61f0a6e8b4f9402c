//! One connection, on which many statements travel in one round trip.
//!
//! After any trouble it is thrown away, which also undoes its transaction.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::io;
use std::sync::Arc;

use bytes::{BufMut, BytesMut};
use fallible_iterator::FallibleIterator;
use offpeak_core::store::StoreResult;
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::{DataRowBody, Message};
use postgres_protocol::message::frontend;

use super::address::{Address, Server};
use super::socket::{Limit, Socket, Stream};
use super::trouble::Trouble;
use super::{login, tls};
use crate::value::Value;

const MOST_PREPARED: usize = 400;

const BOOL: u32 = 16;
const INT8: u32 = 20;
const TEXT: u32 = 25;
/// `bigint`, `smallint`, `integer`, and the `numeric` that `SUM` gives.
const WHOLE_NUMBERS: [u32; 4] = [INT8, 21, 23, 1700];

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub sql: String,
    pub params: Vec<Value<'static>>,
}

impl Statement {
    pub fn new(sql: &str, params: &[Value<'_>]) -> Self {
        Self { sql: sql.into(), params: params.iter().map(Value::portable).collect() }
    }
}

/// Hears each row, with the position of its statement.
pub type Rows<'a> = dyn FnMut(usize, &[Value<'_>]) -> StoreResult<()> + 'a;

pub fn hung_up() -> Trouble {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed").into()
}

pub struct Wire {
    stream: Box<dyn Stream>,
    pub outgoing: BytesMut,
    incoming: BytesMut,
    scratch: Vec<u8>,
}

impl Wire {
    /// Sends what is waiting, and gives the next message that matters.
    pub fn ask(&mut self) -> Result<Message, Trouble> {
        if !self.outgoing.is_empty() {
            self.stream.write_all(&self.outgoing)?;
            self.stream.flush()?;
            self.outgoing.clear();
        }
        loop {
            // No message of ours is near 256 MiB; the text of another protocol reads as more.
            if self.incoming.get(1).is_some_and(|length| *length > 0x0f) {
                return Err(Trouble::not_postgres());
            }
            match Message::parse(&mut self.incoming).map_err(|_| Trouble::not_postgres())? {
                Some(Message::ErrorResponse(error)) => return Err(Trouble::of_response(&error)),
                Some(Message::NoticeResponse(_) | Message::ParameterStatus(_)) => {}
                Some(message) => return Ok(message),
                None => match self.stream.read(&mut self.scratch) {
                    Ok(0) => return Err(hung_up()),
                    Ok(length) => self.incoming.extend_from_slice(&self.scratch[..length]),
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                        return Err(hung_up());
                    }
                    Err(error) => return Err(error.into()),
                },
            }
        }
    }
}

pub struct Connection {
    wire: Wire,
    /// Whether the session is ours alone. Behind a pooler the next transaction may be in another,
    /// so nothing may be prepared or set for longer than one.
    is_direct: bool,
    /// The number of each prepared statement, by its parameters' types and its text.
    prepared: HashMap<(Vec<u32>, String), usize>,
    /// The types of the columns of each prepared statement, and of the latest unprepared one.
    columns: HashMap<Option<usize>, Vec<u32>>,
}

impl Connection {
    pub fn open(
        address: &Address,
        server: &Server,
        asks_for_tls: bool,
        limit: Limit,
    ) -> Result<Self, Trouble> {
        let first = Limit { length: address.connect_limit.min(limit.length), ..limit };
        let usual = Arc::default();
        let socket = Socket::connect(address, server, first, Arc::clone(&usual))?;
        let channel = match asks_for_tls {
            true => tls::negotiate(socket, address, server)?,
            false => tls::Channel::plain(socket),
        };
        let (outgoing, incoming) = (BytesMut::new(), BytesMut::new());
        let mut wire =
            Wire { stream: channel.stream, outgoing, incoming, scratch: vec![0; 1 << 15] };
        let claimed =
            login::log_in(&mut wire, address, server, channel.end_point).map_err(tls::in_login)?;
        usual.get_or_init(|| limit);
        let mut connection =
            Self { wire, is_direct: false, prepared: HashMap::new(), columns: HashMap::new() };
        // A pooler makes up the process id that it gives at login. The keepalives free the locks
        // of a host that vanished half way through a message, which no other limit covers.
        let sql = "SELECT set_config('plan_cache_mode', 'force_generic_plan', false),
                set_config('jit', 'off', false), set_config('tcp_keepalives_idle', '30', false),
                set_config('tcp_keepalives_interval', '10', false),
                set_config('tcp_keepalives_count', '3', false)
            WHERE pg_backend_pid() = ?1";
        let statement = Statement::new(sql, &[Value::Int(claimed.into())]);
        connection.is_direct = connection.exchange(&[statement], &mut |_, _| Ok(()))? == 1;
        Ok(connection)
    }

    /// Runs `statements` in one round trip, and gives the number of rows that the last one touched.
    pub fn exchange<'a>(
        &mut self,
        statements: impl IntoIterator<Item = &'a Statement>,
        rows: &mut Rows<'_>,
    ) -> Result<u64, Trouble> {
        let numbers = statements.into_iter().map(|statement| self.encode(statement));
        let numbers = numbers.collect::<io::Result<Vec<_>>>()?;
        frontend::sync(&mut self.wire.outgoing);
        self.answers(&numbers, rows)
    }

    /// Runs several statements that have no parameters.
    pub fn script(&mut self, sql: &str) -> Result<(), Trouble> {
        frontend::query(sql, &mut self.wire.outgoing)?;
        self.answers(&[], &mut |_, _| Ok(())).map(drop)
    }

    /// Gives the number under which it is prepared, if it is.
    fn encode(&mut self, Statement { sql, params }: &Statement) -> io::Result<Option<usize>> {
        let out = &mut self.wire.outgoing;
        let type_of = |param: &Value<'_>| match param {
            Value::Null => 0,
            Value::Int(_) => INT8,
            Value::Text(_) => TEXT,
        };
        let key = (params.iter().map(type_of).collect::<Vec<_>>(), sql.clone());
        let (known, count) = (self.prepared.get(&key).copied(), self.prepared.len());
        let number = known.or((self.is_direct && count < MOST_PREPARED).then_some(count));
        let name = number.map(|number| format!("s{number}")).unwrap_or_default();
        if known.is_none() {
            frontend::parse(&name, &with_dollars(sql), key.0.iter().copied(), out)?;
            self.prepared.extend(number.map(|number| (key, number)));
        }
        let write = |param: &Value<'_>, out: &mut BytesMut| {
            match param {
                Value::Null => return Ok(IsNull::Yes),
                Value::Int(number) => write!(out, "{number}")?,
                Value::Text(text) => out.put_slice(text.as_bytes()),
            }
            Ok(IsNull::No)
        };
        frontend::bind("", &name, [], params, write, [], out)
            .map_err(|_| io::Error::other("a statement is too large to send"))?;
        if known.is_none() {
            frontend::describe(b'P', "", out)?;
        }
        frontend::execute("", 0, out).map(|()| number)
    }

    fn answers(&mut self, numbers: &[Option<usize>], rows: &mut Rows<'_>) -> Result<u64, Trouble> {
        let (mut position, mut touched) = (0, 0);
        loop {
            let number = numbers.get(position).copied().flatten();
            match self.wire.ask()? {
                Message::RowDescription(row) => {
                    let types = row.fields().map(|field| Ok(field.type_oid())).collect()?;
                    self.columns.insert(number, types);
                }
                Message::DataRow(row) => {
                    let types = self.columns.get(&number).ok_or_else(Trouble::not_postgres)?;
                    rows(position, &columns(&row, types)?).map_err(Trouble::Caller)?;
                }
                Message::CommandComplete(done) => {
                    let count = done.tag()?.rsplit(' ').next().and_then(|count| count.parse().ok());
                    (position, touched) = (position + 1, count.unwrap_or(0));
                }
                Message::ReadyForQuery(_) => return Ok(touched),
                _ => {}
            }
        }
    }

    /// Says goodbye, so that the server logs no lost client.
    pub fn close(mut self) {
        frontend::terminate(&mut self.wire.outgoing);
        let _ = self.wire.stream.write_all(&self.wire.outgoing);
        let _ = self.wire.stream.flush();
    }
}

fn columns<'a>(row: &'a DataRowBody, types: &[u32]) -> io::Result<Vec<Value<'a>>> {
    let mut types = types.iter();
    let read = |range: Option<std::ops::Range<usize>>| {
        let kind = types.next().unwrap_or(&TEXT);
        let Some(range) = range else { return Ok(Value::Null) };
        let text = String::from_utf8_lossy(&row.buffer()[range]);
        Ok(match *kind {
            BOOL => Value::Int((text == "t").into()),
            _ if WHOLE_NUMBERS.contains(kind) => text.parse().map_or(Value::Text(text), Value::Int),
            _ => Value::Text(text),
        })
    };
    row.ranges().map(read).collect()
}

/// `?1` as `$1`, except inside quotes.
fn with_dollars(sql: &str) -> String {
    let mut is_quoted = false;
    let swap = |letter| {
        is_quoted ^= letter == '\'';
        if letter == '?' && !is_quoted { '$' } else { letter }
    };
    sql.chars().map(swap).collect()
}
