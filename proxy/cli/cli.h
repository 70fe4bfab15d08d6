/* The command line. */
#ifndef PROXY_CLI_CLI_H
#define PROXY_CLI_CLI_H

/* Does what the arguments of main ask, and returns the exit status. */
int cli_run(int count, char **words);

#endif
