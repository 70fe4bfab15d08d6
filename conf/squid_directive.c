#include "conf/squid_directive.h"

#include "conf/text_file.h"

static const char directives[] =
    "access_log acl always_direct append_domain auth_param cache cache_dir cache_effective_group "
    "cache_effective_user cache_log cache_mem cache_mgr cache_peer cache_peer_access "
    "cache_replacement_policy cache_store_log cache_swap_high cache_swap_low "
    "client_idle_pconn_timeout collapsed_forwarding connect_timeout coredump_dir debug_options "
    "delay_access delay_class delay_parameters delay_pools deny_info dns_nameservers dns_timeout "
    "dns_v4_first error_directory external_acl_type follow_x_forwarded_for forwarded_for "
    "hierarchy_stoplist hosts_file http_access http_port http_reply_access "
    "httpd_suppress_version_string https_port icap_enable icap_service icp_access icp_port include "
    "logfile_rotate logformat max_filedescriptors max_stale maximum_object_size "
    "maximum_object_size_in_memory memory_replacement_policy minimum_object_size negative_ttl "
    "never_direct offline_mode pid_filename quick_abort_max quick_abort_min quick_abort_pct "
    "range_offset_limit read_timeout refresh_pattern reply_body_max_size reply_header_access "
    "request_header_access request_header_add request_timeout server_idle_pconn_timeout "
    "shutdown_lifetime ssl_bump sslcrtd_children sslcrtd_program sslproxy_cert_error "
    "sslproxy_foreign_intermediate_certs store_id_program strip_query_terms tcp_outgoing_address "
    "tls_outgoing_options url_rewrite_program via visible_hostname workers";

bool squid_directive_refuse(struct span word, struct place place, struct faults *faults) {
    for (struct span rest = span_of(directives), each; text_next_word(&rest, &each);) {
        if (span_equal(word, each)) {
            faults_add(faults, place,
                       "%s is a directive of squid.conf; from-squid.md in the manual gives "
                       "Larder's key = value for each",
                       QUOTED(word));
            return true;
        }
    }
    return false;
}
