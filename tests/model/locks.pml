/*
 * Requests that wait for file locks: controller/core/filelocks/waiters.c.
 *
 * Three owners lock and unlock the two bytes of one file, in any way and for ever. Each has any
 * number of threads, so it can ask again while it waits. Up to three requests wait at a time. A
 * waiter may be withdrawn, and an owner may close its share. Spin checks that:
 *
 *   locks_agree          no two owners hold locks that conflict;
 *   granted_at_once      a request that conflicts with no lock does not wait;
 *   woken_in_order       no waiter gets its lock while an earlier one could have had its own;
 *   nobody_left_asleep   after each event, every waiter has a lock in its way.
 *
 * Left out: the search for deadlocks, delegations, shares that only a keeper has, and a full table.
 *
 * CMakeLists.txt lists the switches that each remove a protection.
 */

#define OWNERS 3
#define BYTES 2
#define WAITERS 3

#define UNLOCKED 0
#define SHARED 1
#define EXCLUSIVE 2

typedef Lock {
	byte owner;
	byte type;
	byte range; /* a set of bytes */
};

byte held[OWNERS * BYTES]; /* a type */
Lock waiter[WAITERS];      /* the most senior first */
byte waiting;

#define HELD(who, at) held[(who) * BYTES + (at)]
#define CLASHES(lock, who, at) \
	((who) != lock.owner && lock.range >> (at) & 1 && lock.type + HELD(who, at) > EXCLUSIVE)
#define CLASHES_WITH(lock, who) (CLASHES(lock, who, 0) || CLASHES(lock, who, 1))
#define HAS_CONFLICT(lock) (CLASHES_WITH(lock, 0) || CLASHES_WITH(lock, 1) || CLASHES_WITH(lock, 2))

/* These last for one d_step. */
hidden int spot, gone, each, may_free_more, must_wait;
hidden int locks_agree, granted_at_once, woken_in_order, nobody_left_asleep;

inline set_lock(lock)
{
	locks_agree = !HAS_CONFLICT(lock);
	assert(locks_agree);
	for (each : 0 .. BYTES - 1) {
		HELD(lock.owner, each) = (lock.range >> each & 1 -> lock.type : HELD(lock.owner, each))
	}
}

inline copy(to, from)
{
	to.owner = from.owner;
	to.type = from.type;
	to.range = from.range
}

inline clear(lock)
{
	lock.owner = 0;
	lock.type = 0;
	lock.range = 0
}

inline conclude(n)
{
	waiting--;
	for (each : n .. waiting - 1) {
		copy(waiter[each], waiter[each + 1])
	}
	clear(waiter[waiting])
}

#ifdef JUNIORS_FIRST
#define PLACE (waiting - 1 - spot)
#else
#define PLACE spot
#endif

/* A shared lock may replace an exclusive one of its owner's, and so let earlier waiters in. */
inline pass_on_locks()
{
	spot = 0;
	do
	:: spot >= waiting -> break
	:: spot < waiting && HAS_CONFLICT(waiter[PLACE]) -> spot++
	:: else ->
		for (each : 0 .. PLACE - 1) {
			woken_in_order = HAS_CONFLICT(waiter[each]);
			assert(woken_in_order)
		}
		may_free_more = waiter[PLACE].type == SHARED &&
				(HELD(waiter[PLACE].owner, 0) || HELD(waiter[PLACE].owner, 1));
		set_lock(waiter[PLACE]);
		gone = PLACE;
		conclude(gone);
#ifndef NO_SECOND_LOOK
		spot = (may_free_more -> 0 : spot)
#endif
	od
}

/* arckfs_serve_lock(), arckfs_take_lock() and arckfs_wait_for_lock() */
inline serve_lock(lock)
{
#ifdef WAIT_BEHIND_WAITERS
	must_wait = HAS_CONFLICT(lock) || lock.type != UNLOCKED && waiting;
#else
	must_wait = HAS_CONFLICT(lock);
#endif
	granted_at_once = !must_wait || HAS_CONFLICT(lock);
	assert(granted_at_once);
	if
	:: !must_wait ->
		set_lock(lock);
#ifndef NO_PASS_AFTER_SETTING
		pass_on_locks()
#endif
	:: must_wait && waiting < WAITERS ->
		copy(waiter[waiting], lock);
		waiting++
	:: else /* a request that does not wait */
	fi
}

inline end_locks_of(who)
{
	spot = 0;
	do
	:: spot >= waiting -> break
	:: spot < waiting && waiter[spot].owner == who -> conclude(spot)
	:: else -> spot++
	od;
	HELD(who, 0) = UNLOCKED;
	HELD(who, 1) = UNLOCKED;
#ifndef NO_PASS_AT_CLOSE
	pass_on_locks()
#endif
}

inline check_nobody_left_asleep()
{
	for (each : 0 .. waiting - 1) {
		nobody_left_asleep = HAS_CONFLICT(waiter[each]);
		assert(nobody_left_asleep)
	}
}

active proctype Controller()
{
	Lock asked;
	byte n;

	do
	:: atomic {
		select (n : 0 .. OWNERS * 9 - 1);
		d_step {
			asked.owner = n / 9;
			asked.type = n / 3 % 3;
			asked.range = 1 + n % 3;
			serve_lock(asked);
			check_nobody_left_asleep();
			clear(asked);
			n = 0
		}
	}
	:: atomic {
		select (n : 0 .. OWNERS - 1);
		d_step { end_locks_of(n); check_nobody_left_asleep(); n = 0 }
	}
	:: atomic { /* arckfs_core_withdraw() */
		waiting > 0;
		select (n : 0 .. waiting - 1);
		d_step { conclude(n); check_nobody_left_asleep(); n = 0 }
	}
	od
}
