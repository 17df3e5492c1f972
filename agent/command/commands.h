/* The subcommands of `smolder`. argv[0] is the subcommand's name; the result is the exit status. */
#pragma once

enum { EXIT_USAGE = 2 };

int command_run(int argc, char **argv);
int command_sidecar(int argc, char **argv);
int command_report(int argc, char **argv);
int command_check(int argc, char **argv);
int command_settings(int argc, char **argv);
