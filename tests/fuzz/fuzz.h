/* What the fuzz targets share. A target is one function, which libFuzzer or replay.c calls. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/buffer.h"

/* Sun, 06 Nov 2022 08:49:37 GMT */
#define FUZZ_WALL (INT64_C(1667724577) * SECOND)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define FUZZ_TARGET(input)                                                                         \
    static void try_input(struct span input);                                                      \
    int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {                                 \
        try_input((struct span){(const char *)data, size});                                        \
        return 0;                                                                                  \
    }                                                                                              \
    static void try_input(struct span input)

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

_Noreturn static inline void fuzz_fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, condition);
    abort();
}

/* Zero once the input has run out. */
static inline uint8_t fuzz_take_byte(struct span *input) {
    uint8_t byte = input->length ? (uint8_t)input->data[0] : 0;
    *input = span_skip(*input, 1);
    return byte;
}

/* In an allocation of just that size, so that ASan sees a read past either end. */
static inline char *fuzz_copy(struct span bytes) {
    char *copy = malloc(MAX(bytes.length, 1));
    REQUIRE(copy);
    return bytes.length ? memcpy(copy, bytes.data, bytes.length) : copy;
}

static inline bool fuzz_has_any(struct span text, struct span bytes) {
    for (size_t i = 0; i < bytes.length; i++)
        if (span_has(text, bytes.data[i]))
            return true;
    return false;
}

static inline int fuzz_remove_file(const char *path, const struct stat *status, int kind,
                                   struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static inline void fuzz_remove_folder(const char *folder) {
    nftw(folder, fuzz_remove_file, 8, FTW_DEPTH | FTW_PHYS);
}

#endif
