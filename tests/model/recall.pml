/*
 * Announce, recall and death, on a processor that buffers stores as x86 does.
 *
 * Two clients share two files. The first has two threads and may be killed at any step; the second
 * has one. The inlines follow functions in controller/core/ and libfs/client/, mostly by name.
 * Spin checks that:
 *
 *   one_writer       no thread changes a file that another client is changing, or has changed
 *                    since it was verified;
 *   verifier_alone   no set is settled while a thread is changing it, has a store to it in its
 *                    buffer, or died changing it and has not had its log replayed;
 *   read_was_clean   a read that passes validation saw nothing of another client's write, nor of
 *                    the verifier's;
 *   no deadlock      every living thread finishes, or Spin reports an invalid end state.
 *
 * Left out: priority holds, slices and seniority, which only delay a request, whereas here all are
 * served in any order; claims; a restart of the controller. The verifier's jobs are done on the
 * spot, and what a client's chore does is done by requests, or by reap(). queues.pml has jobs, chores
 * and wake-ups, and groups.pml has trust groups. Only the mixes of calls at the end of this file are
 * explored, more of them with LONG, and each call retries a bounded number of times, so nothing is
 * shown about starvation.
 *
 * Each of these switches breaks the protocol, and check.sh expects Spin to notice:
 * NO_ANNOUNCE_FENCE, NO_RECALL_FENCE, NO_SURRENDER_FENCE, NO_VALIDATION, NO_REPLAY,
 * ASK_WHILE_ANNOUNCED.
 */

#define CLIENTS 2
#define THREADS 3
#define FILES 2
#define MORTAL 0
#define CONTROLLER THREADS /* as the number of a processor */

#define CLIENT_OF(thread) ((thread) / 2)
#define BIT(n) (1 << (n))
#define BOTH_FILES 3

/* ---- Shared memory ---- */

#define ANNOUNCED(thread) (thread) /* 1 + a file, whose lease always has the same slot; or zero */
#define GRANT(client) (THREADS + (client))
#define SLOT(client, file) (THREADS + CLIENTS + LEASE(client, file))
#define DATA(file) (THREADS + CLIENTS + CLIENTS * FILES + (file)) /* 1 + its writer; 0: verified */
#define LEASE(client, file) ((client) * FILES + (file))

#define READ 1
#define WRITE 3
#define WORD(serial, set, mode) ((serial) << 3 | (set) << 2 | (mode))
#define SET_OF(word) ((word) >> 2 & 1)
#define HONOURED(word, token) ((word) >> 3 == (token) -> ((word) & 3) : 0)

byte memory[DATA(FILES)];

/* No processor loads a word that it may have in its own buffer, so there is no forwarding. */
chan buffer[THREADS + 1] = [4] of { byte, byte };

/* ---- What the checks need to know. The protocol reads none of it. ---- */

byte changing[THREADS]; /* a set of files */
byte reading[THREADS];  /* the same */
bool disturbed[THREADS];

/* ---- Requests. Posting and answering are locked instructions, and so full fences. ---- */

mtype = { Lease, JoinedLease, Commit, Surrender, MakeRoom, AwaitGrant, Idle, Read, Write, Rename };

typedef Mailbox {
	mtype op; /* zero once answered */
	byte inode;
	byte mode;
	byte token; /* to join or commit; in the reply, the lease's, or zero */
};
Mailbox mailbox[THREADS];

/*
 * The threads whose requests are asleep. Here they are all woken whenever an announcement ends, a
 * set settles, a request is answered or a thread dies. The controller wakes only those concerned.
 */
byte stuck;

bool may_be_killed, killed;
byte running = 2; /* threads of the mortal client; it is seen to be dead when none is left */
#define DEAD(client) ((client) == MORTAL && running == 0)

/* ---- The processor ---- */

hidden byte address, value, each;
hidden byte one_writer, verifier_alone, read_was_clean; /* so that Spin names what failed */

inline store(processor, to, what)
{
	buffer[processor]!to, what
}

inline full_fence(processor)
{
	len(buffer[processor]) == 0
}

inline drain_one(processor)
{
	buffer[processor]?address, value;
	memory[address] = value;
	for (each : 0 .. THREADS - 1) {
		if
		:: address >= DATA(0) && reading[each] == BIT(address - DATA(0)) &&
		   (processor == CONTROLLER || CLIENT_OF(processor) != CLIENT_OF(each)) ->
			disturbed[each] = true
		:: address == ANNOUNCED(each) && value == 0 ->
			stuck = 0
		:: else
		fi
	}
	skip /* a loop may not be the last statement of a d_step */
}

active proctype Memory()
{
end:	do
	:: d_step { len(buffer[0]) > 0 -> drain_one(0) }
	:: d_step { len(buffer[1]) > 0 -> drain_one(1) }
	:: d_step { len(buffer[2]) > 0 -> drain_one(2) }
	:: d_step { len(buffer[CONTROLLER]) > 0 -> drain_one(CONTROLLER) }
	od
}

/* ---- The controller: leases/set.c, leases/issue.c and clients/ ---- */

byte held[CLIENTS * FILES]; /* a lease's mode, or zero */
byte serial[CLIENTS * FILES];
byte last_serial[CLIENTS];
byte recalled[CLIENTS]; /* a set of files */
bool joined[CLIENTS];   /* its two write leases are one set */
bool surrendering[CLIENTS];
bool reaped;

#define REQUEST mailbox[serving]
#define ASKER CLIENT_OF(serving)
#define RIVAL (1 - ASKER)
#define SET(client, file) (joined[client] -> BOTH_FILES : BIT(file))
#define IS_LIVE(client, file) (held[LEASE(client, file)] && !(recalled[client] & BIT(file)))
#define IS_LIVE_WRITER(client, file, token) \
	(IS_LIVE(client, file) && held[LEASE(client, file)] == WRITE && \
	 serial[LEASE(client, file)] == (token))
#define WRITTEN_BY(client) \
	((held[LEASE(client, 0)] == WRITE) | (held[LEASE(client, 1)] == WRITE) << 1)
#define STORE_BUFFERED(thread, files) \
	(((files) & 1) && buffer[thread]??[eval(DATA(0)), _] || \
	 ((files) & 2) && buffer[thread]??[eval(DATA(1)), _])

inline publish(client, file)
{
	store(CONTROLLER, SLOT(client, file),
	      WORD(serial[LEASE(client, file)], (joined[client] -> 0 : file),
		   held[LEASE(client, file)]))
}

inline forget_lease(client, file)
{
	held[LEASE(client, file)] = 0;
	serial[LEASE(client, file)] = 0
}

inline start_recall(client, files)
{
	if
	:: (files & ~recalled[client]) != 0 ->
		recalled[client] = recalled[client] | files;
		for (member : 0 .. FILES - 1) {
			if
			:: files & BIT(member) -> store(CONTROLLER, SLOT(client, member), 0)
			:: else
			fi
		}
		member = 0;
#ifndef NO_RECALL_FENCE
		full_fence(CONTROLLER)
#endif
	:: else
	fi
}

/* The verifier stores too, as it folds or rolls back. */
inline settle(client, files)
{
	d_step {
		for (each : 0 .. THREADS - 1) {
			verifier_alone = !(changing[each] & files) && !STORE_BUFFERED(each, files);
			assert(verifier_alone)
		}
		recalled[client] = recalled[client] & ~files;
		joined[client] = false;
		stuck = 0
	}
	for (member : 0 .. FILES - 1) {
		if
		:: files & BIT(member) ->
			store(CONTROLLER, DATA(member), 0);
			forget_lease(client, member)
		:: else
		fi
	}
	member = 0
}

/* arckfs_announced(), which sets `wait` here. Each load is a step of its own. */
inline await(client, files)
{
	wait = (BIT(memory[ANNOUNCED(2 * client)]) >> 1 & files) != 0;
	atomic {
		if
		:: !wait && 2 * client + 1 < THREADS ->
			wait = (BIT(memory[ANNOUNCED(2 * client + 1)]) >> 1 & files) != 0
		:: else
		fi;
		died_in_the_way = wait && client != ASKER && DEAD(client)
	}
}

inline recall(client, file)
{
	if
	:: atomic {
		held[LEASE(client, file)] == READ ->
		forget_lease(client, file);
		store(CONTROLLER, SLOT(client, file), 0);
		full_fence(CONTROLLER)
	}
	:: atomic {
		held[LEASE(client, file)] == WRITE ->
		set = SET(client, file);
		start_recall(client, set)
	}
		await(client, set);
		atomic {
			if
			:: !wait -> settle(client, set)
			:: else
			fi;
			set = 0
		}
	fi
}

/* Nothing is awaited after these recalls: the grant's slot has stopped every change already. */
inline surrender(client)
{
	atomic {
		if
		:: !surrendering[client] ->
			surrendering[client] = true;
			store(CONTROLLER, GRANT(client), 0)
		:: else
		fi;
#ifndef NO_SURRENDER_FENCE
		full_fence(CONTROLLER)
#endif
	}
	await(client, BOTH_FILES);
	atomic {
		if
		:: !wait ->
			set = WRITTEN_BY(client);
			start_recall(client, set);
			settle(client, set);
			set = 0;
			surrendering[client] = false;
			store(CONTROLLER, GRANT(client), 1)
		:: else
		fi
	}
}

inline reap()
{
#ifndef NO_REPLAY
	changing[0] = 0; /* their logs are replayed */
	changing[1] = 0;
#endif
	set = WRITTEN_BY(MORTAL);
	settle(MORTAL, set);
	set = 0;
	forget_lease(MORTAL, 0);
	forget_lease(MORTAL, 1);
	mailbox[0].op = 0;
	mailbox[1].op = 0;
	reaped = true
}

#define WANTED LEASE(ASKER, REQUEST.inode)
#define CAN_JOIN (REQUEST.op == Lease || IS_LIVE_WRITER(ASKER, 1 - REQUEST.inode, REQUEST.token))
#define IN_THE_WAY(client) \
	(client == ASKER -> (held[WANTED] && !IS_LIVE(ASKER, REQUEST.inode)) : \
			    (held[LEASE(client, REQUEST.inode)] == WRITE || \
			     held[LEASE(client, REQUEST.inode)] && REQUEST.mode == WRITE))

/* A read lease that becomes a write lease keeps its serial. */
inline grant()
{
	if
	:: !held[WANTED] ->
		last_serial[ASKER]++;
		serial[WANTED] = last_serial[ASKER]
	:: else
	fi;
	held[WANTED] = held[WANTED] | REQUEST.mode;
	if
	:: REQUEST.op == JoinedLease ->
		joined[ASKER] = true;
		publish(ASKER, 1 - REQUEST.inode)
	:: else
	fi;
	publish(ASKER, REQUEST.inode);
	REQUEST.token = serial[WANTED]
}

#define OFFERED(thread) (mailbox[thread].op && !(stuck & BIT(thread)))

active proctype Controller()
{
	byte serving, target, set, member;
	bool wait, died_in_the_way;

	d_step {
		memory[GRANT(0)] = 1;
		memory[GRANT(1)] = 1
	}
end:	do
	:: atomic { DEAD(MORTAL) && !reaped -> reap() } /* arckfs_core_died() */
	:: atomic {
		if
		:: OFFERED(0) -> serving = 0
		:: OFFERED(1) -> serving = 1
		:: OFFERED(2) -> serving = 2
		fi;
		stuck = stuck | BIT(serving)
	}
		/* Each round ends whatever is next in the request's way. */
		do
		:: atomic {
			if
			:: wait -> break
			:: else
			fi;
			if
			:: surrendering[ASKER] -> target = ASKER
			:: else ->
				if
				:: REQUEST.op == Surrender -> target = ASKER
				:: REQUEST.op == MakeRoom && !(RIVAL == MORTAL && reaped) ->
					target = RIVAL
				:: REQUEST.op == Commit && held[WANTED] == WRITE &&
				   serial[WANTED] == REQUEST.token ->
					target = ASKER;
					goto take_lease
				:: REQUEST.op == Lease || REQUEST.op == JoinedLease ->
					if
					:: !CAN_JOIN -> REQUEST.token = 0; break
					:: CAN_JOIN && IN_THE_WAY(0) -> target = 0; goto take_lease
					:: CAN_JOIN && IN_THE_WAY(1) -> target = 1; goto take_lease
					:: else -> grant(); break
					fi
				:: else -> break
				fi
			fi
		}
			surrender(target);
			atomic {
				if
				:: !wait && (REQUEST.op == Surrender || target == RIVAL) -> break
				:: else
				fi
			}
			goto next_round;
take_lease:		recall(target, REQUEST.inode);
next_round:		target = 0
		od;
		atomic {
			if
			:: died_in_the_way -> reap()
			:: !wait ->
				full_fence(CONTROLLER);
				REQUEST.op = 0;
				stuck = 0
			:: else
			fi;
			serving = 0;
			target = 0;
			wait = false;
			died_in_the_way = false
		}
	od
}

/* ---- A client's thread: write_scope.h, leasing.cc, and the calls that use them ---- */

byte node_token[CLIENTS * FILES];

#define ME CLIENT_OF(thread)
#define MODE_OF(file, token) HONOURED(memory[SLOT(ME, file)], token)
#define NODE(file) node_token[LEASE(ME, file)]

/*
 * A kill between two loads looks like one at the last store, so a thread dies only where it has
 * just stored. The first to die takes the other with it.
 */
inline may_die()
{
	if
	:: ME == MORTAL && (killed || may_be_killed) -> killed = true; goto dying
	:: !(ME == MORTAL && killed)
	fi
}

inline request(what, which, how, with)
{
	atomic {
		full_fence(thread);
		mailbox[thread].inode = which;
		mailbox[thread].mode = how;
		mailbox[thread].token = with;
		mailbox[thread].op = what;
		may_die()
	}
	atomic {
		if
		:: ME == MORTAL && killed -> goto dying
		:: mailbox[thread].op == 0
		fi;
		if
		:: how != 0 && mailbox[thread].token > NODE(which) && /* install() */
		   MODE_OF(which, mailbox[thread].token) != 0 ->
			NODE(which) = mailbox[thread].token
		:: else
		fi;
		mailbox[thread].inode = 0;
		mailbox[thread].mode = 0;
		mailbox[thread].token = 0
	}
}

/* As in the library, the token that the call goes on with may be stale by then. */
inline need(which, how)
{
	if
	:: MODE_OF(which, NODE(which)) >= how
	:: else -> request(Lease, which, how, 0)
	fi;
	token = NODE(which)
}

#define JOINED \
	(MODE_OF(file, token) == WRITE && MODE_OF(1 - file, NODE(1 - file)) == WRITE && \
	 SET_OF(memory[SLOT(ME, 0)]) == SET_OF(memory[SLOT(ME, 1)]))

/* WriteScope::WriteScope() */
inline announce()
{
#ifdef NO_ANNOUNCE_FENCE
	store(thread, ANNOUNCED(thread), 1 + file);
#else
	atomic {
		full_fence(thread);
		memory[ANNOUNCED(thread)] = 1 + file
	}
#endif
	turned_away = memory[GRANT(ME)] == 0;
	done = !turned_away && MODE_OF(file, token) == WRITE
}

inline check_one_writer(which)
{
	one_writer = memory[DATA(which)] == 0 || memory[DATA(which)] == 1 + ME;
	for (each : 0 .. THREADS - 1) {
		one_writer = one_writer && (CLIENT_OF(each) == ME || !(changing[each] & BIT(which)))
	}
	assert(one_writer)
}

/* A rename announces one directory and changes two. */
inline change()
{
	need(file, WRITE);
	if
	:: call == Rename && !JOINED -> request(JoinedLease, 1 - file, WRITE, token)
	:: else
	fi;
	announce();
	d_step {
		done = done && (call != Rename || JOINED);
		if
		:: done ->
			changing[thread] = (call == Rename -> BOTH_FILES : BIT(file));
			check_one_writer(file);
			if
			:: call == Rename -> check_one_writer(1 - file)
			:: else
			fi
		:: else
		fi;
		token = 0
	}
#ifdef ASK_WHILE_ANNOUNCED
	request(Lease, 1 - file, WRITE, 0);
#endif
	atomic {
		if
		:: changing[thread] & 1 -> store(thread, DATA(0), 1 + ME)
		:: else
		fi;
		if
		:: changing[thread] & 2 -> store(thread, DATA(1), 1 + ME)
		:: else
		fi;
		may_die();
		changing[thread] = 0;
		store(thread, ANNOUNCED(thread), 0)
	}
	if
	:: turned_away && memory[GRANT(ME)] == 0 -> request(AwaitGrant, 0, 0, 0)
	:: else
	fi
}

/* read_data(). The copy lasts from the first step here to the second. */
inline read()
{
	need(file, READ);
	d_step {
		reading[thread] = BIT(file);
		disturbed[thread] = memory[DATA(file)] != 0 && memory[DATA(file)] != 1 + ME
	}
	d_step {
#ifdef NO_VALIDATION
		done = true;
#else
		done = NODE(file) == token && MODE_OF(file, token) != 0;
#endif
		read_was_clean = !done || !disturbed[thread];
		assert(read_was_clean);
		reading[thread] = 0;
		disturbed[thread] = false;
		token = 0
	}
}

proctype Thread(byte thread; mtype call; byte file; byte attempts)
{
	byte token;
	bool done, turned_away;

	do
	:: !done && attempts > 0 ->
		attempts--;
		turned_away = false;
		if
		:: call == Read -> read()
		:: call == Write || call == Rename -> change()
		:: else -> request(call, file, 0, NODE(file)); done = true
		fi
	:: else -> break
	od;
	atomic {
		attempts = 0;
		done = false;
		turned_away = false;
		may_die()
	}
end:	ME == MORTAL && killed;

	/* The kernel drops a process's locks only after its stores have landed. */
dying:	atomic {
		len(buffer[thread]) == 0;
		running--;
		stuck = 0;
		attempts = 0;
		token = 0;
		done = false;
		turned_away = false
	}
}

/* Each thread makes one call, on the file given, and gives up after so many attempts. */
#define MIX(kill, call0, attempts0, call1, file1, attempts1, call2, file2, attempts2) \
	may_be_killed = kill; \
	run Thread(0, call0, 0, attempts0); \
	run Thread(1, call1, file1, attempts1); \
	run Thread(2, call2, file2, attempts2)

init
{
	atomic {
		if
		/*     kill   thread 0   thread 1         the rival */
		:: MIX(true,  Rename, 2, Idle, 0, 0,      MakeRoom, 0, 1)
		:: MIX(true,  Write, 2,  Idle, 0, 0,      Read, 0, 2)
		:: MIX(true,  Rename, 1, Idle, 0, 0,      Rename, 1, 1)
		:: MIX(true,  Write, 2,  Idle, 0, 0,      Write, 0, 2)
		:: MIX(false, Rename, 1, Commit, 0, 1,    Read, 1, 1)
		:: MIX(false, Write, 1,  Surrender, 0, 1, Read, 0, 1)
		:: MIX(false, Write, 1,  Read, 0, 1,      Write, 0, 1)
		:: MIX(false, Write, 1,  Write, 0, 1,     Write, 0, 1)
#ifdef LONG
		:: MIX(true,  Rename, 2, Idle, 0, 0,      Rename, 1, 2)
		:: MIX(true,  Write, 1,  Surrender, 0, 1, Read, 0, 1)
		:: MIX(true,  Write, 1,  Write, 1, 1,     MakeRoom, 0, 1)
		:: MIX(true,  Write, 1,  Write, 0, 1,     Write, 0, 1)
		:: MIX(true,  Rename, 1, Write, 1, 1,     Write, 0, 1)
#endif
		fi
	}
}
