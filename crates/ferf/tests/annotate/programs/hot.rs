fn main() {
    let numbers = vec![std::env::args().count() as f64; 1000];
    let mut sum = 0.0;
    for _ in 0..200_000 {
        sum = numbers.iter().fold(sum, std::ops::Add::add); // HOT
    }
    std::hint::black_box(sum);
}
