#!/bin/sh
# Counts a command with nothing but sh and perf, and writes a file for `perfkit report` to read elsewhere.
#
#   sh collect.sh [-o performance.txt] [-e EVENTS] [--] COMMAND...
set -u
output=performance.txt
events=duration_time,task-clock,cycles,instructions,cache-references,cache-misses,branches,branch-misses
events=$events,L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses
events=$events,page-faults,context-switches,cpu-migrations

die() { echo "collect.sh: $*" >&2; exit 2; }

while [ $# -gt 0 ]; do
  case $1 in
    -o) [ $# -gt 1 ] || die "-o needs a file's name"; output=$2; shift 2 ;;
    -e) [ $# -gt 1 ] || die "-e needs a list of events"; events=$2; shift 2 ;;
    --) shift; break ;;
    -h | --help) echo "usage: sh collect.sh [-o FILE] [-e EVENTS] [--] COMMAND..."; exit 0 ;;
    -*) die "there is no option $1. Usage: sh collect.sh [-o FILE] [-e EVENTS] [--] COMMAND..." ;;
    *) break ;;
  esac
done
[ $# -gt 0 ] || die "no command was given. Usage: sh collect.sh [-o FILE] [-e EVENTS] [--] COMMAND..."
command -v "$1" >/dev/null 2>&1 || die "the command $1 was not found"
[ ! -s "$output" ] || die "$output exists already. Move it, or name another file with -o."

# Ubuntu's perf is a script that fails when no package matches the kernel. The binary behind it works.
for perf in perf /usr/lib/linux-tools/*/perf /usr/lib/linux*-tools-*/perf /usr/bin/perf_[0-9]* ""; do
  version=$("$perf" --version 2>/dev/null) && break
done
[ -n "$perf" ] || die "perf was not found. Install linux-perf (Debian), linux-tools-generic (Ubuntu) or perf."

# note NAME: writes standard input as comment lines, which perf's parsers pass over.
note() {
  while IFS= read -r line || [ -n "$line" ]; do printf '# perfkit %s: %s\n' "$1" "$line"; done
}
note_file() {
  [ -r "$2" ] || return 0
  if command -v tr >/dev/null 2>&1; then tr '\000' ' ' <"$2" | note "$1"; else note "$1" <"$2"; fi
}

(
  note_file cpuinfo /proc/cpuinfo
  note_file meminfo /proc/meminfo
  note_file os-release /etc/os-release
  note_file kernel /proc/sys/kernel/osrelease
  note_file model /proc/device-tree/model
  note_file compatible /proc/device-tree/compatible
  for hart in /proc/device-tree/cpus/cpu@*; do note_file cpu-compatible "$hart/compatible"; done
  note_file governor /sys/devices/system/cpu/cpu0/cpufreq/scaling_governor
  note_file max-khz /sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq
  if command -v uname >/dev/null 2>&1; then uname -m | note arch; else note_file arch /proc/sys/kernel/arch; fi
  echo "$version" | note perf
  printf '%s\n' "$*" | note command
) >"$output" || die "$output cannot be written. Name another file with -o."

# perf exits 0 when its child is killed, and changes its PATH. A shell in between mends both, and gives the
# command its locale back: perf's own must be C.
# shellcheck disable=SC2016,SC2089  # the inner shell evaluates this
COLLECT_RUN='PATH=$COLLECT_PATH
if [ -n "$COLLECT_LC_ALL" ]; then LC_ALL=$COLLECT_LC_ALL; else unset LC_ALL; fi
"$@"
status=$?
echo "# perfkit status: $status" >>"$COLLECT_OUTPUT"
exit $status'
COLLECT_PATH=$PATH COLLECT_LC_ALL=${LC_ALL:-} COLLECT_OUTPUT=$output
# shellcheck disable=SC2090
export COLLECT_RUN COLLECT_PATH COLLECT_LC_ALL COLLECT_OUTPUT
# shellcheck disable=SC2016
LC_ALL=C "$perf" stat -e "$events" -o "$output" --append -- /bin/sh -c 'eval "$COLLECT_RUN"' sh "$@"
status=$?
echo "collect.sh: wrote $output. Read it with: perfkit report $output" >&2
exit $status
