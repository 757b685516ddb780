/*
 * Accepts pins, lets go of them, and says what they cover.
 *
 * A client lists a snapshot's pages, makes a full fence, and checks that its read lease still lets
 * it. The core takes that away, makes a full fence, and only then reads the list. So a snapshot
 * costs no request, and holds only what its client could read.
 */
#include "controller/core/pins/pins.h"

#define PINS_AT_A_LOOK 1024

static uint32_t pins_listed(const struct client *client)
{
	return client->control ? arckfs_min(LOAD_ONCE(client->control->pins_used), ARCKFS_MAX_PINS)
			       : 0;
}

/* The pages of a snapshot's pin; none for any other. */
static struct arckfs_extent snapshot_in(uint64_t pin)
{
	return arckfs_pin_kind_of(pin) == ARCKFS_PIN_SNAPSHOT ? arckfs_pin_extent(pin)
							      : (struct arckfs_extent){0, 0};
}

/* The file that a pin is on; zero for a pin on pages. */
static uint32_t file_in(uint64_t pin)
{
	return arckfs_pin_kind_of(pin) >= ARCKFS_PIN_VIEW ? arckfs_pin_extent(pin).first : 0;
}

static uint64_t listed_at(const struct client *client, uint32_t index)
{
	return LOAD_ONCE(client->control->pins[index]) & ~(ARCKFS_COPY_HELD | ARCKFS_COPY_WANTED);
}

/* Lets the client reach the file as far as its mappings of it do. */
static void reach_mapped(const struct client *client, uint32_t inode)
{
	const struct pin_list *list = client->pins;
	enum arckfs_reach reach = ARCKFS_REACH_NONE;

	for (uint32_t i = 0; reach != ARCKFS_REACH_WRITE && i < list->used; i++) {
		if (file_in(list->held[i]) != inode)
			continue;
		if (arckfs_pin_kind_of(list->held[i]) == ARCKFS_PIN_WRITABLE_MAPPING)
			reach = ARCKFS_REACH_WRITE;
		else if (1 << arckfs_pin_kind_of(list->held[i]) & PINS_MAPPINGS)
			reach = ARCKFS_REACH_READ;
	}
	arckfs_set_mapped(client->pool->platform, client->number, inode, reach);
}

static uint64_t held_at(const struct client *client, uint32_t index)
{
	return index < client->pins->used ? client->pins->held[index] : 0;
}

/* Makes the list reach that index. */
static void lengthen(struct pins *pins, struct pin_list *list, uint32_t index)
{
	if (index >= list->room) {
		const uint32_t room = arckfs_min(2 * index + 8, ARCKFS_MAX_PINS);
		uint64_t *held = arckfs_must_alloc(room * sizeof(*held));

		for (uint32_t i = 0; i < list->used; i++)
			held[i] = list->held[i];
		arckfs_free(list->held);
		list->held = held;
		list->room = room;
	}
	if (!list->among_holders.list)
		arckfs_append(&pins->holders, &list->among_holders);
	if (list->used <= index)
		list->used = index + 1;
}

/* The file that a pin keeps: a snapshot's pages were all one file's. */
static uint32_t file_kept_by(const struct arckfs_tables *tables, uint64_t pin)
{
	const struct arckfs_extent pages = snapshot_in(pin);

	return pages.count ? tables->owners[pages.first].owner : file_in(pin);
}

/* Holds `pin`, which may be zero, in place of whatever the client had at that index. */
static void hold(struct pins *pins, struct client *client, uint32_t index, uint64_t pin)
{
	const uint64_t old = held_at(client, index);

	if (old == pin)
		return;
	if (arckfs_pin_kind_of(old) == ARCKFS_PIN_WRITABLE_MAPPING)
		arckfs_expect_stores(pins, file_in(old));
	lengthen(pins, client->pins, index);
	client->pins->held[index] = pin;
	arckfs_set_pin(pins->pool->platform, client->number, index, snapshot_in(pin));
	if (file_in(pin))
		pins->on_files[file_in(pin) % pins->bucket_count]++;
	if (file_in(old)) {
		pins->on_files[file_in(old) % pins->bucket_count]--;
		reach_mapped(client, file_in(old));
	}
	if (old)
		arckfs_reconsider(pins->pool, file_kept_by(pins->pool->tables, old));
}

void arckfs_hold_file(struct pins *pins, struct client *client, uint32_t index, uint32_t kind,
		      uint32_t inode)
{
	const uint64_t pin = arckfs_pin_word(kind, (struct arckfs_extent){inode, 0});

	hold(pins, client, index, pin);
	reach_mapped(client, inode);
	arckfs_set_bit(client->pins->copies_held, index);
	STORE_ONCE(client->control->pins[index],
		   1 << kind & PINS_COPIES ? pin | ARCKFS_COPY_HELD : pin);
}

/* Lets go of the pin at that index unless the client still lists it. Returns whether it does. */
static bool keep_if_listed(struct pins *pins, struct client *client, uint32_t index)
{
	if (index < pins_listed(client) && listed_at(client, index) == client->pins->held[index])
		return true;
	hold(pins, client, index, 0);
	return false;
}

void arckfs_refresh_pins(struct pins *pins, struct client *client)
{
	for (uint32_t i = 0; i < client->pins->used; i++)
		keep_if_listed(pins, client, i);
	while (client->pins->used && !client->pins->held[client->pins->used - 1])
		client->pins->used--;
	if (!client->pins->used)
		arckfs_unlink(&client->pins->among_holders);
}

void arckfs_look_at_pins(struct pins *pins, bool all)
{
	const struct arckfs_item *last = pins->holders.last;

	for (uint32_t seen = 0; last && (all || seen < PINS_AT_A_LOOK);) {
		struct pin_list *list = CONTAINER(pins->holders.first, pin_list, among_holders);

		if (&list->among_holders == last)
			last = NULL;
		seen += list->used + SPARSE_CHUNK;
		arckfs_append(&pins->holders, &list->among_holders);
		arckfs_refresh_pins(pins, list->client);
		arckfs_may_block(pins->pool->platform);
	}
}

bool arckfs_next_pin(struct pins *pins, struct pin_walk *walk)
{
	const uint32_t *in_bucket = &pins->on_files[walk->inode % pins->bucket_count];

	for_each_from(list, walk->client ? &walk->client->pins->among_holders : pins->holders.first,
		      pin_list, among_holders) {
		if (!walk->inode || !*in_bucket)
			break;
		if (walk->client != list->client)
			walk->next_index = 0;
		walk->client = list->client;
		arckfs_may_block(pins->pool->platform);
		while (walk->next_index < list->used) {
			const uint64_t pin = list->held[walk->next_index];

			walk->index = walk->next_index++;
			if (file_in(pin) == walk->inode &&
			    keep_if_listed(pins, list->client, walk->index) &&
			    1 << arckfs_pin_kind_of(pin) & walk->kinds)
				return true;
		}
	}
	return false;
}

bool arckfs_is_mapped(struct pins *pins, uint32_t inode)
{
	return arckfs_next_pin(pins, &(struct pin_walk){.inode = inode, .kinds = PINS_MAPPINGS}) ||
	       arckfs_is_held(pins->pool, inode, ARCKFS_KEEPS_PAGES);
}

bool arckfs_is_mapped_writable(struct pins *pins, uint32_t inode, const struct client *except)
{
	struct pin_walk pin = {.inode = inode, .kinds = PINS_MAPPINGS & PINS_WRITABLE};

	while (arckfs_next_pin(pins, &pin))
		if (pin.client != except)
			return true;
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

void arckfs_hold_snapshots(struct pins *pins, struct client *client, uint32_t inode)
{
	arckfs_full_fence();
	for (uint32_t i = 0, listed = pins_listed(client); i < listed; i++) {
		const uint64_t pin = listed_at(client, i);

		if (pin != held_at(client, i) &&
		    is_all_data(pins->pool->tables, inode, snapshot_in(pin)))
			hold(pins, client, i, pin);
	}
}

void arckfs_hold_buffers(struct pins *pins, struct client *client)
{
	arckfs_refresh_pins(pins, client);
	for (uint32_t i = 0, listed = pins_listed(client); i < listed; i++) {
		const uint64_t pin = listed_at(client, i);

		if (arckfs_pin_kind_of(pin) == ARCKFS_PIN_BUFFER)
			hold(pins, client, i, pin);
	}
}

void arckfs_restore_pins(struct pins *pins, struct client *client)
{
	for (uint32_t i = 0, listed = pins_listed(client); i < listed; i++) {
		const uint64_t pin = listed_at(client, i);
		const struct arckfs_extent pages = arckfs_pin_extent(pin);

		if ((uint64_t)pages.first + pages.count <= pins->pool->tables->end)
			hold(pins, client, i, pin);
		arckfs_set_bit(client->pins->copies_held, i);
	}
}

struct arckfs_extent arckfs_next_buffer(const struct client *client, uint32_t page)
{
	struct arckfs_extent next = {~0U, 0};

	for (uint32_t i = 0; i < client->pins->used; i++) {
		const struct arckfs_extent pages = arckfs_pin_extent(client->pins->held[i]);

		if (arckfs_pin_kind_of(client->pins->held[i]) == ARCKFS_PIN_BUFFER &&
		    pages.first < next.first && (uint64_t)pages.first + pages.count > page)
			next = pages;
	}
	return next;
}

/* Refreshes a client's pins for a look at all of them, and returns how many entries there are. */
static uint32_t pins_to_visit(struct pins *pins, struct client *client)
{
	arckfs_may_block(pins->pool->platform);
	arckfs_refresh_pins(pins, client);
	return client->pins->used;
}

/* A snapshot's pages were all one file's, and keep that owner when they are retired. */
struct arckfs_extent arckfs_snapshots_of(struct pins *pins, uint32_t inode)
{
	const struct arckfs_tables *tables = pins->pool->tables;
	uint32_t from = ~0U;
	uint32_t to = 0;

	for_each_in(list, &pins->holders, pin_list, among_holders) {
		for (uint32_t i = pins_to_visit(pins, list->client); i--;) {
			const struct arckfs_extent pages = snapshot_in(list->held[i]);
			const uint32_t end = pages.first + pages.count;
			uint32_t page =
				tables->owners[pages.first].owner == inode ? pages.first : end;

			while (page < end && !arckfs_owns(tables, inode, ARCKFS_DATA, page))
				page++;
			if (page == end)
				continue;
			from = arckfs_min(from, page);
			to = to < end ? end : to;
		}
	}
	return (struct arckfs_extent){from, to ? to - from : 0};
}

static void mark_pin(const struct pool *pool, uint64_t pin, struct arckfs_extent within,
		     uint64_t *snapshots)
{
	struct leftover *leftover = arckfs_leftover_of(pool, file_kept_by(pool->tables, pin));
	const struct arckfs_extent pages = snapshot_in(pin);

	if (!leftover || !leftover->in_sweep)
		return;
	leftover->is_kept = true;
	leftover->is_mapped |= file_in(pin) != 0;
	for (uint32_t i = 0; leftover->retired_to && i < pages.count; i++)
		if (pages.first + i - within.first < within.count)
			arckfs_set_bit(snapshots, pages.first + i - within.first);
}

void arckfs_mark_pinned(struct pins *pins, struct arckfs_extent pages, uint64_t *snapshots)
{
	for_each_in(list, &pins->holders, pin_list, among_holders)
		for (uint32_t i = pins_to_visit(pins, list->client); i--;)
			mark_pin(pins->pool, list->held[i], pages, snapshots);
}
