# Reads the login's crontab and the system's. The second needs read.sh.
# Reads: fd_most_lines.
# shellcheck disable=SC2154

fd_crontab() { fd_login_only; exec crontab -l; }

# fd_cron_dialect NAME: sets fd_dialect, and sends `NAME is DIALECT` for one that we know. BusyBox's shell may
# name its own applet with no path. Alpine links `crontab` to bbsuid, which starts it. With -p, cronie minds no mode.
# shellcheck disable=SC3013
fd_cron_dialect() {
  [ -z "${fd_dialect+set}" ] || return 0
  fd_which=$(command -v crontab) fd_dialect=
  if [ "$fd_which" = crontab ] || [ "$fd_which" -ef "$(command -v busybox)" ] ||
      [ "$fd_which" -ef /bin/bbsuid ]; then fd_dialect=busybox
  elif [ -x /usr/bin/dpkg ] && [ -x /usr/sbin/cron ]; then fd_dialect=debian
  elif [ -x /usr/bin/cronnext ] || [ -f /etc/sysconfig/crond ]; then
    grep -qs '^CRONDARGS=.*-[a-zA-Z]*p' /etc/sysconfig/crond || fd_dialect=cronie
  fi
  [ -z "$fd_dialect" ] || fd_tell "$1 is $fd_dialect"
}

fd_user_crontab() { fd_frame crontab fd_crontab; fd_cron_dialect cron; }

# fd_crontab_file NAME FILE [FUNCTION]: a frame that takes no process. The function gets each line's words.
# One line too many is enough for the controller to refuse it. It fails if the file can't be read.
# shellcheck disable=SC2086
fd_crontab_file() {
  [ -f "$2" ] && [ -r "$2" ] || return
  fd_open_frame "$1" || return 0
  fd_count=0; set -f
  {
    while IFS= read -r fd_line && [ $((fd_count += 1)) -le $((fd_most_lines + 1)) ]; do
      printf '%s\n' "$fd_line"; ${3-:} $fd_line
    done
    printf %s "$fd_line"; ${3-:} $fd_line
  } <"$2"
  fd_close_frame $?; set +f
}

# fd_cron_accounts NAME...: `name:uid:gid:home` for those that exist, and on glibc `name GID...` for their other
# groups. It fails where that can't be told, as on macOS.
fd_cron_accounts() {
  if fd_has getent; then fd_known=$(getent passwd root "$@")
  else [ -d /proc/self ] && fd_known=$(cat /etc/passwd) || return; fi
  set -f; IFS='
'
  for fd_line in $fd_known; do
    fd_rest=${fd_line#*:*:}; fd_rest=${fd_rest%:*}
    printf '%s\n' "${fd_line%%:*}:${fd_rest%:*:*}:${fd_rest##*:}"
  done
  case $* in '' | root) ;; *) getent initgroups "$@" 2>/dev/null;; esac
  return 0
}

# fd_note_user WORD...: adds a system crontab's job's user to fd_users.
fd_note_user() {
  case ${1-} in @*) fd_user=${2-};; [0-9*]*) fd_user=${6-};; *) return 0;; esac
  case "$fd_users root " in *" $fd_user "*) ;; *) fd_users="$fd_users $fd_user";; esac
}

# fd_cron_users: their accounts, and `stranger=NAME` for one that doesn't exist. A directory may spell a name
# otherwise, so `id` has the last word.
# shellcheck disable=SC2086
fd_cron_users() {
  set -f; set --
  for fd_user in $fd_users; do case $fd_user in -*) ;; *) set -- "$@" "$fd_user";; esac; done
  fd_cron_accounts "$@" || return
  unset IFS
  for fd_user in $fd_users; do
    case "
$fd_known" in *"
$fd_user:"*) ;; *) id -u -- "$fd_user" >/dev/null 2>&1 || printf 'stranger=%s\n' "$fd_user";; esac
  done
}

# fd_cron_folder FOLDER: only `ls` says why it can't be read.
fd_cron_folder() { ls "$1/." || return 1; }

fd_system_crontab() { fd_crontab_file "$1 $2" "$2" fd_note_user || fd_frame "$1 $2" fd_read "$2"; }

# fd_system_crontabs FILE FOLDER: cron skips dot files and editors' backups, and so does this.
fd_system_crontabs() {
  fd_main=$1 fd_folder=$2 fd_users=''
  fd_system_crontab 'cron file' "$fd_main"
  if [ -d "$fd_folder" ] && [ -r "$fd_folder" ] && [ -x "$fd_folder" ]; then fd_tell 'cron folder'
  else fd_frame 'cron folder' fd_cron_folder "$fd_folder"; fi
  fd_cron_dialect cron
  set -- "$fd_folder"/*
  [ ! -d "/usr/local$fd_folder" ] || [ "$(uname -s)" != FreeBSD ] || set -- "$@" "/usr/local$fd_folder"/*
  for fd_file do
    case $fd_file in *'~') continue;; esac
    [ -d "$fd_file" ] || fd_system_crontab 'cron found' "$fd_file"
  done
  fd_frame 'cron users' fd_cron_users
  case $fd_dialect in debian | cronie) fd_frame 'cron modes' exec ls -lnLd "$fd_main" "$@";; esac
}
