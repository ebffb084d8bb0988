// Link-time optimisation inlines this into known.c.
long square(long value) {
    volatile long copy = value;
    return copy * copy / (copy | 1);
}
