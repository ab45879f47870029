#!/bin/bash
# Prints the manual page, made from the program's own --help. Usage: manual.sh PROGRAM
set -euo pipefail

program=$1

escape() {
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/^[.']/\\\\\\&&/"
}

# Prose is filled; what is indented, and a usage line, stays as it is.
help_as_roff() {
    escape | awk '
        /^(Usage:| )/ { if (!is_literal) print ".nf"; is_literal = 1; print; next }
        { if (is_literal) print ".fi"; is_literal = 0; print ($0 == "" ? ".PP" : $0) }
        END { if (is_literal) print ".fi" }'
}

cat <<EOF
.TH FAULTLINE 1 "" "$("$program" --version)"
.SH NAME
faultline \- a flight recorder for GPU and NPU jobs
.SH SYNOPSIS
.B faultline
.I COMMAND
.RI [ FLAGS ]
.SH DESCRIPTION
One agent a node watches every process that uses CUDA or AscendCL. When a job faults, hangs, leaks or is killed,
the agent has the evidence from the first occurrence, and only then brings in a debugger.
.SH COMMANDS
EOF
for command in $("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p'); do
    echo ".SS $command"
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
