/* A stand-in for CANN's libruntime.so. A stream's handle is what waiting for it returns, if that is a code.
 */
#include <stdint.h>

enum {
    FIRST_CODE = 100000,
    DEBUG_REGISTER_FAIL = 507029
};

int rtDebugRegister(void *model, uint32_t mode, const void *buffer, uint32_t *stream, uint32_t *task);
int rtDebugRegisterForStream(void *owner, uint32_t mode, const void *buffer, uint32_t *stream,
                             uint32_t *task);
int rtDebugUnRegister(void *model);
int rtDebugUnRegisterForStream(void *stream);
int rtModelDestroy(void *model);
int rtStreamSynchronize(void *stream);

static void *volatile registered;

static int turn_on(void *owner, uint32_t *stream, uint32_t *task)
{
    if (registered == owner)
        return DEBUG_REGISTER_FAIL;
    registered = owner;
    *stream = 9;
    *task = 1;
    return 0;
}

int rtDebugRegister(void *model, uint32_t mode, const void *buffer, uint32_t *stream, uint32_t *task)
{
    return turn_on(model, stream, task);
}

int rtDebugRegisterForStream(void *owner, uint32_t mode, const void *buffer, uint32_t *stream, uint32_t *task)
{
    return turn_on(owner, stream, task);
}

int rtDebugUnRegister(void *model)
{
    registered = 0;
    return 0;
}

int rtDebugUnRegisterForStream(void *stream)
{
    registered = 0;
    return 0;
}

int rtModelDestroy(void *model)
{
    return !model;
}

int rtStreamSynchronize(void *stream)
{
    return (intptr_t)stream >= FIRST_CODE ? (int)(intptr_t)stream : 0;
}
