/*
 * Queues and jobs, for the models that include this: queues/queues.c and base/jobs.c.
 *
 * A waiter is one bit, and the lower the bit, the more senior it is: jobs in the order in which they
 * were made, then requests, then chores. A queue is a set of such bits. Each thread has one request,
 * whose seniority is the thread's number, and they arrive in any order.
 *
 * The model defines THREADS, CLIENTS, CLIENT_OF(thread), and TURNS, the number of its queues that
 * are taken in turn.
 */

#define JOBS 6
#define BIT(n) (1 << (n))
#define JOB(n) BIT(n)
#define REQUEST(thread) BIT(JOBS + (thread))
#define CHORE(client) BIT(JOBS + THREADS + (client))
#define FIRST(waiters) ((waiters) & -(waiters))
#define ALL_JOBS (REQUEST(0) - 1)
#define ALL_BUT_CHORES (CHORE(0) - 1)

#define ON_CLIENT(client) (TURNS + (client))
#define QUEUES (TURNS + CLIENTS)

/* Chooses any member of a set of jobs, threads or clients. It blocks while the set is empty. */
#define PICK(n, set) \
	if \
	:: (set) & 1 -> n = 0 \
	:: (set) & 2 -> n = 1 \
	:: (set) & 4 -> n = 2 \
	:: (set) & 8 -> n = 3 \
	:: (set) & 16 -> n = 4 \
	:: (set) & 32 -> n = 5 \
	fi

mtype = { Turn, Holder, Verdict };     /* what a waiter waits for */
mtype = { Held, Recalled, Verifying }; /* a set's state; zero once it is done */
mtype = { Checkpoint, Settle, Replay };

short queue[QUEUES];
short woken;
short timed;
short pending; /* requests that have not been answered */
short missed;  /* timed waiters whose wish for a nudge came too late */

typedef Job {
	mtype kind;
	byte files;
	byte client;
	short asker;
};
Job job[JOBS];
byte queued, ready, taken; /* sets of jobs */
byte grant_jobs[CLIENTS];  /* client->jobs */
short has_job;             /* requests */

/* These last for one d_step. */
hidden int current, was_in, waits, made, q, each, is_first;
hidden int nobody_left_asleep;

/* ---- queues.c ---- */

inline wake(waiters)
{
	woken = woken | (waiters)
}

inline pass_turn(which, gone)
{
	if
	:: which < TURNS && FIRST(queue[which]) > gone -> wake(FIRST(queue[which]))
	:: else
	fi
}

inline leave(waiter)
{
	woken = woken & ~waiter;
	timed = timed & ~waiter;
	missed = missed & ~waiter;
	for (q : 0 .. QUEUES - 1) {
		if
		:: queue[q] & waiter ->
			queue[q] = queue[q] & ~waiter;
#ifndef NO_PASS_ON_LEAVING
			pass_turn(q, waiter)
#endif
		:: else
		fi
	}
}

inline begin_offer(waiter)
{
	current = waiter;
	waits = 0;
	was_in = 0;
	timed = timed & ~current;
	missed = missed & ~current;
	for (q : 0 .. QUEUES - 1) {
		was_in = was_in | (queue[q] & current -> BIT(q) : 0);
		queue[q] = queue[q] & ~current
	}
}

inline end_offer()
{
#ifndef NO_PASS_AFTER_OFFER
	for (q : 0 .. TURNS - 1) {
		if
		:: was_in & BIT(q) -> pass_turn(q, current)
		:: else
		fi
	}
#endif
	skip /* a loop may not be the last statement of a d_step */
}

inline join(which)
{
	queue[which] = queue[which] | current
}

inline wait_in(which, why)
{
	join(which);
	waits = why
}

#if defined(PASS_JOBS)
#define SENIORS ((current - 1) & ~ALL_JOBS)
#elif defined(PASS_SENIORS)
#define SENIORS ALL_JOBS
#else
#define SENIORS (current - 1)
#endif

inline await_turn(which)
{
	if
	:: queue[which] & SENIORS -> wait_in(which, Turn)
	:: else
	fi
}

/* ---- jobs.c and answer.c ---- */

/* Whether jobs keep to their turns in that queue. */
#ifndef KEPT
#define KEPT(which) true
#endif

inline ready_if_first(n)
{
	is_first = (queued & JOB(n)) != 0;
	for (q : 0 .. TURNS - 1) {
		is_first = is_first && !(KEPT(q) && queue[q] & JOB(n) && queue[q] & (JOB(n) - 1))
	}
	if
	:: is_first ->
		queued = queued & ~JOB(n);
		ready = ready | JOB(n)
	:: else
	fi
}

/* Sets `made` to a number above that of every job there is. */
inline new_job(what, which_files, whose)
{
	made = 0;
	do
	:: (queued | ready | taken) >> made -> made++
	:: else -> break
	od;
	job[made].kind = what;
	job[made].files = which_files;
	job[made].client = whose
}

inline take_turn(which)
{
	queue[which] = queue[which] | JOB(made)
}

inline post()
{
	queued = queued | JOB(made);
	ready_if_first(made)
}

inline post_for_request()
{
	job[made].asker = current;
	has_job = has_job | current;
	post();
	waits = Verdict
}

#define READS_GRANT(n) (job[n].kind == Settle || job[n].kind == Replay)

inline take_job(n)
{
	ready = ready & ~JOB(n);
	taken = taken | JOB(n)
}

inline drop_job(n)
{
	has_job = has_job & ~job[n].asker;
	wake(job[n].asker);
	leave(JOB(n));
	queued = queued & ~JOB(n);
	ready = ready & ~JOB(n);
	taken = taken & ~JOB(n);
	job[n].kind = 0;
	job[n].files = 0;
	job[n].client = 0;
	job[n].asker = 0
}

/* What follows the job's own `finish` in arckfs_finish_job(). */
inline end_job(n)
{
	if
	:: READS_GRANT(n) ->
		grant_jobs[job[n].client]--;
#ifndef NO_WAKE_AT_JOB_END
		wake(queue[ON_CLIENT(job[n].client)])
#endif
	:: else
	fi;
	drop_job(n)
}

inline conclude(request)
{
	for (q : 0 .. JOBS - 1) {
		job[q].asker = job[q].asker & ~request
	}
	has_job = has_job & ~request;
	pending = pending & ~request;
	leave(request)
}

/* ---- Nudges and the back-off timer ---- */

byte announced[THREADS]; /* a set of one file, or zero */
byte awaited;            /* a set of threads */
byte nudges;             /* a set of clients */

inline back_off()
{
#ifndef NO_BACK_OFF
	timed = timed | current
#else
	skip
#endif
}

/*
 * The first half of ~WriteScope(). There is no fence, so the thread may look at `awaited` while
 * the end of its announcement is still in its store buffer. A nudge is a fence.
 */
inline step_aside(thread)
{
	if
	:: awaited & BIT(thread) ->
		awaited = awaited & ~BIT(thread);
		announced[thread] = 0;
#ifndef NO_NUDGE
		nudges = nudges | BIT(CLIENT_OF(thread))
#endif
	:: else
	fi
}

/* The second half: the store lands. */
inline end_announcement(thread)
{
	if
	:: announced[thread] && awaited & BIT(thread) ->
		missed = missed | timed & queue[ON_CLIENT(CLIENT_OF(thread))]
	:: else
	fi;
	announced[thread] = 0
}

inline take_nudge(client)
{
	nudges = nudges & ~BIT(client);
	wake(queue[ON_CLIENT(client)])
}

inline time_out(waiter)
{
	wake(waiter);
	timed = timed & ~waiter;
	missed = missed & ~waiter
}

/*
 * Whether the controller has nothing to do, and no event is on its way. Only the timers of `missed`
 * count, so that a timer cannot hide a wake-up that is lost in any other way.
 */
#define IDLE !(woken || ready || taken || nudges || missed)

/* For when the controller is idle, and no living thread is in a change. */
inline check_nobody_left_asleep()
{
	nobody_left_asleep = !pending && !queued;
	for (q : 0 .. QUEUES - 1) {
		nobody_left_asleep = nobody_left_asleep && !queue[q]
	}
	assert(nobody_left_asleep)
}
