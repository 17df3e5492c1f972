# Reads the help of the command named in MANUAL_COMMAND, for page.awk and completion.awk.
# Command c has name[c], summary[c], usage[c], about[c], examples[c] and option_count[c]. Its
# option o has flags[c, o], argument[c, o], meaning[c, o] and group[c, o].

function fail(message) {
    print "manual: " message > "/dev/stderr"
    exit 1
}

# Fills `lines` with the command's output, and returns their number.
function ask(arguments, lines,    call, count, line) {
    call = "\"$MANUAL_COMMAND\" " arguments
    while ((call | getline line) > 0)
        lines[++count] = line
    if (close(call) != 0 || !count)
        fail("\"smolder " arguments "\" failed")
    return count
}

function trim(text) {
    sub(/^ +/, "", text)
    return text
}

# "-o, --output FILE  Meaning" is one option; "--from TIME, --to TIME  Meaning" is two.
function read_option(c, line, heading,    text, parts, count, i, o, words, names) {
    match(line, /^-[-a-z0-9]+( [^ ,]+)?(, -[-a-z0-9]+( [^ ,]+)?)*/)
    text = trim(substr(line, RLENGTH + 1))
    count = split(substr(line, 1, RLENGTH), parts, ", ")
    for (i = 1; i <= count; i++) {
        split(parts[i], words, " ")
        names = names words[1]
        if (words[1] !~ /^--/ && i < count) {
            names = names " "
            continue
        }
        o = ++option_count[c]
        flags[c, o] = names
        argument[c, o] = words[2]
        meaning[c, o] = text
        group[c, o] = heading
        names = ""
    }
}

function read_command(c,    lines, count, i, line, heading, first, o) {
    count = ask(name[c] " --help", lines)
    for (i = 1; i <= count; i++) {
        line = lines[i]
        if (sub(/^Usage: /, "", line)) {
            usage[c] = line
        } else if (line ~ /^[A-Z].*:$/ && lines[i - 1] == "") {
            heading = substr(line, 1, length(line) - 1)
        } else if (line ~ /^Each option is also an environment variable/) {
            takes_settings[c] = 1
            break
        } else if (line == "") {
            heading = ""
        } else if (heading == "") {
            about[c] = about[c] (about[c] == "" ? "" : " ") trim(line)
        } else if (heading == "Examples") {
            examples[c] = examples[c] substr(line, 3) "\n"
        } else if (line ~ /^  -/) {
            first = option_count[c] + 1
            read_option(c, trim(line), heading)
        } else {
            for (o = first; o <= option_count[c]; o++)
                meaning[c, o] = trim(meaning[c, o] " " trim(line))
        }
    }
    if (usage[c] == "")
        fail("\"smolder " name[c] " --help\" has no usage line")
}

function read_commands(    lines, count, i, words, c) {
    count = ask("--help", lines)
    for (i = 1; i <= count; i++) {
        if (lines[i] !~ /^  [a-z]+  /)
            continue
        split(lines[i], words, " ")
        c = ++command_count
        name[c] = words[1]
        summary[c] = trim(substr(lines[i], length(name[c]) + 3))
        read_command(c)
    }
    if (!command_count)
        fail("\"smolder --help\" lists no command")
}

BEGIN {
    read_commands()
}
