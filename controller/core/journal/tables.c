#include "controller/core/journal/tables.h"

/* The compiler's builtin would call into a library that the kernel lacks. */
static uint32_t count_bits(uint64_t word)
{
	word -= word >> 1 & 0x5555555555555555;
	word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
	return ((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

void arckfs_tables_locate(struct arckfs_tables *tables, struct arckfs_medium *medium, void *base,
			  const struct arckfs_geometry *geometry)
{
	__builtin_memset(tables, 0, sizeof(*tables));
	tables->medium = medium;
	tables->geometry = *geometry;
	tables->base = base;
	for (uint32_t region = 0; region < ARCKFS_MAX_REGIONS; region++) {
		tables->origins[region] = base;
		tables->nodes[region] = -1;
	}
	tables->usable = tables->cursor = ARCKFS_FIRST_USABLE;
	tables->end = geometry->state;
	tables->root = geometry->root;
	tables->lease_count = geometry->lease_count;
	tables->client_count = geometry->client_count;
	tables->backlog_capacity = (uint64_t)geometry->backlog_pages * ARCKFS_PAGE_BYTES /
				   sizeof(struct arckfs_journal_record);
	tables->state = (void *)arckfs_page(tables, geometry->state);
	tables->clients = (void *)arckfs_page(tables, geometry->clients);
	tables->leases = (void *)arckfs_page(tables, geometry->leases);
	tables->journal = (void *)arckfs_page(tables, geometry->journal);
	tables->backlog = (void *)arckfs_page(tables, geometry->backlog);
	tables->owners = (void *)arckfs_page(tables, geometry->owners);
	tables->inodes = (void *)arckfs_page(tables, geometry->inodes);
	for (uint32_t map = 0; map < ARCKFS_BITMAPS; map++)
		tables->bitmaps[map] = (void *)arckfs_page(
			tables, geometry->bitmaps + map * geometry->bitmap_pages);
}

int arckfs_tables_open(struct arckfs_tables *tables, struct arckfs_medium *medium, void *base,
		       const struct arckfs_geometry *geometry)
{
	arckfs_tables_locate(tables, medium, base, geometry);
	return arckfs_tables_recover(tables);
}

uint32_t arckfs_count_bits(const uint64_t *bitmap, uint32_t from, uint32_t to)
{
	uint32_t count = 0;

	for (uint32_t word = from / 64; word < to / 64; word++)
		count += count_bits(bitmap[word]);
	return count;
}

void arckfs_tables_count(struct arckfs_tables *tables)
{
	for (uint32_t map = 0; map < ARCKFS_BITMAPS; map++)
		tables->set_bits[map] =
			arckfs_count_bits(tables->bitmaps[map], tables->usable, tables->end);
	tables->discarded = 0;
	tables->discarded_from = tables->usable;
	tables->discarded_to = tables->end;
	for (uint32_t page = tables->usable; tables->set_bits[ARCKFS_MAP_ORPHAN]; page++) {
		page = arckfs_next_bit(tables, ARCKFS_MAP_ORPHAN, page, true);
		if (page == tables->end)
			break;
		tables->discarded += arckfs_is_discarded(tables, page);
	}
}

uint32_t arckfs_next_bit(const struct arckfs_tables *tables, enum arckfs_bitmap map, uint32_t from,
			 bool value)
{
	for (; from < tables->end; from = (from | 63) + 1) {
		uint64_t word = tables->bitmaps[map][from / 64];

		word = (value ? word : ~word) >> from % 64;
		if (word)
			return from + __builtin_ctzll(word);
	}
	return tables->end;
}

static uint32_t next_free(const struct arckfs_tables *tables, uint32_t from)
{
	for (; from < tables->end; from = (from | 63) + 1) {
		const uint64_t free = ~arckfs_taken_around(tables, from) >> from % 64;

		if (free)
			return from + __builtin_ctzll(free);
	}
	return tables->end;
}

struct arckfs_extent arckfs_find_free(struct arckfs_tables *tables, uint32_t want)
{
	struct arckfs_extent found = {.first = next_free(tables, tables->cursor)};

	if (found.first == tables->end)
		found.first = next_free(tables, tables->usable);
	while (found.count < want && found.first + found.count < tables->end &&
	       !arckfs_is_taken(tables, found.first + found.count))
		found.count++;
	tables->cursor = found.first + found.count;
	return found;
}

bool arckfs_has_free(struct arckfs_tables *tables, uint32_t pages)
{
	const uint32_t cursor = tables->cursor;
	uint32_t confirmed = 0;

	while (confirmed < pages && pages <= arckfs_zeroed_pages(tables)) {
		const uint32_t page = arckfs_find_free(tables, 1).first;
		uint64_t *word = &tables->bitmaps[ARCKFS_MAP_USED][page / 64];

		if (page == tables->end)
			break;
		if (tables->owners[page].role == ARCKFS_FREE) {
			confirmed++;
			continue;
		}
		/* If this does not reach the medium, it will be done again. */
		arckfs_medium_put_word(tables->medium, word, *word | 1ULL << page % 64);
		tables->set_bits[ARCKFS_MAP_USED]++;
	}
	tables->cursor = cursor;
	return confirmed == pages;
}

void arckfs_store_records(const struct arckfs_tables *tables, struct arckfs_journal_record *out,
			  const void *to, const void *from, size_t bytes)
{
	for (size_t done = 0; done < bytes; done += sizeof(out->value), out++) {
		uint64_t offset = (const char *)to - tables->base + done;

		*out = (struct arckfs_journal_record){
			.action = ARCKFS_DO_STORE,
			.count = offset % ARCKFS_PAGE_BYTES,
			.page = offset / ARCKFS_PAGE_BYTES,
		};
		__builtin_memcpy(&out->value, (const char *)from + done, sizeof(out->value));
	}
}

bool arckfs_survey_region(const struct arckfs_tables *tables, uint32_t region,
			  struct arckfs_fact *fact)
{
	uint32_t start, end;

	if (region >= tables->geometry.region_count)
		return false;
	end = arckfs_min(tables->geometry.regions[region].end, tables->end);
	start = region ? arckfs_min(arckfs_region_start(&tables->geometry, region), end)
		       : tables->usable;
	fact->region.pages = end - start;
	fact->region.free_pages =
		end - start - arckfs_count_bits(tables->bitmaps[ARCKFS_MAP_USED], start, end);
	if (tables->geometry.region_count == 1)
		fact->region.free_pages += tables->discarded;
	return true;
}

bool arckfs_survey_rollback(const struct arckfs_tables *tables, uint32_t age,
			    struct arckfs_fact *fact)
{
	const struct arckfs_rollback_record record = *arckfs_rollback_of_age(tables->state, age);
	const struct arckfs_inode_record *file = arckfs_inode(tables, record.adopted);

	if (age >= ARCKFS_RECENT_ROLLBACKS || age >= tables->state->rollbacks)
		return false;
	fact->who = (struct arckfs_process){record.pid, 0, record.uid};
	fact->inode = record.inode;
	fact->rollback.time_ns = record.time_ns;
	fact->rollback.rule = record.rule;
	fact->rollback.adopted = file && file->generation == record.generation ? record.adopted : 0;
	return true;
}
