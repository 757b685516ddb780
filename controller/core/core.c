/* Makes the core, and ends it. */
#include "controller/core/internal.h"

/* Leases show a file's link count, so they end with it; a writer's when it can be settled. */
static void end_stale_leases(void *listener, uint32_t inode)
{
	struct arckfs_core *core = listener;
	struct lease *lease = arckfs_first_lease(core, inode);

	while (lease) {
		struct lease *next = arckfs_next_lease(lease);

		if (lease->leader)
			arckfs_start_recall(core, lease->leader);
		else
			arckfs_drop_lease(core, lease);
		lease = next;
	}
}

struct arckfs_core *arckfs_core_create(struct arckfs_platform *platform,
				       struct arckfs_tables *tables, struct arckfs_sharing *sharing,
				       const struct arckfs_policy *policy)
{
	struct arckfs_core *core = arckfs_alloc(sizeof(*core));

	if (!core)
		return NULL;
	core->platform = platform;
	core->tables = tables;
	core->sharing = sharing;
	core->policy = *policy;
	core->bucket_count = arckfs_min(tables->end / 8, MAX_LEASE_BUCKETS);
	core->buckets = arckfs_alloc(core->bucket_count * sizeof(void *));
	core->file_pins = arckfs_alloc(core->bucket_count * sizeof(*core->file_pins));
	core->writers = arckfs_alloc(tables->lease_count * sizeof(void *));
	core->scratch = arckfs_alloc(tables->lease_count * sizeof(*core->scratch));
	core->records = arckfs_alloc((tables->lease_count + BATCH) * sizeof(*core->records));
	if (!core->buckets || !core->file_pins || !core->writers || !core->scratch ||
	    !core->records) {
		arckfs_core_destroy(core);
		return NULL;
	}
	tables->relinked = end_stale_leases;
	tables->listener = core;
	return core;
}

void arckfs_core_destroy(struct arckfs_core *core)
{
	while (core->clients_used)
		arckfs_release_client(core, core->clients[core->clients_used - 1]);
	while (core->stored_files) {
		struct stored_file *file = core->stored_files;

		core->stored_files = file->next;
		arckfs_free(file);
	}
	core->tables->relinked = NULL;
	arckfs_free(core->records);
	arckfs_free(core->scratch);
	arckfs_free((void *)core->writers);
	arckfs_free(core->file_pins);
	arckfs_free((void *)core->buckets);
	arckfs_free(core);
}

void arckfs_core_set_term(struct arckfs_core *core, uint64_t term_ns)
{
	core->policy.term_ns = term_ns;
}
