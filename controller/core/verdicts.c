/* What the verifier calls while it carries out a job. */
#include "controller/core/parts.h"

bool arckfs_core_has_jobs(const struct arckfs_core *core)
{
	return arckfs_has_jobs(&core->pool);
}

struct arckfs_job *arckfs_core_take_job(struct arckfs_core *core)
{
	return arckfs_take_job(&core->pool);
}

struct arckfs_job *arckfs_core_find_job(const struct arckfs_core *core, uint64_t id)
{
	for_each_in(job, &core->pool.taken_jobs, arckfs_job, stage)
		if (job->upcall.id == id)
			return job;
	return NULL;
}

int arckfs_core_reserve(struct arckfs_job *job, struct arckfs_reservation *reservation)
{
	return arckfs_reserve_for(job, reservation);
}

int arckfs_core_commit(struct arckfs_job *job, struct arckfs_journal_record *records,
		       uint64_t count)
{
	TRY(arckfs_commit_step(job->pool->tables, records, count));
	job->committed = true;
	arckfs_end_promises(job);
	return 0;
}

int arckfs_core_start_backlog(struct arckfs_job *job, uint64_t count)
{
	TRY(arckfs_start_backlog(job->pool->tables, count));
	job->committed = true;
	return 0;
}

int arckfs_core_step_backlog(struct arckfs_job *job)
{
	TRY(arckfs_step_backlog(job->pool->tables, job->pool->core->step));
	arckfs_end_promises(job);
	return 0;
}

void arckfs_core_finish_job(struct arckfs_job *job, int result)
{
	arckfs_finish_job(job, result);
}
