//! Books cards as fast as a server takes them, for `bench/bench_postgres.py`.
//!
//! `bookings URL CONNECTIONS SECONDS separate|hot` prints how many it booked.

use std::sync::Barrier;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::clock::{Awake, Reading, Uptime};
use offpeak_core::model::period::Unit;
use offpeak_core::model::quota::{Quotas, Rules};
use offpeak_core::quota::{self, Request};
use offpeak_store::{Address, Limit, Store};

/// A booking reads its account's waiting cards, so an account is left once it has a month of them.
const QUEUE: u64 = 30;

fn clock() -> Reading {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    let passed = Duration::try_from(time).unwrap();
    Reading { wall: Timestamp::UNIX_EPOCH, awake: Awake(passed), uptime: Uptime(passed) }
}

/// The quota and account of a connection's booking number `count`.
fn destination(is_hot: bool, connection: usize, count: u64) -> String {
    match is_hot {
        true => format!("hot/{connection}-{}", count / QUEUE),
        false => format!("own-{connection}-{}/me", count / QUEUE),
    }
}

fn book(store: &mut Store, to: &str, id: u64) {
    let request = Request::new(to.parse().unwrap(), id.to_string().parse().unwrap());
    let rules = Rules { per: [(Unit::Day, 1)].into(), ..Rules::default() };
    let quotas = Quotas { rules: [(request.to.quota.clone(), rules)].into(), ..Quotas::default() };
    let booked = store.write(|tx| quota::add_card(tx, &quotas, &request)).unwrap().unwrap();
    assert!(!booked.existing);
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [url, connections, seconds, kind] = arguments.as_slice() else {
        panic!("usage: bookings URL CONNECTIONS SECONDS separate|hot");
    };
    let connections = connections.parse().unwrap();
    let (start, length) =
        (Barrier::new(connections), Duration::from_secs(seconds.parse().unwrap()));
    let work = |connection| {
        let address = Address::parse(url, &|name| std::env::var(name).ok()).unwrap();
        let mut store = Store::postgres(address, Limit { length: Duration::from_secs(60), clock });
        book(&mut store, &format!("warm-{connection}"), 0);
        start.wait();
        let (end, mut count) = (clock().awake + length, 0);
        while clock().awake < end {
            book(&mut store, &destination(kind == "hot", connection, count), count);
            count += 1;
        }
        count
    };
    let total: u64 = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..connections).map(|n| scope.spawn(move || work(n))).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).sum()
    });
    println!("{total}");
}
