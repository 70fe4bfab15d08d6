/* Opening and closing a desk, and taking in its connections. For the desk's reactor, unless it says
 * otherwise. */
#ifndef PROXY_CLIENT_RECEPTION_H
#define PROXY_CLIENT_RECEPTION_H

#include "proxy/client/desk.h"

/* For a desk whose fields down to `serve_context` are set. It takes over the reference. */
void reception_open(struct desk *desk, struct broadcast *broadcast);
/* For requests that begin from now on. It takes over the reference. */
void reception_reconfigure(struct desk *desk, const struct client_options *options,
                           struct config_ref *config);
/* Closes a few idle connections, to clients and origins. False if there were none. */
bool reception_shed(struct desk *desk);
/* Ends every connection now. No socket may be on its way. */
void reception_close(struct desk *desk);

/* Any thread. Takes over an accepted socket, even if it then lacks the memory to serve it. */
void reception_send(struct desk *desk, int fd, const struct address *client, bool is_on_admin_port);
/* Any thread. Has the desk shed soon. */
void reception_ask_to_shed(struct desk *desk);
/* Any thread, once. Has it close the idle connections, and the others as their requests end. */
void reception_ask_to_drain(struct desk *desk);

#endif
