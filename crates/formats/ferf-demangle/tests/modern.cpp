// Makes a compiler mangle the corners of the language that libraries seldom export.
#include <algorithm>
#include <array>
#include <complex>
#include <functional>
#include <future>
#include <map>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

struct Point {
    int x, y;
    template <class T> operator T *() const { return nullptr; }
    int get() const & noexcept { return x; }
    int get() volatile && { return y; }
    auto operator<=>(const Point &) const = default;
};
struct Derived : std::vector<int> { using vector::vector; };
template <class... T> struct Overloaded : T... { using T::operator()...; };
template <class... T> Overloaded(T...) -> Overloaded<T...>;
typedef float Lanes __attribute__((vector_size(16)));

template <class... T> void take(T &&...) {}
template <auto...> void constants() {}
template <class... T> auto sum(T... t) -> decltype((t + ... + 0)) { return (t + ... + 0); }
template <class... T> auto all(T... t) -> decltype((... && t)) { return (... && t); }
template <class... T> auto count(T...) -> std::array<int, sizeof...(T)> { return {}; }
template <class T> auto make(T t) -> decltype(new T(t), new T[2], T{t}, T(t), static_cast<long>(t)) { return t; }
template <class T> auto pick(T t) -> decltype(t > 1 ? -t : t++ + --t * sizeof(T) / sizeof t) { return 0; }
template <class T> auto member(T t) -> decltype(t.x + (&t)->y + t.*(&T::x) + t.get()) { return 0; }
template <class T> auto index(T t) -> decltype(t[0], throw t, delete t, !t) { return false; }
template <class T, int N> auto row(const T (&a)[N][N + 1]) -> const T (*)[N + 1] { return a; }
template <class T> int (*returns_function(T))(char) { return nullptr; }
template <template <class...> class C, class T> void container(C<T> &) {}
long double operator""_km(long double value) { return value; }
inline int with_default(int (*f)() = [] { static int n; return n; }) { return f(); }
thread_local std::string name = "x";
const int &temporary = name.size();
auto [first, second] = Point{1, 2};

int use() {
    Point p{};
    int grid[2][3] = {};
    Derived d(3, 1);
    std::vector<int> v;
    take(), take(p, 1, "text", grid, &Point::x, nullptr, Lanes{}, u8'a', U'a', (__int128)1);
    take(static_cast<int (Point::*)() const & noexcept>(&Point::get), use, &use, (_Complex float)1);
    constants<>(), constants<1, -2L, 3u, 4ull, 'c', true, nullptr, &Point::x, &use, Point{1, 2}>();
    sum(1, 2L), all(true, 1), count(1, 2), make(1), pick(1), member(p), row(grid), returns_function(1);
    index(&p), container(v), with_default(), take((char *)p, p < p);
    auto generic = [](auto &&a, auto... rest) { take(a, rest...); return [=](int) mutable { return a; }; };
    auto explicit_head = []<class T, int N>(T(&)[N]) { return N; };
    generic(1, 'a', p)(1), explicit_head(grid);
    std::variant<int, std::string> either;
    std::visit(Overloaded{[](int) {}, [](const auto &) {}}, either);
    std::map<std::string, std::function<void(int (*)(char))>> map;
    map["a"] = [](int (*)(char)) {};
    std::sort(v.begin(), v.end(), [](auto a, auto b) { return a > b; });
    std::apply([](auto...) {}, std::tuple_cat(std::tuple(1, p), std::tuple("a")));
    return std::async(std::bind(std::plus<>(), 1, std::placeholders::_1), 2).get();
}
