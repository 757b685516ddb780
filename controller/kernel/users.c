/* Counts each user's clients and keepers, and holds them to their limits. */
#include "controller/kernel/kernel.h"

struct arckfs_user {
	struct hlist_node in_pool;
	kuid_t uid;
	u32 places; /* the dead keep theirs until they are reaped, since they still use memory */
	struct arckfs_headcount heads;
};

static bool is_root(kuid_t uid)
{
	return uid_eq(uid, GLOBAL_ROOT_UID);
}

static struct arckfs_user *user_of(struct arckfs_platform *pool, kuid_t uid)
{
	struct arckfs_user *user;

	hash_for_each_possible(pool->users, user, in_pool, __kuid_val(uid))
		if (uid_eq(user->uid, uid))
			return user;
	return NULL;
}

/* Returns the caller's record, which is `*spare` if it had none. Needs `slots_lock`. */
static struct arckfs_user *caller_in(struct arckfs_platform *pool, struct arckfs_user **spare)
{
	const kuid_t uid = current_euid();
	struct arckfs_user *user = user_of(pool, uid);

	if (!user) {
		swap(user, *spare);
		user->uid = uid;
		hash_add(pool->users, &user->in_pool, __kuid_val(uid));
	}
	return user;
}

/* Frees the record if it counts nothing. Needs `slots_lock`. */
static void put_user_record(struct arckfs_user *user)
{
	if (!user->places && !user->heads.clients && !user->heads.keepers) {
		hash_del(&user->in_pool);
		kfree(user);
	}
}

static bool has_room_for(const struct arckfs_platform *pool, const struct arckfs_user *user)
{
	const u32 places = arckfs_places_in(&pool->tables.geometry);

	if (is_root(user->uid))
		return pool->taken_count < places;
	return user->places < arckfs_user_places(places) &&
	       pool->taken_count + ARCKFS_ROOT_CLIENTS < places;
}

int arckfs_take_place(struct arckfs_client *client)
{
	struct arckfs_platform *pool = client->pool;
	struct arckfs_user *spare = kzalloc(sizeof(*spare), GFP_KERNEL_ACCOUNT);
	struct arckfs_user *user;
	int error;

	if (!spare)
		return -ENOMEM;
	spin_lock(&pool->slots_lock);
	user = caller_in(pool, &spare);
	error = pool->closed ? -ENODEV : has_room_for(pool, user) ? 0 : -EUSERS;
	if (!error) {
		client->payer = user;
		user->places++;
		user->heads.clients++;
		pool->heads.clients++;
		pool->taken_count++;
		client->number = find_first_zero_bit(pool->taken, ARCKFS_MAX_CLIENTS);
		__set_bit(client->number, pool->taken);
		kref_get(&client->refs);
		smp_store_release(&pool->clients[client->number], client);
	}
	put_user_record(user);
	spin_unlock(&pool->slots_lock);
	kfree(spare);
	return error;
}

void arckfs_count_death(struct arckfs_client *client)
{
	struct arckfs_platform *pool = client->pool;

	if (!client->payer)
		return;
	spin_lock(&pool->slots_lock);
	client->payer->heads.clients--;
	pool->heads.clients--;
	put_user_record(client->payer);
	spin_unlock(&pool->slots_lock);
}

struct arckfs_client *arckfs_free_place(struct arckfs_platform *pool, u32 number)
{
	struct arckfs_client *client;

	spin_lock(&pool->slots_lock);
	client = pool->clients[number];
	WRITE_ONCE(pool->clients[number], NULL);
	pool->taken_count -= __test_and_clear_bit(number, pool->taken);
	if (client) {
		client->payer->places--;
		put_user_record(client->payer);
	}
	spin_unlock(&pool->slots_lock);
	return client;
}

struct arckfs_user *arckfs_count_keeper(struct arckfs_platform *pool)
{
	struct arckfs_user *spare = kzalloc(sizeof(*spare), GFP_KERNEL_ACCOUNT);
	struct arckfs_user *user;
	int error = 0;

	if (!spare)
		return ERR_PTR(-ENOMEM);
	spin_lock(&pool->slots_lock);
	user = caller_in(pool, &spare);
	if (pool->closed && !pool->lost)
		error = -ENXIO;
	else if (user->heads.keepers >= ARCKFS_USER_KEEPERS && !is_root(user->uid))
		error = -ENFILE;
	user->heads.keepers += !error;
	pool->heads.keepers += !error;
	put_user_record(user);
	spin_unlock(&pool->slots_lock);
	kfree(spare);
	return error ? ERR_PTR(error) : user;
}

void arckfs_uncount_keeper(struct arckfs_platform *pool, struct arckfs_user *payer)
{
	spin_lock(&pool->slots_lock);
	payer->heads.keepers--;
	pool->heads.keepers--;
	put_user_record(payer);
	spin_unlock(&pool->slots_lock);
}

long arckfs_take_census(struct arckfs_platform *pool, struct arckfs_census __user *out)
{
	struct arckfs_census census = {
		.places = arckfs_places_in(&pool->tables.geometry),
		.is_root = is_root(current_euid()),
	};
	const struct arckfs_user *user;

	spin_lock(&pool->slots_lock);
	census.all = pool->heads;
	user = user_of(pool, current_euid());
	if (user)
		census.own = user->heads;
	spin_unlock(&pool->slots_lock);
	return copy_to_user(out, &census, sizeof(census)) ? -EFAULT : 0;
}
