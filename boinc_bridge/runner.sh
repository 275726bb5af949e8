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
        : >second_passed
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
    clock >"$job.log"
    (cd "$job" && exec "$program" "$@") <"$job.stdin" >"$stdout" 2>"$job.stderr" &
    echo "$job $! $((milliseconds / 1000 + 1))" >running
    wait $! 2>/dev/null
    status=$?
    : >running
    clock >>"$job.log"
    [ ! -f "$job.stopped" ] || status=stopped
    echo "limit $milliseconds${newline}status $status" >>"$job.log"
    ended="$ended $job"
    case " $success " in
        *" $status "*)
            : >worked
            # A whole folder goes back without the shared inputs, unless the job changed them.
            case "$kept " in *" . "*)
                for pair in $copies; do
                    decode "${pair#*/}"
                    ! cmp -s "$slot/${pair%%/*}" "$job/$text" || rm "$job/$text"
                done
                ;;
            esac
            ;;
        *)
            [ "$status" != stopped ] || : >worked
            tail -c 2000 "$job.stderr" >"$job.complaint"
            { cat "$job.complaint" && echo "${newline}kotree: status $status"; } >last_failure
            ;;
    esac
}

# Sets $path to where a job that succeeded left the output $text.
find_output() {
    case $text in stdout | stderr) path=$1.$text ;; *) path=$1/$text ;; esac
    [ ! -f "$1.complaint" ] && [ -e "$path" ]
}

# Adds the size of one output to the log of each job that has ended.
measure() {
    name=$1
    decode_name "$name"
    set --
    for each in $ended; do
        find_output "$each" && [ -f "$path" ] && set -- "$@" "$path"
    done
    [ $# = 0 ] || wc -c "$@" | while read -r bytes file; do
        case $file in [0-9]*) printf 'size %s %s\n' "$name" "$bytes" >>"${file%%[./]*}.log" ;; esac
    done
}

# Packs these jobs' logs and outputs, and says whether there is room for them.
pack() {
    jobs=$* allowed=$(($# * room))
    set --
    for each in $jobs; do
        set -- "$@" "$each.log"
        [ ! -f "$each.complaint" ] || set -- "$@" "$each.complaint"
    done
    for name in $kept; do
        decode_name "$name"
        for each in $jobs; do
            find_output "$each" && set -- "$@" "$path"
        done
    done
    tar cf packed "$@" || exit 1
    [ "$(wc -c <packed)" -le "$allowed" ]
}

# Packs and deletes the jobs that have ended. Doing so for each would take longer than a short job.
put_away() {
    for name in $sized; do
        measure "$name"
    done
    # shellcheck disable=SC2086
    if ! pack $ended; then
        for one in $ended; do
            pack "$one" || { echo full >>"$one.log" && tar cf packed "$one.log"; } || exit 1
            cat packed
        done >joined
        mv joined packed
    fi
    mv packed "done/$job" || exit 1
    set -- second_passed
    for each in $ended; do
        set -- "$@" "$each" "$each.log" "$each.stdin" "$each.stdout" "$each.stderr"
    done
    rm -rf "$@"
    printf '%de-3\n' $((finished * 1000 / total)) >../kotree_progress
    ended=
}

# A task that the client starts again keeps the jobs that it had done, and no trace of any other.
mkdir -p kotree_work/done && cd kotree_work || exit 1
rm -rf [0-9]* running
last_done=-1
for file in done/[0-9]*; do
    [ ! -f "$file" ] || [ "${file#*/}" -le "$last_done" ] || last_done=${file#*/}
done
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
kept='' sized='' ended='' finished=0
set -f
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
            [ "$job" -le "$last_done" ] || cp "$source" "$job/$text" || exit 1
            ;;
        run)
            finished=$((finished + 1))
            [ "$job" -gt "$last_done" ] || continue
            [ "$has_links" = 0 ] || (set +f && exec ln -s "$PWD"/links/* "$job" 2>/dev/null)
            run "$@"
            if [ -f second_passed ] || [ "$finished" = "$total" ]; then put_away; fi
            ;;
        *) echo "kotree: this version cannot do: $line" >&2 && exit 1 ;;
    esac
done <list
set +f

# If nothing worked, the host may be at fault, so BOINC should try another.
[ -f worked ] || { cat last_failure >&2 && exit 1; }
cat done/* >../kotree_results && cd .. && rm -rf kotree_work
