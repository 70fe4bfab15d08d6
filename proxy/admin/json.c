#include "proxy/admin/json.h"

#include "core/escape.h"

json_t *json_from_bytes(struct span bytes) {
    json_t *string = json_stringn(bytes.length ? bytes.data : "", bytes.length);
    if (string)
        return string;
    struct buffer escaped = {0};
    escape_percent(&escaped, bytes, SPAN(""));
    string = escaped.failed ? NULL : json_string(buffer_text(&escaped));
    buffer_free(&escaped);
    return string;
}

static int add_to_buffer(const char *text, size_t length, void *buffer) {
    buffer_add(buffer, (struct span){text, length});
    return 0;
}

enum step json_answer(struct local_request *local, int status, json_t *value) {
    local->status = status;
    local->content_type = "application/json";
    local->body.failed |= !value || json_dump_callback(value, add_to_buffer, &local->body,
                                                       JSON_REAL_PRECISION(15)) != 0;
    buffer_add_byte(&local->body, '\n');
    json_decref(value);
    return STEP_DONE;
}

enum step json_refuse(struct local_request *local, int status, const char *format, ...) {
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    json_t *error = json_pack("{s:o}", "error", json_from_bytes(buffer_span(&text)));
    buffer_free(&text);
    return json_answer(local, status, error);
}
