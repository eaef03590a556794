/* libFuzzer's mutator for a target whose input holds JSON. It is a definition: include it once. */
#ifndef RANKUP_TESTS_JSON_MUTATOR_H
#define RANKUP_TESTS_JSON_MUTATOR_H

#include <stdint.h>
#include <string.h>

#include "util/text.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

/* Most changes of bytes only break the JSON, so every other one swaps a whole value instead. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    static const char *const values[] = {
        "0",    "1",    "2",  "3",  "-1",   "2147483647", "4294967296", "9223372036854775807",
        "0.5",  "null", "[]", "{}", "true", "\"\"",       "\"%n\"",     "-9223372036854775808",
        "[{}]", "[[]]"};
    const char *value = values[seed / 2 % COUNT_OF(values)];
    size_t start = size ? seed / 64 % size : 0, length = strlen(value), end;
    int depth = 0;

    while (start < size && data[start++] != ':')
        continue;
    for (end = start; end < size && (depth || (data[end] != ',' && data[end] != '}')); end++)
        depth += (data[end] == '{' || data[end] == '[') - (data[end] == '}' || data[end] == ']');
    if (seed % 2 || end == size || size - (end - start) + length > most)
        return LLVMFuzzerMutate(data, size, most);
    memmove(data + start + length, data + end, size - end);
    for (size_t i = 0; i < length; i++)
        data[start + i] = (uint8_t)value[i];
    return size - (end - start) + length;
}

#endif
