/* Debian's static libraries call these two, which glibc has only from 2.36 on. */
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define MOST_ENTROPY 256

void arc4random_buf(void *buffer, size_t size)
{
    for (size_t done = 0; done < size; done += MOST_ENTROPY)
        if (getentropy((char *)buffer + done, size - done < MOST_ENTROPY ? size - done : MOST_ENTROPY))
            abort();
}

uint32_t arc4random(void)
{
    uint32_t number;

    arc4random_buf(&number, sizeof(number));
    return number;
}
