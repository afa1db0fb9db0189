# Whether a cron daemon runs. It needs crontabs.sh and service/managers/common.sh.
# shellcheck disable=SC2154

# fd_is_cron PID ARGUMENT...: Debian's cron spells its children's name in capitals.
fd_is_cron() {
  case ${2##*/}\ ${3-} in cron\ * | crond\ * | 'busybox crond' | supercronic\ *) echo running;; esac
}

# fd_may_be_cron: on Linux, the processes' names rule it out with no process of our own.
fd_may_be_cron() {
  [ -r /proc/$$/comm ] || return 0
  for fd_file in /proc/[0-9]*/comm; do
    read -r fd_line <"$fd_file" && case $fd_line in *cron* | busybox*) return 0;; esac
  done
  return 1
}

# fd_cron_daemon: prints `running`, `stopped` or `not started`, or nothing if that can't be told.
# macOS starts its cron on demand, and systemd-cron has none.
fd_cron_daemon() {
  [ ! -d /System/Library/LaunchDaemons ] && [ ! -e /lib/systemd/system-generators/systemd-crontab-generator ] ||
    return 0
  fd_idle='not started'
  for fd_file in /var/run/crond.pid /var/run/cron.pid /var/run/crond.reboot /var/run/cron.reboot; do
    [ -e "$fd_file" ] || continue
    fd_idle=stopped
    read -r fd_pid <"$fd_file" || continue
    case $fd_pid in '' | *[!0-9]*) continue;; esac
    if read -r fd_line <"/proc/$fd_pid/stat"; then
      case $fd_line in
        *'(cron) T'* | *'(crond) T'*) echo stopped; return;;
        *'(cron) '[!Z]* | *'(crond) '[!Z]*) echo running; return;;
      esac
    elif [ -r /proc/$$/stat ] && [ ! -r /proc/1/stat ]; then
      # Under hidepid, only the answer to a signal 0, which does nothing, tells that a process is there.
      case $(kill -0 "$fd_pid" 2>&1) in *'not permitted'*) echo running;; *) echo stopped;; esac
      return
    fi
  done
  ! fd_may_be_cron || case $(fd_daemons 'cro[n]' fd_is_cron) in *running*) echo running; return;; esac
  # Debian's cron and cronie always write a pid file.
  if [ -r /proc/1/stat ] || [ -e /var/run/crond.reboot ] || [ -e /var/run/cron.reboot ] || ps -p 1 >/dev/null; then
    echo "$fd_idle"
  fi
} 2>/dev/null
