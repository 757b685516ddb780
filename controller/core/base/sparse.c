/* Arrays that are mostly unused. */
#include "controller/core/base/pool.h"

#define CHUNKS ((1 << 16) / SPARSE_CHUNK)

void *arckfs_sparse_at(struct sparse *array, uint32_t index, size_t bytes)
{
	void **chunk;

	if (!array->chunks)
		array->chunks = arckfs_must_alloc(CHUNKS * sizeof(*array->chunks));
	chunk = &array->chunks[index / SPARSE_CHUNK];
	if (!*chunk)
		*chunk = arckfs_must_alloc(SPARSE_CHUNK * bytes);
	return (char *)*chunk + index % SPARSE_CHUNK * bytes;
}

void arckfs_sparse_free(struct sparse *array)
{
	for (uint32_t i = 0; array->chunks && i < CHUNKS; i++)
		arckfs_free(array->chunks[i]);
	arckfs_free((void *)array->chunks);
	array->chunks = NULL;
}
