#!/bin/sh
# Runs a work unit's jobs one after another, beneath BOINC's wrapper:
#     kotree_runner PROGRAM [THREADS [GPU]]
# It unpacks them from kotree_jobs, and packs what they leave into kotree_results; runner.py has
# both formats. Only this file is signed, so nothing in kotree_jobs is ever run as code.

slot=$PWD
case $1 in /*) program=$1 ;; *) program=$slot/$1 ;; esac
case $2 in [1-9]*) export OMP_NUM_THREADS="$2" ;; esac
case $3 in [0-9]*) gpu=$3 ;; *) gpu=0 ;; esac
newline='
'

# Sets $text to a line's value, with its escapes undone.
decode() {
    text=$1
    while :; do
        case $text in *@*) text=${text%%@*}$gpu${text#*@} ;; *) break ;; esac
    done
    case $text in *\\*) text=$(printf '%b.' "$text") && text=${text%.} ;; esac
}

# The same, for a name that must stay inside the job's folder.
decode_name() {
    decode "$1"
    case /$text/ in //* | */../*) echo "kotree: bad file name $text" >&2 && exit 1 ;; esac
}

clock() {
    if [ -r /proc/uptime ]; then read -r now _ </proc/uptime; else now=$(date +%s); fi
    echo "clock $now"
    times
}

stop_tree() {
    kill -STOP "$1"
    for child in $(ps -A -o pid= -o ppid= | awk -v parent="$1" '$2 == parent { print $1 }'); do
        stop_tree "$child"
    done
    kill -KILL "$1"
}

# Stops a job at its limit. Counting seconds leaves out the time for which the task is suspended.
watch() {
    watched=
    while sleep 1 && kill -0 $$; do
        read -r job pid seconds <running || continue
        [ "$job" = "$watched" ] || watched=$job count=0
        if [ $((count += 1)) -gt "$seconds" ]; then
            : >"$job.stopped"
            stop_tree "$pid"
        fi
    done
}

run() {
    [ -f "$job.stdin" ] || : >"$job.stdin"
    case $kept$sized in *stdout*) stdout=$job.stdout ;; *) stdout=/dev/null ;; esac
    rm -f "$job.stopped"
    clock >"$job.log"
    (cd "$job" && exec "$program" "$@") <"$job.stdin" >"$stdout" 2>"$job.stderr" &
    echo "$job $! $((milliseconds / 1000 + 1))" >running
    wait $! 2>/dev/null
    status=$?
    : >running
    clock >>"$job.log"
    [ ! -f "$job.stopped" ] || status=stopped
    echo "limit $milliseconds${newline}status $status" >>"$job.log"
}

# Sets $path to where the job left that output.
find_output() {
    decode_name "$1"
    case $text in stdout | stderr) path=$job.$text ;; *) path=$job/$text ;; esac
    [ -e "$path" ]
}

# Packs the job's log, and its outputs if it succeeded and there is room for them.
pack() {
    set -- "$job.log"
    case " $success " in
        *" $status "*)
            : >worked
            set -f
            for name in $sized; do
                find_output "$name" && printf 'size %s %s\n' "$name" "$(wc -c <"$path")"
            done >>"$job.log"
            # A whole folder goes back without the shared inputs, unless the job changed them.
            case "$kept " in *" . "*)
                for pair in $copies; do
                    decode "${pair#*/}"
                    ! cmp -s "$slot/${pair%%/*}" "$job/$text" || rm "$job/$text"
                done
                ;;
            esac
            for name in $kept; do
                find_output "$name" && set -- "$@" "$path"
            done
            set +f
            ;;
        *)
            [ ! -f "$job.stopped" ] || : >worked
            tail -c 2000 "$job.stderr" >"$job.complaint"
            { cat "$job.complaint" && echo "${newline}kotree: status $status"; } >last_failure
            set -- "$@" "$job.complaint"
            ;;
    esac
    tar cf packed "$@" || exit 1
    if [ "$(wc -c <packed)" -gt "$room" ]; then
        echo "full" >>"$job.log"
        tar cf packed "$job.log" || exit 1
    fi
    mv packed "done/$job" && rm -rf "$job" "$job".*
}

# A task that the client starts again keeps the jobs that it had done, and no trace of any other.
mkdir -p kotree_work/done && cd kotree_work || exit 1
rm -rf [0-9]* running
tar xzf ../kotree_jobs || exit 1
megaflops=$(sed -n 's/.*<p_fpops>\([1-9][0-9]*\)[0-9]\{6\}[.<].*/\1/p' ../init_data.xml)

# The version's other files, such as a script or a library, are linked into each job's folder.
set --
for file in "$slot"/*; do
    case ${file##*/} in
        boinc_* | kotree_* | wrapper* | init_data.xml | job.xml | stderr.txt) ;;
        *) [ "$file" = "$program" ] || set -- "$@" "$file" ;;
    esac
done
mkdir -p links && { [ $# = 0 ] || ln -sf "$@" links; }
has_links=$#

watch >/dev/null 2>&1 &
watcher=$!
trap 'kill $watcher' EXIT
kept='' sized='' finished=0
while IFS= read -r line; do
    value=${line#* }
    case ${line%% *} in
        jobs | room | speed | job | limit)
            case $value in '' | *[!0-9]*) echo "kotree: bad line $line" >&2 && exit 1 ;; esac
            ;;
    esac
    case ${line%% *} in
        jobs) total=$value ;;
        room) room=$value ;;
        speed) megaflops=${megaflops:-$value} ;;
        success) success=$value ;;
        keep) kept="$kept $value" ;;
        size) sized="$sized $value" ;;
        job) job=$value copies='' && set -- ;;
        limit) milliseconds=$((value * 1000 / megaflops)) ;;
        arg) decode "$value" && set -- "$@" "$text" ;;
        copy)
            decode_name "${value%% *}" && source=$slot/$text
            decode_name "${value#* }"
            copies="$copies ${value%% *}/${value#* }"
            [ -f "done/$job" ] || cp "$source" "$job/$text" || exit 1
            ;;
        run)
            if [ ! -f "done/$job" ]; then
                [ "$has_links" = 0 ] || ln -s "$PWD"/links/* "$job" 2>/dev/null
                run "$@"
                pack
            fi
            printf '%de-3\n' $(((finished += 1) * 1000 / total)) >../kotree_progress
            ;;
        *) echo "kotree: this version cannot do: $line" >&2 && exit 1 ;;
    esac
done <list

# If nothing worked, the host may be at fault, so BOINC should try another.
[ -f worked ] || { cat last_failure >&2 && exit 1; }
cat done/* >../kotree_results && cd .. && rm -rf kotree_work
