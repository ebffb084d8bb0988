//! Waits and wakers in a recording that was built, so that each figure is known.

use ferf_testkit::app::NAMES;
use ferf_testkit::scheduler::handover;
use ferf_testkit::scratch::squeezed;

fn wakers(options: &str) -> Vec<String> {
    let mut rows = squeezed(&handover().scratch().ferf(&format!("report --wakers {NAMES} {options}")).ok());
    rows.retain(|row| !row.starts_with('#'));
    rows
}

#[test]
fn each_wait_has_the_stack_that_ended_it() {
    let expected = [
        "60.00% 600.0 ms app: join < main",
        "woken by worker: finish < work",
        "30.00% 300.0 ms worker: take < work",
        "woken by [waker not recorded]",
        "10.00% 100.0 ms worker: take < work",
        "woken by app: give < main",
    ];
    assert_eq!(wakers(""), expected);
}

#[test]
fn a_waker_is_known_even_if_the_selection_leaves_it_out() {
    let expected = ["100.00% 200.0 ms app: join < main", "woken by worker: finish < work"];
    assert_eq!(wakers("--tid 500 --time 1.2,1.4"), expected);
}

#[test]
fn a_database_names_each_measure_and_its_unit() {
    let scratch = handover().scratch();
    scratch.ferf(&format!("export --wall {NAMES} out.db")).ok();
    let database = rusqlite::Connection::open(scratch.path("out.db")).unwrap();
    let query = "SELECT name || ' ' || unit || ' ' || ((sum(period) + 500000) / 1000000) \
                 FROM measures JOIN samples USING (evsel_id) GROUP BY name";
    let mut query = database.prepare(query).unwrap();
    let rows = query.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap);
    assert_eq!(Vec::from_iter(rows), ["blocked time nanoseconds 1000", "wall time nanoseconds 3000"]);
}
