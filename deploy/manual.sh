#!/bin/bash
# Prints the manual page, made from the program's own --help. Usage: manual.sh PROGRAM
set -euo pipefail

program=$1

escape() {
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/^[.']/\\\\\\&&/"
}

# Prose is filled, and each flag is a paragraph with a tag. Usage lines and examples stay as they are.
help_as_roff() {
    escape | awk '
        function literal(wanted) { if (wanted != is_literal) print (wanted ? ".nf" : ".fi"); is_literal = wanted }
        /^$/ { literal(0); in_flags = 0; print ".PP"; next }
        /^Flags:/ { in_flags = 1; next }
        in_flags && /^   / { sub(/^ +/, ""); print "\\&" $0; next }
        in_flags {
            count = split(substr($0, 3), parts, /  +/)
            print ".TP\n.B " parts[1] (count > 1 ? "\n\\&" parts[2] : "")
            next
        }
        { literal($0 ~ /^(Usage:| )/ ? 1 : 0); print }
        END { literal(0) }'
}

# The commands under the titles of their tasks.
tasks_as_roff() {
    "$program" --help | escape | awk '
        /^[A-Z].*:$/ { print ".SS " substr($0, 1, length - 1) }
        /^  [a-z]/ { print ".TP 14\n.B " $1; $1 = ""; print substr($0, 2) }'
}

cat <<EOF
.TH FAULTLINE 1 "" "$("$program" --version)"
.nh
.ad l
.SH NAME
faultline \- a flight recorder for GPU and NPU jobs
.SH SYNOPSIS
.B faultline
.I COMMAND
.RI [ FLAGS ]
.SH DESCRIPTION
One agent a node watches every process that uses CUDA or AscendCL. When a job faults, hangs, leaks or is killed,
the agent has the evidence from the first occurrence, and only then brings in a debugger.
.SH TASKS
$(tasks_as_roff)
.SH COMMANDS
EOF
for command in $("$program" --help | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p'); do
    echo ".SS ${command//-/\\-}"
    "$program" "$command" --help | help_as_roff
done
echo '.SS kubectl faultline'
(exec -a kubectl-faultline "$program" --help) | help_as_roff
cat <<'EOF'
.SH SIGNALS
SIGHUP makes the agent read its settings again. SIGTERM and SIGINT stop it, which ends every hold.
.SH OVERHEAD
A probed driver call costs 1 to 20 microseconds, under \-\-budget. Launches are probed on request. Only a process that has
failed is paused, and for no longer than \-\-max\-pause. \fBfaultline doctor\fR measures the cost here.
.SH EXIT STATUS
2 for bad usage or input, and 1 if the machine lacks something. With a command, \fBrun\fR exits as that does.
.SH ENVIRONMENT
.TP
.B NO_COLOR
Unless it is empty, output to a terminal has no colour. Output to anything else never has.
.SH FILES
.TP
.I /etc/faultline.conf
Flags of \fBrun\fR, one on a line, such as "max\-pause = 3s".
.TP
.I /var/lib/faultline
Incidents, and messages that wait to be delivered. For root alone.
.SH SEE ALSO
The pages in share/doc/faultline, beside this manual.
EOF
