/* Prints the file offset of each probe that the agent would put on a library. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "probe/sites.h"

int main(int argc, char **argv)
{
    static struct sites sites;
    struct error error;

    if (argc != 2)
        return 2;
    if (strcmp(argv[1], SITES_HELPER) == 0)
        return sites_helper_main(NULL);
    if (sites_find(open(argv[1], O_RDONLY), &sites, &error)) {
        puts(error.text);
        return 1;
    }
    for (size_t i = 0; i < sites.count; i++)
        printf("%" PRIu64 "\n", sites.items[i].offset);
    return 0;
}
