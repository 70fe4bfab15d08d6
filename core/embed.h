/* Files of the source tree, built into the program by the assembler.
 *
 * The compiler does not see them, so Makefile.am must list each in EXTRA_DIST and name it as a
 * prerequisite of the object that embeds it. */
#ifndef CORE_EMBED_H
#define CORE_EMBED_H

#include "core/span.h"

/* At file scope, defines `static struct span name(void)`, which gives the content of `path`, a
 * literal that is relative to the top of the tree. A NUL follows the content. The name must be
 * unique in the program: link-time optimisation may move the function away from its labels, so
 * they are global. */
#define EMBED(name, path)                                                                          \
    extern const char name##_start[], name##_end[];                                                \
    static struct span name(void) {                                                                \
        return (struct span){name##_start, (uintptr_t)name##_end - (uintptr_t)name##_start};       \
    }                                                                                              \
    __asm__(".pushsection .rodata\n"                                                               \
            ".globl " #name "_start, " #name "_end\n" #name "_start:\n"                            \
            ".incbin \"" SOURCE_TOP "/" path "\"\n" #name "_end:\n"                                \
            ".byte 0\n"                                                                            \
            ".popsection")

#endif
