#include "escalate/mi_parse.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define MAX_DEPTH 16
#define MAX_VALUES 100000

struct parser {
    const char *next;
    unsigned values;
};

static char unescape(const char **text)
{
    static const char names[] = "abefnrtv";
    static const char meanings[] = "\a\b\033\f\n\r\t\v";
    const char *named = strchr(names, **text);
    unsigned octal = 0;

    if (**text < '0' || **text > '7') {
        const char *character = named ? &meanings[named - names] : *text;

        ++*text;
        return *character;
    }
    for (int digits = 0; digits < 3 && **text >= '0' && **text <= '7'; digits++)
        octal = octal * 8 + (*(*text)++ - '0');
    return (char)octal;
}

bool mi_parse_string(const char **text, char *out, size_t size)
{
    const char *next = *text;
    size_t used = 0;

    if (*next++ != '"')
        return false;
    while (*next && *next != '"') {
        char character = *next++;

        if (character == '\\' && *next)
            character = unescape(&next);
        if (used + 1 < size)
            out[used++] = character;
    }
    out[used] = '\0';
    if (!*next)
        return false;
    *text = next + 1;
    return true;
}

static cJSON *parse_items(struct parser *parser, cJSON *container, char end, int depth);

static cJSON *parse_value(struct parser *parser, int depth)
{
    char raw[512];
    char clean[1024];

    if (depth > MAX_DEPTH || ++parser->values > MAX_VALUES)
        return NULL;
    if (*parser->next == '{' || *parser->next == '[') {
        bool is_tuple = *parser->next++ == '{';

        return parse_items(parser, is_tuple ? cJSON_CreateObject() : cJSON_CreateArray(),
                           is_tuple ? '}' : ']', depth + 1);
    }
    if (!mi_parse_string(&parser->next, raw, sizeof(raw)))
        return NULL;
    return cJSON_CreateString(text_clean(clean, sizeof(clean), raw));
}

static bool parse_item(struct parser *parser, cJSON *container, int depth)
{
    size_t length = strspn(parser->next, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
    char name[64] = "";

    if (parser->next[length] == '=') {
        snprintf(name, sizeof(name), "%.*s", (int)length, parser->next);
        parser->next += length + 1;
    }

    cJSON *value = parse_value(parser, depth);

    if (cJSON_IsArray(container) ? cJSON_AddItemToArray(container, value)
                                 : cJSON_AddItemToObject(container, name, value))
        return true;
    cJSON_Delete(value);
    return false;
}

/* Takes over the container. */
static cJSON *parse_items(struct parser *parser, cJSON *container, char end, int depth)
{
    for (bool first = true; *parser->next != end; first = false) {
        if ((!first && *parser->next++ != ',') || !parse_item(parser, container, depth)) {
            cJSON_Delete(container);
            return NULL;
        }
    }
    parser->next++;
    return container;
}

cJSON *mi_parse_results(const char *text)
{
    return parse_items(&(struct parser){.next = text}, cJSON_CreateObject(), '\0', 0);
}
