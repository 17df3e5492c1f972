# Fills in a man page. It follows help.awk, and replaces these lines:
#   @synopsis, @commands, @settings   from the command
#   @declare HEADER NAME...           the declarations of functions, macros, structs and enums

function swap(text, from, to,    at, done) {
    while ((at = index(text, from))) {
        done = done substr(text, 1, at - 1) to
        text = substr(text, at + length(from))
    }
    return done text
}

function roff(text) {
    text = swap(swap(swap(text, "\\", "\\e"), "-", "\\-"), "'", "\\(aq")
    return (text ~ /^\./ ? "\\&" : "") swap(text, "^", "\\(ha")
}

function print_usage(c) {
    print "\\fBsmolder " name[c] "\\fR" roff(substr(usage[c], length("smolder " name[c]) + 1))
}

function print_flags(c, o, ending) {
    print "\\fB" roff(swap(flags[c, o], " ", ", ")) "\\fR" \
        (argument[c, o] == "" ? "" : "\\ \\fI" roff(argument[c, o]) "\\fR") ending
}

function print_options(c,    o, new_group) {
    if (takes_settings[c])
        print ".PP\nIts options are settings, which are described under ENVIRONMENT:"
    for (o = 1; o <= option_count[c]; o++) {
        new_group = group[c, o] != group[c, o - 1]
        if (takes_settings[c]) {
            if (new_group)
                print ".TP\n" roff(group[c, o])
            print_flags(c, o, group[c, o] == group[c, o + 1] ? "," : "")
            continue
        }
        if (new_group)
            print ".PP\n" roff(group[c, o]) ":"
        print meaning[c, o] == meaning[c, o - 1] ? ".TQ" : ".TP"
        print_flags(c, o, "")
        if (meaning[c, o] != meaning[c, o + 1])
            print roff(meaning[c, o]) "."
    }
}

function print_command(c) {
    print ".SS smolder " name[c]
    print_usage(c)
    print ".PP\n" roff(about[c])
    print_options(c)
    if (examples[c] != "")
        print ".PP\nExamples:\n.IP\n.EX\n" roff(examples[c]) ".EE"
}

function print_declaration(header, wanted,    path, line, ending) {
    path = ENVIRON["MANUAL_HEADERS"] "/" header
    while ((getline line < path) > 0) {
        if (!ending && match(line, "^#define " wanted "[(][^)]*[)]")) {
            line = substr(line, length("#define ") + 1, RLENGTH - length("#define "))
            ending = "[)]$"
        } else if (!ending && line ~ ("^(struct|enum) " wanted " [{]")) {
            ending = "^[}];"
        } else if (!ending && line ~ ("^SMOLDER_API .*[ *]" wanted "[(]")) {
            ending = ";$"
        }
        if (!ending)
            continue
        sub(/^SMOLDER_API |^            /, "", line)
        print roff(line)
        if (line ~ ending)
            break
    }
    close(path)
    if (!ending)
        fail(header " does not declare " wanted)
}

$1 == "@synopsis" {
    for (c = 1; c <= command_count; c++) {
        print_usage(c)
        print ".br"
    }
    next
}

$1 == "@commands" {
    for (c = 1; c <= command_count; c++)
        print_command(c)
    next
}

$1 == "@settings" {
    count = ask("settings --format man", settings)
    for (i = 1; i <= count; i++)
        print settings[i]
    next
}

$1 == "@declare" {
    print (previous ~ /^\.SS/ ? "" : ".PP\n") ".EX"
    for (i = 3; i <= NF; i++)
        print_declaration($2, $i)
    print ".EE\n.PP"
    next
}

{
    previous = $0
    print swap(swap($0, "@version@", ENVIRON["MANUAL_RELEASE"]), "@date@", ENVIRON["MANUAL_DATE"])
}
