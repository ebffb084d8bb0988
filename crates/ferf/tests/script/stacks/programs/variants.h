// What the tests vary in known.c, kept apart so that its line numbers stay put.
#ifdef ELSEWHERE
long square(long);
#else
#define square(i) i * i
#endif

#ifdef LINELESS
#include <time.h>
// A static C library has no debug data.
#define warm_up() while (clock() < CLOCKS_PER_SEC / 4) for (int i = 0; i < 1000; i++) snprintf(text, sizeof text, "%f", i / 7.0)
#elif defined RECURSION
void outer(long);
static void descend(int depth) { depth ? descend(depth - 1) : outer(10); }
#define warm_up() descend(RECURSION)
#else
#define warm_up()
#endif

#ifdef UNTOUCHED
#define TOUCHED 1
#else
#define TOUCHED DEEP
#endif
