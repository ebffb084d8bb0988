/* Decodes a trace with Intel's libipt.
 * Arguments: `path` or `count`, the trace, and then the start, length, offset and file of each mapping.
 * `path` prints the address of every instruction. `count` uses the block decoder, and prints how many there were. */
#include <fcntl.h>
#include <intel-pt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

static int check(int status)
{
	if (status < 0 && status != -pte_eos) {
		fprintf(stderr, "libipt: %s\n", pt_errstr(pt_errcode(status)));
		exit(1);
	}
	return status;
}

static void print_path(const struct pt_config *config, struct pt_image *image)
{
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(config);
	struct pt_event event;
	struct pt_insn insn;
	check(pt_insn_set_image(decoder, image));
	for (int status = check(pt_insn_sync_forward(decoder)); status >= 0;) {
		if (status & pts_event_pending)
			status = check(pt_insn_event(decoder, &event, sizeof event));
		else if ((status = check(pt_insn_next(decoder, &insn, sizeof insn))) >= 0)
			printf("%llx\n", (unsigned long long)insn.ip);
	}
}

static void print_count(const struct pt_config *config, struct pt_image *image)
{
	struct pt_block_decoder *decoder = pt_blk_alloc_decoder(config);
	unsigned long long count = 0;
	struct pt_event event;
	struct pt_block block;
	check(pt_blk_set_image(decoder, image));
	for (int status = check(pt_blk_sync_forward(decoder)); status >= 0;) {
		if (status & pts_event_pending)
			status = check(pt_blk_event(decoder, &event, sizeof event));
		else if ((status = check(pt_blk_next(decoder, &block, sizeof block))) >= 0)
			count += block.ninsn;
	}
	printf("%llu\n", count);
}

int main(int count, char **arguments)
{
	struct pt_config config;
	struct stat file;
	int trace = count > 2 ? open(arguments[2], O_RDONLY) : -1;
	if (fstat(trace, &file))
		return 2;
	pt_config_init(&config);
	config.begin = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, trace, 0);
	config.end = config.begin + file.st_size;
	config.mtc_freq = 3;
	config.nom_freq = 24;
	config.cpuid_0x15_eax = 2;
	config.cpuid_0x15_ebx = 200;

	/* Without the cache a section is unmapped, and its decoded blocks are dropped, whenever another is entered. */
	struct pt_image_section_cache *cache = pt_iscache_alloc(NULL);
	struct pt_image *image = pt_image_alloc(NULL);
	check(pt_iscache_set_limit(cache, 1ull << 32));
	for (char **next = arguments + 3; next + 4 <= arguments + count; next += 4) {
		uint64_t start = strtoull(next[0], NULL, 0), size = strtoull(next[1], NULL, 0);
		int section = check(pt_iscache_add_file(cache, next[3], strtoull(next[2], NULL, 0), size, start));
		check(pt_image_add_cached(image, cache, section, NULL));
	}
	(strcmp(arguments[1], "path") ? print_count : print_path)(&config, image);
	return 0;
}
