/*
 * Requests, chores and jobs that wait in queues, and the events that wake them.
 *
 * Three threads, of up to three clients, each make one call on two files. A request may be
 * withdrawn, and the first client may be killed. The verifier takes jobs that are ready in any
 * order, and has any number at once. The inlines are named after the functions that they follow, in
 * controller/core/. Spin checks that:
 *
 *   nobody_left_asleep   whenever the controller is idle and no thread is in a change, every request
 *                        has been answered, every job done, and a dead client reaped;
 *   one_job_at_a_file    no two jobs run at once on one file, but for a search for stores through
 *                        mappings beside a settling or a replay, which take no turn at their files;
 *   one_job_at_a_grant   nor on the granted pages of one client or trust group, and none does while
 *                        those are freed;
 *   file_is_free         no lease is issued on a file that a job has or waits for;
 *   set_is_quiet         no set is verified while a thread is changing it, or before the log of one
 *                        that died changing it has been replayed;
 *   seniors_first        no request gets a file that a more senior one is waiting for. One that
 *                        waits for a thread of its own client keeps nobody from its other files.
 *
 * The controller's work on one event is one step here; recall.pml has the fences within it. A read
 * lease is not recorded, since nobody waits for one. The files are of the kind that members of a
 * trust group hand to each other; groups.pml has seats.
 *
 * Left out: sets of several files, priority holds, slices, eviction, settling around a change,
 * making room, the limit on spots, and jobs that fail or lose their verifier.
 *
 * CMakeLists.txt lists the switches that each remove a protection, here or in waiting.inc.
 */

#define THREADS 3
#define CLIENTS 3
#define FILES 2
#define MORTAL 0

byte client_of[THREADS];
bool trusting; /* clients 0 and 1 are a trust group */

#define CLIENT_OF(thread) client_of[thread]
#define PAGES_OF(client) (trusting && (client) == 1 -> 0 : (client))

#define FILE_TURN(file) (file)
#define PRIVILEGED_TURN FILES
#ifdef NO_GROUP_TURN
#define GRANT_TURN(client) (FILES + 1 + (client))
#else
#define GRANT_TURN(client) (FILES + 1 + PAGES_OF(client))
#endif
#define TURNS (FILES + 1 + CLIENTS)

#if defined(NO_FILE_TURNS)
#define KEPT(which) ((which) >= FILES)
#elif defined(NO_GRANT_TURNS)
#define KEPT(which) ((which) <= PRIVILEGED_TURN)
#endif

#include "waiting.inc"

mtype = { Read, Write, Privileged, FindStores };

mtype call[THREADS];
byte wanted[THREADS]; /* a set of files; only a privileged operation has two */

short unsent = REQUEST(0) | REQUEST(1) | REQUEST(2);

mtype state[FILES];
byte writer[FILES];
bool starting[FILES];

bool may_be_killed, may_withdraw;
byte stored_to; /* a set of one file, whose mapping may end */
bool killed, fallen, log_posted, replayed, reaped;

/* What the checks need to know. The protocol reads none of it. */
byte changing[THREADS]; /* a set of files */
short behind_own_thread;

hidden int f, pass, other, in_the_way, me;
hidden int one_job_at_a_file, one_job_at_a_grant, file_is_free, set_is_quiet, seniors_first;

#define IS_LIVE(file) (state[file] == Held && !starting[file])
#define HOLDS(client, file) (IS_LIVE(file) && writer[file] == (client))
#define ONLY(files) ((files) >> 1) /* the one file in a set */

/* ---- The checks ---- */

inline check_grant_is_free(whose)
{
	for (other : 0 .. JOBS - 1) {
		one_job_at_a_grant = !(taken & JOB(other) && READS_GRANT(other) &&
				       PAGES_OF(job[other].client) == PAGES_OF(whose));
		assert(one_job_at_a_grant)
	}
}

#define MAY_OVERLAP(one, two) (READS_GRANT(one) && job[two].kind == FindStores)

inline check_job_may_start(n)
{
	for (other : 0 .. JOBS - 1) {
		one_job_at_a_file = !(taken & JOB(other) && job[other].files & job[n].files) ||
				    MAY_OVERLAP(n, other) || MAY_OVERLAP(other, n);
		assert(one_job_at_a_file)
	}
	if
	:: READS_GRANT(n) -> check_grant_is_free(job[n].client)
	:: else
	fi;
	for (other : 0 .. THREADS - 1) {
		set_is_quiet = job[n].kind != Settle || !(changing[other] & job[n].files);
		assert(set_is_quiet)
	}
}

inline check_file_is_free(file)
{
	for (other : 0 .. JOBS - 1) {
		file_is_free = !(job[other].files & BIT(file));
		assert(file_is_free)
	}
}

inline check_seniors_first(thread)
{
	for (other : 0 .. THREADS - 1) {
		seniors_first = !(other < thread && pending & ~has_job & REQUEST(other) &&
				  wanted[other] & wanted[thread]) ||
				behind_own_thread & REQUEST(other) && call[other] == Privileged;
		assert(seniors_first)
	}
}

/* ---- leases/set.c, leases/settle.c and clients/recall.c ---- */

inline start_recall(file)
{
	if
	:: state[file] == Held ->
		state[file] = Recalled;
		wake(CHORE(writer[file]))
	:: else
	fi
}

inline read_grant(whose)
{
	grant_jobs[whose]++;
	take_turn(GRANT_TURN(whose))
}

inline settle_recalled(file)
{
	in_the_way = 0;
#ifndef NO_AWAITING_CHANGE
	for (each : 0 .. THREADS - 1) {
		in_the_way = in_the_way |
			     (CLIENT_OF(each) == writer[file] && announced[each] == BIT(file)) << each
	}
#endif
	wait_in(ON_CLIENT(writer[file]), Verdict);
	if
	:: state[file] == Verifying || starting[file]
	:: else ->
		if
		:: writer[file] == MORTAL && fallen && !replayed
		:: !(writer[file] == MORTAL && fallen) && in_the_way -> /* arckfs_await_change() */
			awaited = awaited | in_the_way;
			back_off();
			waits = Holder
		:: else ->
			new_job(Settle, BIT(file), writer[file]);
			read_grant(writer[file]);
			state[file] = Verifying;
			post()
		fi
	fi
}

inline want(file)
{
	join(FILE_TURN(file))
}

inline clear_file(file, spare_own)
{
	await_turn(FILE_TURN(file));
	if
	:: !waits && state[file] && !(spare_own && HOLDS(me, file)) ->
		if
		:: state[file] == Held && starting[file] -> wait_in(ON_CLIENT(writer[file]), Verdict)
		:: else ->
			start_recall(file);
			settle_recalled(file)
		fi;
		if
		:: writer[file] != me || waits == Verdict -> want(file)
		:: else -> behind_own_thread = behind_own_thread | current
		fi
	:: else
	fi
}

inline finish_recalls(whose)
{
	for (f : 0 .. FILES - 1) {
		if
		:: state[f] == Recalled && writer[f] == whose && !grant_jobs[whose] ->
			settle_recalled(f)
		:: else
		fi;
		if
		:: state[f] && state[f] != Held && writer[f] == whose ->
			wait_in(ON_CLIENT(whose), Verdict)
		:: else
		fi
	}
}

/* ---- requests/lease.c, leases/issue.c and requests/privileged.c ---- */

inline serve_lease(thread)
{
	f = ONLY(wanted[thread]);
	clear_file(f, true);
	if
	:: !waits ->
		check_file_is_free(f);
		check_seniors_first(thread);
		if
		:: call[thread] == Write && !state[f] -> /* start_writing() */
			state[f] = Held;
			writer[f] = me;
			starting[f] = true;
			new_job(Checkpoint, BIT(f), me);
			take_turn(FILE_TURN(f));
			want(f);
			post_for_request()
		:: else
		fi
	:: else
	fi
}

/* The first pass over the files takes only those whose sets are not in force. */
inline serve_privileged(thread)
{
	for (pass : 0 .. 2 * FILES - 1) {
		f = pass % FILES;
		if
		:: !waits && wanted[thread] & BIT(f) && (pass >= FILES || state[f] && !IS_LIVE(f)) ->
			clear_file(f, false)
		:: else
		fi
	}
#ifndef NO_WANTING_ALL
	for (f : 0 .. FILES - 1) {
		if
		:: wanted[thread] & BIT(f) && (queue[FILE_TURN(0)] | queue[FILE_TURN(1)]) & current ->
			want(f)
		:: else
		fi
	}
#endif
	if
	:: !waits && !(me == MORTAL && killed) ->
		check_seniors_first(thread);
		new_job(Privileged, wanted[thread], me);
		take_turn(PRIVILEGED_TURN);
		for (f : 0 .. FILES - 1) {
			if
			:: wanted[thread] & BIT(f) -> take_turn(FILE_TURN(f))
			:: else
			fi
		}
		post_for_request()
	:: else
	fi
}

/* ---- serve.c ---- */

inline offer_request(thread)
{
	if
	:: !(has_job & REQUEST(thread)) ->
		begin_offer(REQUEST(thread));
		behind_own_thread = behind_own_thread & ~current;
		me = CLIENT_OF(thread);
		if
		:: call[thread] == Privileged -> serve_privileged(thread)
		:: else -> serve_lease(thread)
		fi;
		if
		:: !waits -> conclude(current)
		:: else
		fi;
		end_offer()
	:: else
	fi
}

/* An operation that the verifier has begun is carried through. */
inline withdraw(thread)
{
	may_withdraw = false;
	other = JOBS;
	for (each : 0 .. JOBS - 1) {
		if
		:: job[each].asker == REQUEST(thread) && job[each].kind == Privileged -> other = each
		:: else
		fi
	}
	if
	:: other < JOBS && !(taken & JOB(other)) -> drop_job(other)
	:: else
	fi;
	if
	:: !(taken & JOB(other)) ->
#ifdef NO_PASS_ON_WITHDRAWAL
		begin_offer(REQUEST(thread)); /* which gives up its spots and wakes nobody */
#endif
		conclude(REQUEST(thread))
	:: else
	fi
}

/* ---- clients/fall.c and clients/surrender.c ---- */

inline note_death()
{
	for (each : 0 .. THREADS - 1) {
		if
		:: CLIENT_OF(each) == MORTAL ->
			unsent = unsent & ~REQUEST(each);
			conclude(REQUEST(each))
		:: else
		fi
	}
	fallen = true;
	nudges = nudges & ~BIT(MORTAL);
#ifndef NO_CHORE_AT_DEATH
	wake(CHORE(MORTAL));
#endif
	for (f : 0 .. FILES - 1) {
		if
		:: writer[f] == MORTAL -> start_recall(f)
		:: else
		fi
	}
	wake(queue[ON_CLIENT(MORTAL)])
}

inline replay_logs()
{
	if
	:: grant_jobs[MORTAL] -> wait_in(ON_CLIENT(MORTAL), Verdict)
	:: !grant_jobs[MORTAL] && log_posted ->
		replayed = true;
		wake(queue[ON_CLIENT(MORTAL)])
	:: else ->
		await_turn(GRANT_TURN(MORTAL));
		if
		:: !waits ->
			log_posted = true;
			new_job(Replay, 0, MORTAL);
			for (f : 0 .. FILES - 1) {
				job[made].files = job[made].files |
						  (state[f] && writer[f] == MORTAL && !starting[f]) << f
			}
			read_grant(MORTAL);
			post();
			wait_in(ON_CLIENT(MORTAL), Verdict)
		:: else
		fi
	fi
}

inline do_chore(whose)
{
	begin_offer(CHORE(whose));
	if
	:: whose == MORTAL && fallen && !replayed -> replay_logs()
	:: else
	fi;
	if
	:: !waits -> finish_recalls(whose)
	:: else
	fi;
	if
	:: !waits && whose == MORTAL && fallen -> /* arckfs_free_grant(), and then reap() */
#ifndef NO_TURN_TO_FREE
		await_turn(GRANT_TURN(MORTAL));
#endif
		if
		:: !waits ->
			check_grant_is_free(MORTAL);
			reaped = true;
			wake(queue[ON_CLIENT(MORTAL)]);
			leave(current)
		:: else
		fi
	:: else
	fi;
	end_offer()
}

/* ---- What the verifier reports ---- */

inline finish_job(n)
{
	f = ONLY(job[n].files);
	if
	:: job[n].kind == Checkpoint ->
		starting[f] = false;
		wake(queue[ON_CLIENT(writer[f])])
	:: job[n].kind == Settle ->
		state[f] = 0;
		writer[f] = 0
	:: job[n].kind == Replay ->
		for (each : 0 .. THREADS - 1) {
			changing[each] = (CLIENT_OF(each) == MORTAL -> 0 : changing[each])
		}
	:: job[n].kind == Privileged ->
		other = job[n].asker;
		conclude(other)
	:: else
	fi;
	end_job(n)
}

#define ALIVE(thread) !(CLIENT_OF(thread) == MORTAL && killed)
#define IN_CHANGE(thread) (announced[thread] && ALIVE(thread))

proctype Controller()
{
	byte n;

	do
	:: atomic {
		if
		:: PICK(n, unsent >> JOBS); /* arckfs_core_submit() */
			unsent = unsent & ~REQUEST(n);
			pending = pending | REQUEST(n);
			if
			:: woken & ALL_BUT_CHORES -> wake(REQUEST(n)); goto next
			:: else
			fi
		:: PICK(n, (woken & ALL_JOBS -> 0 : FIRST(woken & ALL_BUT_CHORES) >> JOBS));
			woken = woken & ~REQUEST(n)
		fi;
		d_step { offer_request(n) }
		skip;
next:		n = 0
	}
	:: atomic {
		PICK(n, FIRST(woken & ALL_JOBS));
		d_step { woken = woken & ~JOB(n); ready_if_first(n); n = 0 }
	}
	:: atomic {
		PICK(n, (woken & ALL_BUT_CHORES -> 0 : woken >> (JOBS + THREADS)));
		d_step { woken = woken & ~CHORE(n); do_chore(n); n = 0 }
	}
	:: atomic { PICK(n, ready); d_step { check_job_may_start(n); take_job(n); n = 0 } }
	:: atomic { PICK(n, taken); d_step { finish_job(n); n = 0 } }
	:: atomic { PICK(n, nudges); d_step { take_nudge(n); n = 0 } }
	:: atomic { PICK(n, timed >> JOBS); d_step { time_out(REQUEST(n)); n = 0 } }
	:: atomic { PICK(n, (may_withdraw -> pending >> JOBS : 0)); d_step { withdraw(n); n = 0 } }
	:: d_step { may_be_killed -> may_be_killed = false; killed = true }
	:: d_step { killed && !fallen -> note_death() }
	:: d_step { /* arckfs_find_stores() */
		stored_to ->
		new_job(FindStores, stored_to, 0);
		take_turn(FILE_TURN(ONLY(stored_to)));
		post();
		stored_to = 0
	}
	:: d_step {
		IDLE && killed == fallen && !(IN_CHANGE(0) || IN_CHANGE(1) || IN_CHANGE(2)) ->
		check_nobody_left_asleep();
		nobody_left_asleep = killed == reaped;
		assert(nobody_left_asleep)
	}
	od
}

/* ---- A client's thread, which stops wherever it is when its client is killed ---- */

proctype Thread(byte thread)
{
	d_step {
		ALIVE(thread) && call[thread] == Write && !((unsent | pending) & REQUEST(thread)) ->
		announced[thread] = wanted[thread];
		changing[thread] =
			(HOLDS(CLIENT_OF(thread), ONLY(wanted[thread])) -> wanted[thread] : 0)
	}
	d_step { ALIVE(thread) -> changing[thread] = 0; step_aside(thread) }
	d_step { ALIVE(thread) -> end_announcement(thread) }
}

#define CALL(thread, whose, what, files) \
	client_of[thread] = whose; call[thread] = what; wanted[thread] = files; run Thread(thread)
#define MIX(client0, call0, files0, client1, call1, files1, client2, call2, files2) \
	CALL(0, client0, call0, files0); \
	CALL(1, client1, call1, files1); \
	CALL(2, client2, call2, files2)

/* The two files, as sets */
#define A 1
#define B 2

init
{
	atomic {
		if
		/*     the most senior     the next            the most junior */
		:: MIX(0, Write, A,        1, Write, A,        2, Write, A)
		:: MIX(1, Read, A,         2, Read, A,         0, Write, A)
		:: MIX(0, Privileged, A,   1, Write, A,        0, Write, A)
		:: MIX(1, Privileged, A | B, 0, Write, A,      2, Write, B)
		:: MIX(2, Privileged, A | B, 0, Write, A,      0, Write, B)
		:: MIX(0, Privileged, A | B, 0, Write, A,      1, Read, B)
		:: MIX(0, Write, A,        1, Write, B,        2, Privileged, A | B); trusting = true
		:: MIX(1, Privileged, A,   2, Privileged, B,   0, Write, A)
		fi;
#ifdef LONG
		if
		:: may_be_killed = true; may_withdraw = true
		:: may_be_killed = true; stored_to = A
		:: may_withdraw = true; stored_to = A
		fi;
#else
		if
		:: may_be_killed = true
		:: may_withdraw = true
		:: stored_to = A
		fi;
#endif
		run Controller()
	}
}
