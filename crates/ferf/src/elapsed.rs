//! The options `--wall` and `--critical-path`.

use ferf_waits::End;

use crate::args::{Opt, Value};
use crate::input::Input;

pub const RECIPE: &str = "record with `ferf record --wall`, or with `-g -e cpu-clock -e sched:sched_switch \
                          -e sched:sched_waking --switch-events`";

#[derive(Clone, Default)]
pub struct Elapsed {
    pub wall: bool,
    pub path: Option<End>,
    /// What followed `--critical-path`, with its `=`.
    pub end_as_typed: String,
}

impl Elapsed {
    pub const fn options<C: AsMut<Input>>() -> [Opt<C>; 2] {
        const PATH: &str =
            "only the running and waiting that delayed the command's end, or this thread at this time";
        [
            Opt::flag(
                "wall",
                "measure elapsed time, by adding the time that threads wait",
                |c: &mut C, on| c.as_mut().elapsed.wall = on,
            )
            .ours(),
            Opt::optional("critical-path", "tid[@seconds]", PATH, |c: &mut C, v| {
                c.as_mut().elapsed.end_as_typed =
                    v.map(Value::text).transpose()?.map(|text| format!("={text}")).unwrap_or_default();
                c.as_mut().elapsed.path = Some(v.map(end).transpose()?.unwrap_or_default());
                Ok(())
            })
            .or_unset(|c| c.as_mut().elapsed.path = None)
            .ours(),
        ]
    }

    pub fn is_asked_for(&self) -> bool {
        self.chosen().is_some()
    }

    pub fn chosen(&self) -> Option<ferf_waits::Elapsed> {
        self.path.map(ferf_waits::Elapsed::CriticalPath).or(self.wall.then_some(ferf_waits::Elapsed::Wall))
    }
}

fn end(value: Value) -> Result<End, String> {
    const FORM: &str = "expects a thread's id, with or without a time, such as 1234@5678.9";
    let (tid, time) =
        value.text()?.split_once('@').map_or((value.text()?, None), |(tid, time)| (tid, Some(time)));
    let nanoseconds = |time: &str| std::time::Duration::try_from_secs_f64(time.parse().ok()?).ok();
    let time = time.map(|time| nanoseconds(time).ok_or(FORM)).transpose()?;
    Ok(End { tid: Some(tid.parse().map_err(|_| FORM)?), time: time.map(|time| time.as_nanos() as u64) })
}
