/* What a client can ask of the controller: the arguments of each kind of request. */
#pragma once

#include "controller/abi/control.h"

enum arckfs_op {
	ARCKFS_OP_IDENTIFY = 1, /* start, or start afresh under new credentials */
	ARCKFS_OP_LEASE,
	ARCKFS_OP_JOIN,	     /* make two write leases settle as one */
	ARCKFS_OP_COMMIT,    /* settle one */
	ARCKFS_OP_SURRENDER, /* settle all, have open files adopted, return unused pages */
	ARCKFS_OP_GRANT,
	ARCKFS_OP_PRIVILEGED, /* a change that the verifier makes */
	ARCKFS_OP_SHARE,
	ARCKFS_OP_IMPORT,
	ARCKFS_OP_LOCK,
	ARCKFS_OP_LOOKUP, /* a name, in a directory that the client may search but not read */
	ARCKFS_OP_NAME,	  /* of a file that the client has a handle on, in such a directory */
	ARCKFS_OP_STATUS,
	ARCKFS_OP_MAP,
	ARCKFS_OP_SURVEY, /* who holds or waits for what */
	ARCKFS_OP_LOCATE, /* a path to a file, if the client could find it by listing directories */
	ARCKFS_OP_SYNC,
	ARCKFS_OP_CUT,
	ARCKFS_OP_RUN,	 /* keeps a running program and its file's writers apart */
	ARCKFS_OP_AHEAD, /* leases on the files that one directory page names */
};

/* What a call is about to need, of a regular file or of a directory. */
enum arckfs_need {
	ARCKFS_TO_SEARCH = 1, /* these three are the ARCKFS_MAY_* bits */
	ARCKFS_TO_WRITE_FILE = 2,
	ARCKFS_TO_READ_FILE = 4,
	ARCKFS_TO_LIST = 8,
	ARCKFS_TO_OWN = 16,
	ARCKFS_IF_DIRECTORY = 32, /* any other file gives ENOTDIR first */
};

struct arckfs_lease_request {
	struct arckfs_handle file; /* only the inode, when asking by name */
	uint64_t parent;	   /* by name: the directory's token, and where the record is */
	uint32_t page;
	uint32_t line;
	uint64_t join; /* the token of a write lease to join, or zero */
	uint32_t mode;
	uint16_t settled; /* to read a file that nobody is writing, not even the asker */
	uint16_t needs;	  /* enum arckfs_need */
};

enum {
	ARCKFS_MOST_AHEAD = 32,
	/* Once a client has this many slots, its oldest read leases make way for those taken ahead.
	 */
	ARCKFS_SLOTS_FOR_AHEAD = 16384,
};

enum arckfs_ahead_kind {
	ARCKFS_AHEAD_READS,
	ARCKFS_AHEAD_DIRECTORIES, /* the same, of only those */
	ARCKFS_AHEAD_CLAIMS,
	ARCKFS_AHEAD_PERMITS,
};

/* Asks for as many as can be had at once, with nobody disturbed, from that line on and round. */
struct arckfs_ahead_request {
	uint64_t parent; /* the directory's token */
	uint32_t page;
	uint32_t line;
	uint64_t join; /* for claims and permits, the token of a write lease */
	uint32_t kind;
};

/* Readies some pages of a regular file for mapping, and pins the whole file. */
struct arckfs_map_request {
	struct arckfs_handle file;
	struct arckfs_extent pages; /* numbered in the file */
	uint32_t kind;		    /* of pin */
	uint32_t pin;		    /* where to list it; or ARCKFS_MAX_PINS, for none yet */
	uint32_t fill_holes;
};

/* Whose stores through mappings are to move their files' times now. */
enum arckfs_sync_scope {
	ARCKFS_SYNC_DEAD, /* those that clients which have died made to this file */
	ARCKFS_SYNC_FILE,
	ARCKFS_SYNC_POOL, /* all, which are also made durable */
};

struct arckfs_sync_request {
	struct arckfs_handle file;
	uint32_t scope;
};

/* What a writer is about to do to the space of a mapped file. */
enum arckfs_cut_kind {
	ARCKFS_CUT_TRUNCATE, /* free those of the pages that then lie past the end */
	ARCKFS_CUT_PUNCH,    /* and those that then hold zeros */
	ARCKFS_CUT_CANCEL, /* for fallocate(): the file keeps the pages, whatever was cut before */
};

struct arckfs_cut_request {
	uint64_t token; /* of the write lease */
	uint32_t first; /* pages, numbered in the file */
	uint32_t end;
	uint32_t kind;
};

enum arckfs_grant_purpose {
	ARCKFS_TO_GROW,
	ARCKFS_TO_OVERWRITE, /* may use the reserve */
	ARCKFS_TO_LOG,	     /* one page; may use the reserve */
};

/* Where pages should lie, in a pool of several devices. */
enum {
	ARCKFS_ANYWHERE,
	ARCKFS_STRIPED, /* on each device in turn; `need` is zero, and there may be none */
	ARCKFS_ON_NODE, /* plus the number of a NUMA node */
	ARCKFS_STRIPE_PAGES = 512,
};

struct arckfs_grant_request {
	uint32_t purpose;
	uint32_t need; /* fewer may come in one reply, but ENOSPC means that there are fewer */
	uint32_t want;
	uint32_t placement;
	uint32_t is_optional; /* nonzero: no other client is to lose anything for these pages */
};

enum {
	ARCKFS_SET_MODE = 1,
	ARCKFS_SET_OWNER = 2, /* uid and gid, of which -1 leaves one as it is */
	ARCKFS_SET_ATIME = 4,
	ARCKFS_SET_MTIME = 8,
	ARCKFS_SET_TOUCH = 16, /* both times, to the present: write access is enough */
};

struct arckfs_attribute_change {
	uint32_t which;
	uint32_t mode;
	uint32_t uid;
	uint32_t gid;
	int64_t atime_ns;
	int64_t mtime_ns;
};

/* A name, and the inode that the client found under it, or zero. */
struct arckfs_place {
	struct arckfs_handle directory;
	uint32_t inode;
	uint8_t name_bytes;
	char name[ARCKFS_NAME_MAX];
};

enum arckfs_privileged_kind {
	ARCKFS_PRIV_SET = 1,	/* file, owner, change */
	ARCKFS_PRIV_LINK,	/* file, to */
	ARCKFS_PRIV_RMDIR,	/* from */
	ARCKFS_PRIV_MOVE,	/* a directory: from, to */
	ARCKFS_PRIV_EXCHANGE,	/* a directory at from; with the file at to, in another */
	ARCKFS_PRIV_FIRST_LINK, /* a regular file that has no name, to */
};

struct arckfs_privileged_op {
	uint32_t kind;
	uint64_t owner; /* the file's gid << 32 | uid, when the client checked the change */
	struct arckfs_handle file;
	struct arckfs_attribute_change change;
	struct arckfs_place from;
	struct arckfs_place to;
};

/*
 * A lookup gives the directory and the name, and gets the file. The reverse gives the file and,
 * unless it is one, its directory; it gets the name, and a handle with which to ask for the
 * directory's.
 */
struct arckfs_finding {
	struct arckfs_handle file;
	struct arckfs_place place;
};

struct arckfs_share_request {
	uint32_t open;	 /* the entry in the control area that is to list it */
	uint32_t number; /* to import, with contents.key; or zero for many */
	struct arckfs_share contents;
};

/* Each is answered with -ETXTBSY if what it looks for is there. */
enum arckfs_run_kind {
	ARCKFS_CHECK_NOT_RUNNING,
	ARCKFS_CHECK_NO_WRITERS,
	ARCKFS_DENY_WRITES, /* looks for writers, and then marks an open file's share */
};

struct arckfs_run_request {
	struct arckfs_handle file;
	uint32_t kind;
	/* To deny writes. If the open file has no share yet, it gets one as by ARCKFS_OP_SHARE. */
	struct arckfs_share_request share;
};

enum arckfs_lock_type {
	ARCKFS_UNLOCKED,
	ARCKFS_SHARED,
	ARCKFS_EXCLUSIVE
};

struct arckfs_lock_record {
	uint32_t share; /* its owner */
	uint32_t inode;
	uint64_t generation;
	int64_t first;
	int64_t last;
	/* For F_GETLK: -1 for an open file's lock. For any other the controller fills these in. */
	int32_t pid;
	uint32_t pid_space;
	uint8_t type;
	uint8_t whole_file; /* from flock(): these and record locks ignore each other */
};

struct arckfs_lock_request {
	struct arckfs_handle file;
	struct arckfs_lock_record lock;
	uint64_t key; /* of the share */
	uint16_t only_test;
	uint16_t waits;		 /* it is answered only once it has been granted, or has failed */
	uint16_t may_deadlock;	 /* -EDEADLK may be the answer, if it waits */
	uint16_t wants_lock_log; /* no note is being added to any, until the reply */
};

/*
 * A client gives `inode` and `from`, and gets the path's next bytes: its last, if fewer than fit.
 */
struct arckfs_location {
	uint32_t inode;
	uint32_t from;
	uint32_t count;
	char bytes[256];
};
