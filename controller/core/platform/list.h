/* Doubly linked lists. Zeros are an empty list, and a node that is in none. */
#pragma once

#include "corestate/format/format.h"

struct arckfs_list {
	struct arckfs_item *first;
	struct arckfs_item *last;
};

struct arckfs_item {
	struct arckfs_item *next;
	struct arckfs_item *previous;
	struct arckfs_list *list; /* that it is in */
};

#ifndef __cplusplus

static inline void *arckfs_holder_of(const void *member, size_t offset)
{
	return member ? (char *)member - offset : NULL;
}

/* The struct of that type which has this member; null for null. */
#define CONTAINER(pointer, type, member)                                                           \
	((struct type *)arckfs_holder_of(pointer, __builtin_offsetof(struct type, member)))

/* Visits the items from `start` on. The body may take out the one that it visits, and no other. */
#define for_each_from(each, start, type, member)                                                   \
	for (struct type *each = CONTAINER(start, type, member), *each##_next;                     \
	     each && (each##_next = CONTAINER(each->member.next, type, member), true);             \
	     each = each##_next)
#define for_each_in(each, in, type, member) for_each_from(each, (in)->first, type, member)

/* Takes the node out of whichever list it is in, if any. */
static inline void arckfs_unlink(struct arckfs_item *node)
{
	if (!node->list)
		return;
	*(node->previous ? &node->previous->next : &node->list->first) = node->next;
	*(node->next ? &node->next->previous : &node->list->last) = node->previous;
	*node = (struct arckfs_item){0};
}

/* Puts a node that is in no list before `next`; or last, if that is null. */
static inline void arckfs_insert(struct arckfs_list *list, struct arckfs_item *node,
				 struct arckfs_item *next)
{
	*node = (struct arckfs_item){next, next ? next->previous : list->last, list};
	*(node->previous ? &node->previous->next : &list->first) = node;
	*(next ? &next->previous : &list->last) = node;
}

/* Moves the node to the end of the list, from wherever it is. */
static inline void arckfs_append(struct arckfs_list *list, struct arckfs_item *node)
{
	arckfs_unlink(node);
	arckfs_insert(list, node, NULL);
}

#endif
