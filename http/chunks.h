/* Decodes the chunked body of a response. llhttp, which decodes those of requests, refuses forms
 * that origins send and that leave no doubt: spaces after a size, several extensions, and untidy
 * trailers. The lines around content must still end in CRLF. */
#ifndef HTTP_CHUNKS_H
#define HTTP_CHUNKS_H

#include "http/strict.h"

/* A zeroed one is at the start of a body. */
struct http_response_chunks {
    uint64_t size;           /* as far as it has been read, and then what is left of the chunk */
    uint32_t framing_length; /* since the last content */
    uint8_t state;
};

/* As http_chunks_decode. */
enum http_chunks_result http_response_chunks_decode(struct http_response_chunks *chunks, char *data,
                                                    size_t length, size_t *used,
                                                    size_t *content_length);

#endif
