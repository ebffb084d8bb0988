//! Programs that do nothing but tiny calls, 30 deep, and a judge of the stacks that a profiler gives for them.
//!
//! `work` calls `a0` and `b0` in turn, each of which calls the next of its own letter. So a stack that mixes two moments
//! shows. Each program takes a count of rounds, and prints the seconds that its work took.

pub const DEPTH: usize = 30;

/// One line for each function, made from its name and the expression that it returns.
fn functions(line: impl Fn(&str, &str) -> String) -> String {
    let function = |letter: char, depth: usize| {
        let result = if depth + 1 < DEPTH { format!("{letter}{}(x) + x % 7", depth + 1) } else { "x".into() };
        line(&format!("{letter}{depth}"), &result) + "\n"
    };
    ['a', 'b'].into_iter().flat_map(|letter| (0..DEPTH).map(move |depth| function(letter, depth))).collect()
}

/// Its second argument is a count of idle threads.
pub fn python() -> String {
    functions(|name, result| format!("def {name}(x): return {result}"))
        + "import sys, threading, time
for _ in range(int(sys.argv[2])): threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
def work(rounds):
    for i in range(rounds): a0(i); b0(i)
start = time.perf_counter()
work(int(sys.argv[1]))
print(time.perf_counter() - start)
"
}

pub fn javascript() -> String {
    functions(|name, result| format!("function {name}(x) {{ return {result}; }}"))
        + "function work(rounds) { let sum = 0; for (let i = 0; i < rounds; i++) sum ^= a0(i) ^ b0(i); return sum; }
const start = performance.now();
globalThis.sum = work(Number(process.argv[2]));
console.log((performance.now() - start) / 1000);
"
}

/// The class is called `Calls`.
pub fn java() -> String {
    let functions = functions(|name, result| format!("static int {name}(int x) {{ return {result}; }}"));
    format!(
        "public class Calls {{ static int sum;
{functions}static void work(int rounds) {{ for (int i = 0; i < rounds; i++) sum ^= a0(i) ^ b0(i); }}
public static void main(String[] arguments) {{
    long start = System.nanoTime();
    work(Integer.parseInt(arguments[0]));
    System.out.println((System.nanoTime() - start) / 1e9);
}} }}
"
    )
}

/// Of the stacks that have any of the functions.
#[derive(Debug)]
pub struct Judgement {
    /// The share that never existed.
    pub impossible_percent: f64,
    /// How many of the 30 they have on average. The truth is about half.
    pub mean_depth: f64,
}

/// `folded` has a stack and its weight on each line, with frames as ferf or py-spy spells them.
pub fn judge(folded: &str) -> Judgement {
    let is_ours = |word: &&str| {
        *word == "work" || word.strip_prefix(['a', 'b']).is_some_and(|depth| depth.parse::<usize>().is_ok())
    };
    let (mut total, mut impossible, mut depths) = (0.0, 0.0, 0.0);
    for (stack, weight) in folded.lines().filter_map(|line| line.rsplit_once(' ')) {
        let frames = stack.split(';').filter_map(|frame| frame.split([':', ' ', '.']).take(3).find(is_ours));
        let [first, calls @ ..] = &Vec::from_iter(frames)[..] else { continue };
        let weight: f64 = weight.parse().expect("a line ends with its weight");
        let is_next = |(depth, name): (usize, &&str)| **name == format!("{}{depth}", &calls[0][..1]);
        total += weight;
        depths += weight * calls.len() as f64;
        if *first != "work" || !calls.iter().enumerate().all(is_next) {
            impossible += weight;
        }
    }
    Judgement { impossible_percent: 100.0 * impossible / total, mean_depth: depths / total }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_stack_that_skips_or_mixes_is_impossible() {
        let folded = "main 9\nwork (c.py:1);a0 (c.py:2) 1\npy::work:c.py;py::a0:c.py;py::b1:c.py 1\n\
                      void Calls.work;int Calls.a1 1\nJS:work c.js:1:1;JS:b0 c.js:2:1;JS:b1 c.js:3:1;memcpy 1";
        let judgement = super::judge(folded);
        assert_eq!((judgement.impossible_percent, judgement.mean_depth), (50.0, 1.5));
    }
}
