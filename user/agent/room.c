#include "agent/room.h"

#include <string.h>

#include "base/cleanup.h"
#include "target/nvml.h"

struct measuring {
    struct room *room;
    const struct holder *self;
    const char *device;
};

static cJSON *new_holder(struct room *room, int64_t bytes)
{
    cJSON *object = json_append_object(room->holders);

    cJSON_AddNumberToObject(object, "bytes", (double)bytes);
    room->used += bytes;
    return object;
}

static void add_other(void *context, const struct holder *holder, const struct process_state *state)
{
    struct measuring *measuring = context;
    const struct holder *self = measuring->self;
    int64_t bytes = holder_bytes_on(holder, state, measuring->device);

    if (holder->ledger == self->ledger || bytes <= 0)
        return;
    for (size_t account = 0; account < ACCOUNT_PINNED && !measuring->room->capacity; account++)
        if (strcmp(holder->devices[account], measuring->device) == 0)
            measuring->room->capacity = state->accounts[account].capacity;

    cJSON *object = new_holder(measuring->room, bytes);
    bool is_orphan = holder_is_orphan(holder);
    holder_add_identity(object, holder);
    /* What an earlier run left behind may be in the same pod, and is no part of this one. */
    if (holder->job != self->job || (is_orphan && holder->who.parent != self->who.parent))
        cJSON_AddTrueToObject(object, "neighbour");
    if (is_orphan)
        cJSON_AddTrueToObject(object, "orphan");
    json_add_text(object, "partial", holder_flaw(holder, state));
}

void room_measure(struct room *room, const struct subject *subject, unsigned account, int64_t own_bytes)
{
    struct measuring measuring = {room, &subject->holder, subject->holder.devices[account]};

    room_clear(room);
    if (!(room->holders = cJSON_CreateArray()))
        return;
    room->capacity = subject->state.accounts[account].capacity;

    cJSON *self = new_holder(room, own_bytes);
    holder_add_identity(self, &subject->holder);
    cJSON_AddTrueToObject(self, "self");
    json_add_text(self, "partial", holder_flaw(&subject->holder, &subject->state));

    holders_visit(subject->services->holders, add_other, &measuring);
}

static bool uses_cuda(const struct process_state *state)
{
    for (unsigned api = 0; api < MAX_APIS; api++)
        if (state->calls[api] && vendor_of_api(api) == &vendor_cuda)
            return true;
    return false;
}

static void add_user(struct room *room, const struct nvml_user *user)
{
    cJSON *holder;

    cJSON_ArrayForEach (holder, room->holders)
        if (json_number(holder, "host_pid") == user->host_pid)
            return json_add_integer(holder, "nvml_bytes", (int64_t)user->bytes);
    holder = new_holder(room, (int64_t)user->bytes);
    json_add_integer(holder, "host_pid", user->host_pid);
    json_add_integer(holder, "nvml_bytes", (int64_t)user->bytes);
    cJSON_AddTrueToObject(holder, "neighbour");
}

void room_ask_driver(struct room *room, const struct subject *subject, unsigned account)
{
    struct error ignored;
    AUTO_FREE struct nvml_report *report =
        room->holders && uses_cuda(&subject->state) ? nvml_ask(&ignored) : NULL;
    const struct nvml_device *device = nvml_find(report, subject->holder.devices[account]);

    if (!device)
        return;
    for (size_t i = 0; i < device->user_count && i < NVML_MAX_USERS; i++)
        add_user(room, &device->users[i]);
    room->capacity = device->total_bytes;
    if ((int64_t)device->used_bytes > room->used)
        room->used = (int64_t)device->used_bytes;
}

void room_clear(struct room *room)
{
    cJSON_Delete(room->holders);
    *room = (struct room){0};
}
