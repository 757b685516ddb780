/*
 * What a client keeps without a lease: snapshots, buffers, and the files that it has mapped.
 *
 * A client lists a snapshot's pages, makes a full fence, and checks that its read lease still lets
 * it. The core takes that away, makes a full fence, and only then reads the list. So a snapshot
 * costs no request, and holds only what its client could read.
 */
#include "controller/core/internal.h"

static uint32_t pins_listed(const struct client *client)
{
	return client->control ? arckfs_min(LOAD_ONCE(client->control->pins_used), ARCKFS_MAX_PINS)
			       : 0;
}

static struct arckfs_extent snapshot_in(uint64_t pin)
{
	return arckfs_pin_kind_of(pin) == ARCKFS_PIN_SNAPSHOT ? arckfs_pin_extent(pin)
							      : (struct arckfs_extent){0, 0};
}

/* Zero for a pin on pages. */
static uint32_t file_in(uint64_t pin)
{
	return arckfs_pin_kind_of(pin) >= ARCKFS_PIN_MAPPING ? arckfs_pin_extent(pin).first : 0;
}

static uint64_t listed_at(const struct client *client, uint32_t index)
{
	return LOAD_ONCE(client->control->pins[index]) & ~(ARCKFS_COPY_HELD | ARCKFS_COPY_WANTED);
}

static bool reach_mapped(struct arckfs_core *core, const struct client *client, uint32_t inode)
{
	enum arckfs_reach reach = ARCKFS_REACH_NONE;

	for (uint32_t i = 0; reach != ARCKFS_REACH_WRITE && i < client->pins_used; i++) {
		if (file_in(client->pins[i]) != inode)
			continue;
		if (arckfs_pin_kind_of(client->pins[i]) == ARCKFS_PIN_WRITABLE_MAPPING)
			reach = ARCKFS_REACH_WRITE;
		else if (arckfs_pin_kind_of(client->pins[i]) == ARCKFS_PIN_MAPPING)
			reach = ARCKFS_REACH_READ;
	}
	return arckfs_set_mapped(core->platform, client->number, inode, reach);
}

static void hold(struct arckfs_core *core, struct client *client, uint32_t index, uint64_t pin)
{
	const uint32_t old_file = file_in(client->pins[index]);

	if (client->pins[index] == pin)
		return;
	if (arckfs_pin_kind_of(client->pins[index]) == ARCKFS_PIN_WRITABLE_MAPPING)
		arckfs_expect_stores(core, old_file);
	client->pins[index] = pin;
	if (client->pins_used <= index)
		client->pins_used = index + 1;
	arckfs_set_pin(core->platform, client->number, index, snapshot_in(pin));
	if (file_in(pin))
		core->file_pins[file_in(pin) % core->bucket_count]++;
	if (old_file) {
		core->file_pins[old_file % core->bucket_count]--;
		reach_mapped(core, client, old_file);
	}
}

/* Lists the pin too. False if there is no memory. */
bool arckfs_hold_file(struct arckfs_core *core, struct client *client, uint32_t index, uint64_t pin)
{
	hold(core, client, index, pin & ~ARCKFS_COPY_HELD);
	if (!reach_mapped(core, client, file_in(pin))) {
		hold(core, client, index, 0);
		return false;
	}
	arckfs_set_bit(client->copies_held, index);
	STORE_ONCE(client->control->pins[index], pin);
	return true;
}

/* Lets go of those that are no longer listed. */
static void refresh(struct arckfs_core *core, struct client *client)
{
	const uint32_t listed = pins_listed(client);

	for (uint32_t i = 0; i < client->pins_used; i++)
		if (i >= listed || listed_at(client, i) != client->pins[i])
			hold(core, client, i, 0);
	while (client->pins_used && !client->pins[client->pins_used - 1])
		client->pins_used--;
}

/* It is dead. */
void arckfs_drop_pins(struct arckfs_core *core, struct client *client)
{
	refresh(core, client);
}

/* Finds the next pin on the file that is still listed, and lets go of those that are not. */
bool arckfs_next_file_pin(struct arckfs_core *core, uint32_t inode, struct pin_walk *walk)
{
	const uint32_t *pins = &core->file_pins[inode % core->bucket_count];

	for (; inode && *pins && walk->next_client < core->clients_used;
	     walk->next_client++, walk->next_index = 0) {
		struct client *client = core->clients[walk->next_client];

		if (client && client->pins_used)
			arckfs_may_block(core->platform);
		while (client && walk->next_index < client->pins_used) {
			const uint32_t i = walk->next_index++;

			if (file_in(client->pins[i]) != inode)
				continue;
			if (i >= pins_listed(client) || listed_at(client, i) != client->pins[i]) {
				hold(core, client, i, 0);
				continue;
			}
			walk->client = client;
			walk->index = i;
			walk->kind = arckfs_pin_kind_of(client->pins[i]);
			return true;
		}
	}
	return false;
}

static bool is_all_data(const struct arckfs_tables *tables, uint32_t inode,
			struct arckfs_extent pages)
{
	for (uint32_t i = 0; i < pages.count; i++)
		if (!arckfs_owns(tables, inode, ARCKFS_DATA, (uint64_t)pages.first + i))
			return false;
	return pages.count;
}

/* The lease has just stopped allowing snapshots. */
void arckfs_hold_snapshots(struct arckfs_core *core, const struct lease *lease)
{
	struct client *client = lease->client;

	arckfs_full_fence();
	for (uint32_t i = 0, listed = pins_listed(client); i < listed; i++) {
		const uint64_t pin = listed_at(client, i);

		if (pin != client->pins[i] &&
		    is_all_data(core->tables, lease->inode, snapshot_in(pin)))
			hold(core, client, i, pin);
	}
}

/* For a client that has outlived a controller. That one was hosted, so the client is believed. */
void arckfs_restore_pins(struct arckfs_core *core, struct client *client)
{
	for (uint32_t i = 0, listed = pins_listed(client); i < listed; i++) {
		const uint64_t pin = listed_at(client, i);
		const struct arckfs_extent pages = arckfs_pin_extent(pin);

		if ((uint64_t)pages.first + pages.count <= core->tables->end)
			hold(core, client, i, pin);
		arckfs_set_bit(client->copies_held, i);
	}
}

/* Calls visit() for each pin that is held. */
static void for_each_pin(struct arckfs_core *core,
			 void (*visit)(const struct arckfs_tables *, uint64_t, void *),
			 void *context)
{
	for (uint32_t number = 0; number < core->clients_used; number++) {
		struct client *client = core->clients[number];

		if (!client || !client->pins_used)
			continue;
		arckfs_may_block(core->platform);
		refresh(core, client);
		for (uint32_t i = 0; i < client->pins_used; i++)
			visit(core->tables, client->pins[i], context);
	}
}

struct search {
	uint32_t inode;
	uint32_t first;
	uint32_t end;
};

/* A run's pages were all one file's, and keep that owner when they are retired. */
static void cover_if_shared(const struct arckfs_tables *tables, uint64_t pin, void *context)
{
	const struct arckfs_extent pages = snapshot_in(pin);
	const uint32_t end = pages.first + pages.count;
	struct search *search = context;
	uint32_t page = pages.first;

	if (tables->owners[page].owner != search->inode)
		return;
	while (page < end && !arckfs_owns(tables, search->inode, ARCKFS_DATA, page))
		page++;
	if (page == end)
		return;
	search->first = arckfs_min(search->first, page);
	if (search->end < end)
		search->end = end;
}

/* Covers each page that both the file and a snapshot have. No lease on it allows a new one. */
struct arckfs_extent arckfs_snapshots_of(struct arckfs_core *core, uint32_t inode)
{
	struct search search = {inode, ~0U, 0};

	for_each_pin(core, cover_if_shared, &search);
	return (struct arckfs_extent){search.first, search.end ? search.end - search.first : 0};
}

static void mark_needed(const struct arckfs_tables *tables, uint64_t pin, void *bitmap)
{
	const struct arckfs_extent pages = snapshot_in(pin);
	const uint32_t inode = pages.count ? tables->owners[pages.first].owner : file_in(pin);
	const uint32_t end = pages.first + pages.count;
	uint64_t *words = bitmap;

	for (uint32_t page = pages.first; page < end; page = (page | 63) + 1)
		words[page / 64] |= ~0ULL >> (64 - arckfs_min(end - page, 64)) << page % 64;
	if (inode < tables->end)
		arckfs_set_bit(words, inode);
}

/* Sets the bit of each page that a snapshot has, and of each file that has any pin. */
void arckfs_mark_pinned(struct arckfs_core *core, uint64_t *kept)
{
	for_each_pin(core, mark_needed, kept);
}

static void mark_file(const struct arckfs_tables *tables, uint64_t pin, void *bitmap)
{
	if (file_in(pin) < tables->end)
		arckfs_set_bit(bitmap, file_in(pin));
}

/* Sets the bit of each file that is mapped, in the pool's pages or in a copy. */
void arckfs_mark_mapped(struct arckfs_core *core, uint64_t *mapped)
{
	for_each_pin(core, mark_file, mapped);
}

/* No thread of the client can list a buffer now. */
void arckfs_hold_buffers(struct arckfs_core *core, struct client *client)
{
	refresh(core, client);
	for (uint32_t i = 0, listed = pins_listed(client); i < listed; i++) {
		const uint64_t pin = listed_at(client, i);

		if (arckfs_pin_kind_of(pin) == ARCKFS_PIN_BUFFER)
			hold(core, client, i, pin);
	}
}

/* The held buffer that starts first, of those that end past `page`; or one past every page. */
struct arckfs_extent arckfs_next_buffer(const struct client *client, uint32_t page)
{
	struct arckfs_extent next = {~0U, 0};

	for (uint32_t i = 0; i < client->pins_used; i++) {
		const struct arckfs_extent pages = arckfs_pin_extent(client->pins[i]);

		if (arckfs_pin_kind_of(client->pins[i]) == ARCKFS_PIN_BUFFER &&
		    pages.first < next.first && (uint64_t)pages.first + pages.count > page)
			next = pages;
	}
	return next;
}
