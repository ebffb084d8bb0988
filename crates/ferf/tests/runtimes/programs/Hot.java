/** Spends its time on the line that is marked, for as many seconds as its argument says. */
public class Hot {
    static long sink;

    /** Short enough to inline, and long enough to outweigh its call in the interpreter, where some CPUs stall. */
    static long tiny(long x) {
        return x * 31 % 10007 * 17 % 10009 * 13 % 10037 * 11 % 10039 * 7 % 10061 * 5 % 10067 * 3 % 10069 * 19 % 10079 * 23 % 10091 * 29 % 10093 * 37 % 10099 * 41 % 10103 * 43 % 10111 * 47 % 10133 * 53 % 10139 * 59 % 10141 * 61 % 10151 * 67 % 10159 * 71 % 10163 * 73 % 10169 * 79 % 10177 * 83 % 10181; // INLINED
    }

    static void hot(boolean inlines) {
        long x = sink;
        if (inlines) {
            for (int i = 0; i < 100000; i++) x = tiny(x + i); // INLINES
        } else {
            for (long i = 0; i < 100000; i++) x = (x + i) * 31 % 1000003 * 17 % 1000033 * 13 % 1000037; // HOT
        }
        sink = x;
    }

    static void middle(boolean inlines) {
        hot(inlines); // CALLS
    }

    static void outer(long end, boolean inlines) {
        while (System.nanoTime() < end) middle(inlines);
    }

    static void doze(long millis) throws Exception {
        Thread.sleep(millis); // WAITS
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("up");
        long millis = (long) (1000 * Double.parseDouble(arguments[1]));
        if (arguments[0].equals("wait")) doze(millis);
        else outer(System.nanoTime() + 1000000 * millis, arguments[0].equals("inlined"));
    }
}
