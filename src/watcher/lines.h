/* Lines of text from a probe or a standby. */
#ifndef RANKUP_WATCHER_LINES_H
#define RANKUP_WATCHER_LINES_H

#include "util/strlist.h"
#include "util/text.h"

/*
 * Never waits. Adds the lines that have become whole, and keeps the rest in unread. Gives false if
 * the socket has ended, or limit bytes have piled up.
 */
bool lines_receive(int socket, size_t limit, struct text *unread, struct strlist *lines);

#endif
