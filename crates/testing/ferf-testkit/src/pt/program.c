/* A program to trace: sorting, formatting, parsing, hashing, a small interpreter, tail calls and longjmp.
 * Its argument says how much each round does. */
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KEEP __attribute__((noinline, noclone))

struct node {
	struct node *left, *right;
	char key[24];
};

static jmp_buf escape;
static uint32_t seed = 1;
static volatile long sink;

static uint32_t next(void) { return (seed = seed * 1664525 + 1013904223) >> 8; }
static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

KEEP static struct node *insert(struct node *tree, const char *key)
{
	if (!tree) {
		tree = calloc(1, sizeof *tree);
		strcpy(tree->key, key);
	} else if (strcmp(key, tree->key) < 0) {
		tree->left = insert(tree->left, key);
	} else {
		tree->right = insert(tree->right, key);
	}
	return tree;
}

KEEP static long dismantle(struct node *tree)
{
	if (!tree)
		return 0;
	long sum = dismantle(tree->left) + strtol(tree->key, NULL, 16) + dismantle(tree->right);
	free(tree);
	return sum;
}

KEEP static long interpret(const int *code, int length)
{
	long a = 1, b = 2;
	for (int i = 0; i < length; i++) {
		switch (code[i] % 7) {
		case 0: a += b; break;
		case 1: b ^= a << 1; break;
		case 2: a = a * 3 + 1; break;
		case 3: b -= a / 5; break;
		case 4: a = a & 1 ? a : b; break;
		case 5: sink = a; break;
		default: b++;
		}
	}
	return a + b;
}

KEEP static long odd(long n);
KEEP static long even(long n) { return n ? odd(n - 1) : 1; }
KEEP static long odd(long n) { return n ? even(n - 1) : 0; }

KEEP static void descend(int depth)
{
	if (depth == 0)
		longjmp(escape, 1);
	if (depth > 0)
		descend(depth - 1);
	sink++;
}

KEEP static void attempt(void)
{
	if (!setjmp(escape))
		descend(70);
}

KEEP static void one_round(int size)
{
	int *numbers = malloc(size * sizeof *numbers);
	struct node *tree = NULL;
	char key[24];
	for (int i = 0; i < size; i++)
		numbers[i] = next() % 100000;
	sink += interpret(numbers, size);
	for (int i = 0; i < size; i += 4) {
		snprintf(key, sizeof key, "%x-%d", numbers[i], i);
		tree = insert(tree, key);
	}
	qsort(numbers, size, sizeof *numbers, compare);
	sink += dismantle(tree) + even(9) + (time(NULL) == 0);
	attempt();
	free(numbers);
}

int main(int count, char **arguments)
{
	volatile int size = count > 1 ? atoi(arguments[1]) : 16, rounds = 3;
	while (rounds--) {
		__asm__ volatile("nopl 0x7a7a(%rax)");
		one_round(rounds ? size : 4);
	}
	return 0;
}
