# Fills in a completion script. It follows help.awk, and replaces the lines @names, @summaries,
# @bash, @zsh and @fish with an entry for each command.

BEGIN {
    # What help gives only as prose. The key is the flag, or the command and the flag.
    choices["--profiles"] = "memory cpu wall mutex peak old none"
    choices["--auto-labels"] = "thread_name pid none"
    choices["--clock"] = "timers points"
    choices["--log"] = "off error warn info debug"
    choices["--type"] = "inuse_space inuse_objects alloc_space alloc_objects peak_space " \
                        "old_space cpu wall delay contentions"
    choices["--run"] = choices["--base-run"] = "latest all"
    choices["report --format"] = "top tree folded html pprof"
    choices["settings --format"] = "text markdown man names"

    for (c = 1; c <= command_count; c++) {
        operands[c] = usage[c] ~ /COMMAND\.\.\./ ? "command" : usage[c] ~ /\.\.\./ ? "files" : "none"
        if (!has_help(c))
            read_option(c, "-h, --help  Show help", "")
    }
}

function has_help(c,    o) {
    for (o = 1; o <= option_count[c]; o++)
        if (flags[c, o] ~ /--help$/)
            return 1
    return 0
}

function long_flag(c, o) {
    return substr(flags[c, o], index(flags[c, o], "--"))
}

# "none" for a switch; else "files", "folders", "text", or "words" and the words.
function takes(c, o,    flag, word) {
    flag = long_flag(c, o)
    word = argument[c, o]
    if (word == "")
        return "none"
    if ((name[c] " " flag) in choices)
        flag = name[c] " " flag
    if (flag in choices)
        return "words " choices[flag]
    if (word == "BOOL")
        return "words true false"
    if (gsub(/[|]/, " ", word))
        return "words " word
    return word ~ /^FOLDER/ ? "folders" : word ~ /^(FILE|PATH)$/ ? "files" : "text"
}

# The start of a meaning, with nothing that a shell would take for its own.
function brief(text) {
    sub(/(;| \().*/, "", text)
    gsub(/[][\\'"$`]/, "", text)
    return text
}

function print_bash(c,    o, count, each, i) {
    print "    " name[c] ")\n        operands='" operands[c] "'\n        takes=("
    for (o = 1; o <= option_count[c]; o++) {
        count = split(flags[c, o], each, " ")
        for (i = 1; i <= count; i++)
            print "            [" each[i] "]='" takes(c, o) "'"
    }
    print "        )\n        ;;"
}

function zsh_action(kind) {
    if (sub(/^words /, "", kind))
        return "(" kind ")"
    return kind == "files" ? "_files" : kind == "folders" ? "_files -/" : " "
}

function print_zsh(c,    o, count, each, i, is_switch) {
    print name[c] ")\n    _arguments -S" (operands[c] == "command" ? " -A '-*'" : "") " \\"
    for (o = 1; o <= option_count[c]; o++) {
        count = split(flags[c, o], each, " ")
        is_switch = takes(c, o) == "none"
        for (i = 1; i <= count; i++)
            print "        '*" each[i] (is_switch || each[i] !~ /^--/ ? "" : "=") \
                "[" brief(meaning[c, o]) "]" \
                (is_switch ? "" : ":value:" zsh_action(takes(c, o))) "' \\"
    }
    if (operands[c] == "command")
        print "        '*:::command:_normal' \\"
    if (operands[c] == "files")
        print "        '*:profile:_files' \\"
    print "        && return\n    ;;"
}

function fish_action(kind) {
    if (sub(/^words /, "", kind))
        return " -x -a '" kind "'"
    if (kind == "folders")
        return " -x -a '(__fish_complete_directories)'"
    return kind == "files" ? " -r -F" : kind == "text" ? " -x" : ""
}

function print_fish(c,    o, start) {
    print "complete -c smolder -n '__smolder_in \"\"; or __smolder_in help' -a " name[c] \
        " -d '" brief(summary[c]) "'"
    start = "complete -c smolder -n '__smolder_in " name[c] "'"
    for (o = 1; o <= option_count[c]; o++)
        print start (flags[c, o] ~ /^--/ ? "" : " -s " substr(flags[c, o], 2, 1)) \
            " -l " substr(long_flag(c, o), 3) fish_action(takes(c, o)) \
            " -d '" brief(meaning[c, o]) "'"
    if (operands[c] == "files")
        print start " -F"
}

$1 ~ /^@/ {
    for (c = 1; c <= command_count; c++) {
        if ($1 == "@names")
            print "        " name[c]
        else if ($1 == "@summaries")
            print "    '" name[c] ":" brief(summary[c]) "'"
        else if ($1 == "@bash")
            print_bash(c)
        else if ($1 == "@zsh")
            print_zsh(c)
        else
            print_fish(c)
    }
    next
}

{
    print
}
