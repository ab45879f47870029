#!/bin/bash
# Prints the completion for bash, made from the program's own --help. Usage: completion.sh PROGRAM
set -euo pipefail

program=$1
commands=$("$program" --help | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p' | xargs)

# An example may show another program's flags.
help_of() {
    local help
    help=$("$program" "$1" --help | sed -e '/^Examples:/,$d')
    [[ $help != *"FLAGS OF RUN"* ]] || help_of run
    echo "$help"
}

flags_of() {
    { help_of "$1" && echo --help; } | grep -oE -- '--[a-z][a-z_-]*' | sort -u | xargs
}

# A flag that takes one of a few words names them, as in "--stderr-tail on|off".
value_cases_of() {
    help_of "$1" | sed -nE "s/^  (-., )?(--[a-z_-]+) ([a-z]+(\|[a-z0-9]+)+)( .*)?$/$1 \2 \3/p" |
        while read -r command flag words; do
            echo "        '$command $flag') choices='${words//|/ }' ;;"
        done
}

cat <<EOF
# Completion for faultline. Where it offers nothing, bash completes file names.
_faultline() {
    local word=\${COMP_WORDS[COMP_CWORD]} flag=\${COMP_WORDS[COMP_CWORD - 1]} choices=
    # Bash makes three words of --flag=value.
    [[ \$flag != = ]] || flag=\${COMP_WORDS[COMP_CWORD - 2]}
    [[ \$word != = ]] || word=
    if [[ \$COMP_CWORD == 1 || (\$COMP_CWORD == 2 && \${COMP_WORDS[1]} == help) ]]; then
        choices="$commands help --help --version"
    elif [[ " \${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
        choices=
    elif [[ \$word == -* ]]; then
        case \${COMP_WORDS[1]} in
EOF
for command in $commands; do
    echo "        $command) choices='$(flags_of "$command")' ;;"
done
cat <<'EOF'
        esac
    else
        case "${COMP_WORDS[1]} $flag" in
EOF
for command in $commands; do
    value_cases_of "$command"
done
cat <<'EOF'
        esac
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _faultline faultline
EOF
