// A filter library that prints all that it is told. Its first argument chooses what it drops.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct sample {
	uint32_t size;
	uint16_t latencies[2];
	uint64_t ip;
	int32_t pid, tid;
	uint64_t time, addr, id, stream_id, period, weight, transaction, instructions, cycles;
	int32_t cpu;
	uint32_t flags;
	uint64_t memory[5];
	uint8_t mode, names_addr;
	uint16_t misc;
	uint32_t raw_size;
	const uint8_t *raw;
	uint64_t branch_count;
	const uint64_t *branches;
	uint64_t frame_count;
	const uint64_t *frames;
	const char *event;
	int32_t guest[2];
};

struct place {
	uint32_t size, symbol_offset;
	const char *symbol;
	uint64_t offset, start, end;
	const char *binary;
	uint8_t binding, is_64_bit, is_kernel;
	uint32_t id_size;
	const uint8_t *id;
	uint8_t is_filtered;
	const char *comm;
	void *private;
};

struct {
	const struct place *(*ip)(void *), *(*addr)(void *);
	char **(*arguments)(void *, int *);
	int32_t (*anywhere)(void *, uint64_t, struct place *);
	const uint8_t *(*instruction)(void *, uint32_t *);
	const char *(*line)(void *, uint32_t *);
	uint32_t *(*attr)(void *);
	int32_t (*code)(void *, uint64_t, void *, uint32_t);
	void (*release)(void *, struct place *);
	void *reserved[119];
} perf_dlfilter_fns;
#define ask perf_dlfilter_fns

static long seen;

static void show_bytes(const uint8_t *bytes, int count)
{
	printf(" <");
	while (count-- > 0)
		printf("%02x", *bytes++);
	printf(">");
}

static void show(const struct place *at)
{
	if (!at)
		return;
	printf(" [%u %s+%x %lx %lx-%lx %s %d %d %d %d %s", at->size, at->symbol ?: "-", at->symbol_offset, at->offset,
	       at->start, at->end, at->binary ?: "-", at->binding, at->is_64_bit, at->is_kernel, !!at->is_filtered,
	       at->comm ?: "-");
	show_bytes(at->id, at->id_size);
	printf("]");
}

int start(void **data, void *context)
{
	int count;
	char **arguments = ask.arguments(context, &count);

	printf("start with %d\n", count);
	*data = count ? arguments[0] : "";
	return ask.ip(context) || !strcmp(*data, "refuse") ? -5 : 0;
}

int filter_event_early(void *data, const struct sample *sample, void *context)
{
	if (!strcmp(data, "lines"))
		return 0;
	return ++seen > 3 && !strcmp(data, "fail") ? -7 : seen % 7;
}

int filter_event(void *data, const struct sample *s, void *context)
{
	const struct place *ip = ask.ip(context);
	struct place next = { .size = sizeof next };
	uint32_t length, line;
	const uint8_t *instruction = ask.instruction(context, &length);
	const char *file;
	uint8_t code[4];

	printf("%u %s %lx %d/%d %lu %lx %lu %lu %lu/%lu %d %x %d %d %u", s->size, s->event, s->ip, s->pid, s->tid, s->time,
	       s->addr, s->id, s->period, s->instructions, s->cycles, s->cpu, s->flags, s->mode, s->names_addr,
	       *ask.attr(context));
	show_bytes(s->raw, s->raw_size);
	show_bytes((const uint8_t *)s->frames, s->frame_count * 8);
	show_bytes((const uint8_t *)s->branches, s->branch_count * 24);
	show(ip);
	show(ask.addr(context));
	if (!ask.anywhere(context, s->ip + 1, &next)) {
		show(&next);
		ask.release(context, &next);
	}
	show_bytes(instruction, length);
	show_bytes(code, ask.code(context, s->ip, code, sizeof code));
	if (!strcmp(data, "lines") && ip->symbol && !strcmp(ip->symbol, "even") && (file = ask.line(context, &line)))
		printf(" line %u of %s", line, strrchr(file, '/') + 1);
	printf("\n");
	return ip->symbol && !strcmp(ip->symbol, data);
}

int stop(void *data, void *context)
{
	printf("saw %ld\n", seen);
	return 0;
}

const char *filter_description(const char **details)
{
	*details = "one\ntwo";
	return "prints everything";
}
