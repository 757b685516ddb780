/*
 * A trust group's lease on one file: seats, the group's range locks, recall and death.
 *
 * Two members and an outsider each have one thread, which reads or writes one of the file's two
 * ranges. One member may be killed at any step. The inlines are named after the functions that
 * they follow, in controller/core/ and libfs/client/. Spin checks that:
 *
 *   set_is_quiet         the set is verified only while nobody is changing the file, and after the
 *                        log of a member that died changing it has been replayed;
 *   range_is_whole       nobody changes a range, or passes validation after reading it, while
 *                        another's change to it is half made, as a dead member's is until the replay;
 *   sees_verified        nobody changes the file, or passes validation after reading it, while it
 *                        has unverified changes of someone that it does not trust;
 *   nobody_left_asleep   whenever the controller is idle and no thread is in a change, every request
 *                        has been answered, every job done, and a dead member reaped;
 *   locks_are_freed      a dead member keeps no lock. A living one waits for nothing while it has a
 *                        lock, so with the last check this rules out deadlock.
 *
 * Only the end of an announcement is buffered; recall.pml has the fences. A job takes one step, a
 * nudge arrives at once, and a timer fires only after a missed nudge; queues.pml has the rest. A
 * reader always takes the range's lock. Each call makes a bounded number of attempts.
 *
 * Left out: the file's own lock, which is taken and checked as a range's is; priority holds, slices
 * and eviction; joining and leaving the group; a restart of the controller. Seniority is not
 * checked, since a member takes a seat out of turn.
 *
 * CMakeLists.txt lists the switches that each remove a protection.
 */

#define THREADS 3
#define CLIENTS 3
#define RANGES 2
#define CLIENT_OF(thread) (thread)

byte outsider;

#define TRUSTS(one, two) ((one) == (two) || (one) != outsider && (two) != outsider)

#define FILE_TURN 0
#define GRANT_TURN(client) (1 + ((client) == outsider))
#define TURNS 3

#include "waiting.inc"

#define READ 1
#define WRITE 2
#define NOBODY CLIENTS

/* ---- Shared memory ---- */

byte slot[CLIENTS]; /* the mode of the client's lease or seat, or zero */
byte lock[RANGES];  /* the group's: 1 + its holder, or zero */

/* ---- What the checks need to know. The protocol reads none of it. ---- */

byte half_made[CLIENTS]; /* a set of ranges */
byte unverified;         /* a set of clients */

/* ---- The controller ---- */

byte asked[CLIENTS]; /* the mode that its call needs */
byte held[CLIENTS];  /* the mode of its lease or seat */
mtype state;         /* of the file's one set */
byte leader;
byte newest;         /* who took the last seat, or else the leader */
bool starting;

byte mortal;
bool killed, fallen, log_posted, replayed, reaped;

hidden int in_the_way;
hidden int set_is_quiet, range_is_whole, sees_verified, locks_are_freed;

#define HAS_FALLEN(client) (fallen && (client) == mortal)
#define IS_LIVE (state == Held && !starting)
#define MAY_WRITE_UNDER(client) (state && held[client] == WRITE)

inline check_set_is_quiet()
{
	set_is_quiet = !(half_made[0] | half_made[1] | half_made[2]);
	assert(set_is_quiet)
}

/* ---- leases/set.c and clients/recall.c ---- */

inline start_recall()
{
	if
	:: state == Held ->
		state = Recalled;
		wake(CHORE(leader));
#ifdef RECALL_ONLY_LEADER
		slot[leader] = 0
#else
		for (each : 0 .. CLIENTS - 1) {
			slot[each] = 0
		}
#endif
	:: else
	fi
}

#ifdef NO_WAIT_FOR_REPLAY
#define ANNOUNCED(client) (!HAS_FALLEN(client) && announced[client])
#else
#define ANNOUNCED(client) (HAS_FALLEN(client) -> !replayed : announced[client])
#endif

#ifdef AWAIT_ONLY_LEADER
#define IS_IN_THE_WAY(client) ((client) == leader && ANNOUNCED(client))
#else
#define IS_IN_THE_WAY(client) (held[client] == WRITE && ANNOUNCED(client))
#endif

inline read_grant(whose)
{
	grant_jobs[whose]++;
	take_turn(GRANT_TURN(whose))
}

inline settle_recalled()
{
	in_the_way = NOBODY;
	for (each : 0 .. CLIENTS - 1) {
		in_the_way = (IS_IN_THE_WAY(each) -> each : in_the_way)
	}
	if
	:: state == Verifying || starting -> wait_in(ON_CLIENT(leader), Verdict)
	:: else ->
		if
		:: in_the_way == NOBODY ->
			check_set_is_quiet();
			new_job(Settle, 1, leader);
			read_grant(leader);
			state = Verifying;
			post();
			wait_in(ON_CLIENT(leader), Verdict)
		:: HAS_FALLEN(in_the_way) -> wait_in(ON_CLIENT(in_the_way), Verdict)
		:: else -> /* arckfs_await_change() */
			awaited = awaited | BIT(in_the_way);
			back_off();
#ifdef WAIT_ON_LEADER
			wait_in(ON_CLIENT(leader), Holder)
#else
			wait_in(ON_CLIENT(in_the_way), Holder)
#endif
		fi
	fi
}

inline finish_recalls(whose)
{
	if
	:: state == Recalled && leader == whose && !grant_jobs[whose] -> settle_recalled()
	:: else
	fi;
	if
	:: state && state != Held && leader == whose -> wait_in(ON_CLIENT(whose), Verdict)
	:: else
	fi
}

inline drop_leases()
{
	for (each : 0 .. CLIENTS - 1) {
		held[each] = 0;
		slot[each] = 0
	}
}

/* ---- requests/lease.c and leases/issue.c ---- */

inline grant(whose)
{
	held[whose] = (asked[whose] > held[whose] -> asked[whose] : held[whose]);
	slot[whose] = held[whose]
}

#ifdef SEAT_AT_RECALLED_LEASE
#define HAS_SEATS (state && !starting)
#else
#define HAS_SEATS IS_LIVE
#endif

#ifdef SEAT_FOR_ANYONE
#define MAY_SIT(client) true
#else
#define MAY_SIT(client) TRUSTS(client, leader)
#endif

#define OWNER_OF_LEASE_TO_END (held[newest] == WRITE -> newest : leader)

/* The outsider's own lease is treated as a group's that has no other member. */
inline serve_lease(whose)
{
	if
	:: HAS_SEATS && MAY_SIT(whose) -> /* take_seat() */
		newest = (held[whose] -> newest : whose);
		grant(whose)
	:: else ->
		await_turn(FILE_TURN);
		if
		:: !waits && state ->
			start_recall();
			settle_recalled();
			if
			:: whose != OWNER_OF_LEASE_TO_END || waits == Verdict -> join(FILE_TURN)
			:: else
			fi
		:: !waits && !state && asked[whose] == READ -> grant(whose)
		:: !waits && !state && asked[whose] == WRITE -> /* start_writing() */
			drop_leases();
			held[whose] = WRITE;
			state = Held;
			leader = whose;
			newest = whose;
			starting = true;
			new_job(Checkpoint, 1, whose);
			take_turn(FILE_TURN);
			join(FILE_TURN);
			post_for_request()
		:: else
		fi
	fi
}

inline offer_request(whose)
{
	if
	:: !(has_job & REQUEST(whose)) ->
		begin_offer(REQUEST(whose));
		serve_lease(whose);
		if
		:: !waits -> conclude(current)
		:: else
		fi;
		end_offer()
	:: else
	fi
}

/* ---- clients/fall.c, clients/identity.c and clients/surrender.c ---- */

inline recall_from_the_dead()
{
	conclude(REQUEST(mortal));
	fallen = true;
	wake(CHORE(mortal));
	if
	:: MAY_WRITE_UNDER(mortal) -> start_recall()
	:: else -> held[mortal] = 0
	fi;
	slot[mortal] = 0;
	wake(queue[ON_CLIENT(mortal)])
}

inline free_group_locks()
{
#ifndef NO_FREEING_LOCKS
	for (each : 0 .. RANGES - 1) {
		lock[each] = (lock[each] == 1 + mortal -> 0 : lock[each])
	}
#endif
	skip
}

/* The living members run on between the two steps. */
inline fall()
{
#ifdef FREE_LOCKS_FIRST
	d_step { killed && !fallen -> free_group_locks() }
	d_step { recall_from_the_dead() }
#else
	d_step { killed && !fallen -> recall_from_the_dead() }
	d_step { free_group_locks() }
#endif
}

inline replay_logs()
{
	if
	:: grant_jobs[mortal] -> wait_in(ON_CLIENT(mortal), Verdict)
	:: !grant_jobs[mortal] && log_posted ->
		replayed = true;
		wake(queue[ON_CLIENT(mortal)])
	:: else ->
		await_turn(GRANT_TURN(mortal));
		if
		:: !waits ->
			log_posted = true;
			new_job(Replay, 1, mortal);
			read_grant(mortal);
			post();
			wait_in(ON_CLIENT(mortal), Verdict)
		:: else
		fi
	fi
}

inline give_up()
{
	if
	:: MAY_WRITE_UNDER(mortal) -> settle_recalled() /* settle_group_sets() */
	:: else -> await_turn(GRANT_TURN(mortal))       /* arckfs_free_grant() */
	fi
}

inline do_chore(whose)
{
	begin_offer(CHORE(whose));
	if
	:: HAS_FALLEN(whose) ->
		if
		:: !replayed -> replay_logs()
		:: else
		fi;
		if
		:: !waits -> give_up()
		:: else
		fi;
		if
		:: !waits -> /* reap() */
			reaped = true;
			wake(queue[ON_CLIENT(mortal)]);
			leave(current)
		:: else
		fi
	:: else -> finish_recalls(whose)
	fi;
	end_offer()
}

/* ---- What the verifier reports ---- */

inline finish_job(n)
{
	if
	:: job[n].kind == Checkpoint ->
		starting = false;
		wake(queue[ON_CLIENT(leader)]);
		slot[leader] = (state == Held -> WRITE : 0)
	:: job[n].kind == Settle ->
		unverified = 0;
		drop_leases();
		state = 0;
		leader = 0;
		newest = 0
	:: job[n].kind == Replay -> half_made[mortal] = 0
	fi;
	end_job(n)
}

#define IN_CHANGE(thread) (announced[thread] && !((thread) == mortal && killed))

proctype Controller()
{
	byte n;

	do
	:: atomic {
		PICK(n, FIRST(woken & ALL_JOBS));
		d_step { woken = woken & ~JOB(n); ready_if_first(n); n = 0 }
	}
	:: atomic {
		PICK(n, FIRST(woken & ALL_BUT_CHORES) >> JOBS);
		d_step { woken = woken & ~REQUEST(n); offer_request(n); n = 0 }
	}
	:: atomic {
		PICK(n, (woken & ALL_BUT_CHORES -> 0 : woken >> (JOBS + THREADS)));
		d_step { woken = woken & ~CHORE(n); do_chore(n); n = 0 }
	}
	:: atomic { PICK(n, ready); d_step { finish_job(n); n = 0 } }
	:: atomic { PICK(n, missed >> JOBS); d_step { time_out(REQUEST(n)); n = 0 } }
	:: fall()
	:: d_step {
		IDLE && fallen ->
		locks_are_freed = lock[0] != 1 + mortal && lock[1] != 1 + mortal;
		assert(locks_are_freed)
	}
	:: d_step {
		IDLE && killed == fallen && !(IN_CHANGE(0) || IN_CHANGE(1) || IN_CHANGE(2)) ->
		check_nobody_left_asleep();
		nobody_left_asleep = killed == reaped;
		assert(nobody_left_asleep)
	}
	od
}

/* ---- A client's thread: write_scope.h and read_data() ---- */

#define LOCKS (thread != outsider)
#define ANSWERED !(pending & REQUEST(thread))

inline check_access()
{
	for (each : 0 .. CLIENTS - 1) {
		sees_verified = !(unverified & BIT(each)) || TRUSTS(each, thread);
		assert(sees_verified);
		range_is_whole = !(half_made[each] & BIT(range));
		assert(range_is_whole)
	}
}

inline lock_range()
{
	d_step {
		!LOCKS || !lock[range] ->
		lock[range] = (LOCKS -> 1 + thread : lock[range])
	}
}

inline unlock_range()
{
	lock[range] = (LOCKS -> 0 : lock[range])
}

inline step_aside_at_once()
{
	step_aside(thread);
	if
	:: nudges -> take_nudge(thread)
	:: else
	fi
}

/* FileScope. A change is half made from its first step to its second. */
inline change()
{
	if
	:: slot[thread] == WRITE ->
		lock_range();
		d_step {
#ifdef NO_SEAT_CHECK
			done = true;
#else
			done = !LOCKS || slot[thread]; /* check_seat() */
#endif
			if
			:: done ->
				set_is_quiet = state != Verifying;
				assert(set_is_quiet);
				check_access();
				half_made[thread] = BIT(range);
				unverified = unverified | BIT(thread)
			:: else
			fi
		}
		d_step {
			half_made[thread] = 0;
			unlock_range();
			step_aside_at_once()
		}
	:: atomic { slot[thread] != WRITE -> step_aside_at_once() }
	fi;
	atomic { end_announcement(thread) }
}

/* Validation is in the same step as the copy, so it passes whenever a later one would. */
inline read()
{
	lock_range();
	d_step {
		done = slot[thread] != 0;
		if
		:: done -> check_access()
		:: else
		fi;
		unlock_range()
	}
}

proctype Thread(byte thread; byte range; byte attempts)
{
	bool done;

	{
		do
		:: d_step {
			!done && attempts > 0 ->
			attempts--;
			if
			:: slot[thread] < asked[thread] -> /* arckfs_core_submit() */
				pending = pending | REQUEST(thread);
				wake(REQUEST(thread))
			:: else
			fi
		}
			if
			:: d_step { ANSWERED && asked[thread] == WRITE -> announced[thread] = 1 }
				change()
			:: ANSWERED && asked[thread] == READ -> read()
			fi
		:: else -> break
		od
	} unless { thread == mortal && killed };
	atomic { attempts = 0; done = false }
}

proctype Killer()
{
	killed = true
}

/* The member that lives needs a second attempt, to go on after the other's death. */
#define ATTEMPTS(thread) (1 + ((thread) != outsider && (thread) != mortal))

#define CALL(thread, mode, range) asked[thread] = mode; run Thread(thread, range, ATTEMPTS(thread))
#define MIX(stranger, victim, mode0, range0, mode1, range1, mode2, range2) \
	outsider = stranger; mortal = victim; \
	CALL(0, mode0, range0); CALL(1, mode1, range1); CALL(2, mode2, range2)

/* Whichever member asks first leads the set, so the one that dies may be leader or not. */
init
{
	atomic {
		if
		/*     outsider, killed, and the calls from the most senior on */
		:: MIX(0, 2, READ, 0,  WRITE, 0, WRITE, 1)
		:: MIX(0, 1, READ, 0,  WRITE, 0, WRITE, 0)
		:: MIX(2, 1, WRITE, 0, WRITE, 0, READ, 0)
		:: MIX(1, 0, WRITE, 0, READ, 0,  READ, 0)
		:: MIX(0, 1, WRITE, 0, WRITE, 0, READ, 0)
#ifdef LONG
		:: MIX(0, 2, WRITE, 0, WRITE, 0, WRITE, 1)
		:: MIX(1, 0, WRITE, 0, WRITE, 0, WRITE, 0)
#endif
		fi;
		run Controller();
		run Killer()
	}
}
